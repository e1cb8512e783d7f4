// All examples that match the filters.

import { createElement, createHint } from "../elements.js";
import { formatQuantity } from "../format.js";
import { callSlowApi } from "../review/api.js";
import { renderListFilters } from "./filters.js";
import { createRowBody } from "./item_summary.js";
import { createLinkRow, createMoreButton, isReturningTo, restoreOpenedRow } from "../review/rows.js";

// A decision changes the ranking. Coming back from a row shows the same rows, with their new labels.
let shownList = null; // {indices, total}

export async function renderListView(parameters) {
  renderListFilters(parameters);
  const createRow = (item) =>
    createLinkRow(parameters, item.index, { view: "item", index: item.index }, createRowBody(item));
  const loadPage = (shownIndices) => callSlowApi(`list?${parameters}`, { indices: shownIndices });
  const page = isReturningTo(parameters)
    ? { items: await callSlowApi("items", { indices: shownList.indices }), total: shownList.total }
    : await loadPage([]);

  const list = { indices: page.items.map((item) => item.index), total: page.total };
  const rows = createElement("div", page.items.map(createRow));
  const loadMore = async () => {
    const { items, total } = await loadPage(list.indices);
    list.indices.push(...items.map((item) => item.index));
    rows.append(...items.map(createRow));
    return total > items.length;
  };
  return {
    elements: [
      createHint(
        `${formatQuantity(list.total, "example")}, the most likely wrong first. Select one with ↑ ↓ and Enter.`,
      ),
      rows,
      createMoreButton("Show more", list.indices.length < list.total, loadMore),
    ],
    onShown() {
      shownList = list;
      restoreOpenedRow(parameters);
    },
  };
}
