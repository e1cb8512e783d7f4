// The lists of decided items and of documents.

import { createElement, createHint } from "../elements.js";
import { formatQuantity } from "../format.js";
import { callSlowApi } from "../review/api.js";
import { createLinkRow, createMoreButton, isReturningTo, restoreOpenedRow } from "../review/rows.js";
import { createLabelTags, createName, createStatement } from "./wording.js";

// By the filter `status`, the text after the count.
const LIST_CAPTIONS = {
  decided: "decided, the latest first.",
  disputed: "on which reviewers disagree. The latest decision counts.",
  annotated: "labelled by a language model. Its answers are no decisions, and do not enter the precision.",
};

let shownKeys = []; // coming back from a row keeps the number and the order of the rows

export function renderListView(parameters) {
  const createBody = (item) => [
    createElement(
      "p",
      item.kind === "fact" ? createStatement(item, createName) : createName("selection", item.text),
    ),
    createHint({ dir: "auto" }, item.evidence[0]?.text),
    createElement("div.outcome", createLabelTags(item), createElement("span", String(item.document))),
  ];
  const describeCount = (count) =>
    `${formatQuantity(count, "item")} ${LIST_CAPTIONS[parameters.get("status") ?? "decided"]}`;
  return renderRows("list", "item", parameters, createBody, describeCount);
}

export function renderDocumentsView(parameters) {
  const createBody = ({ id, text }) => [createElement("b", id), createHint({ dir: "auto" }, text)];
  const describeCount = (count) =>
    `${formatQuantity(count, "document")}. Open one to add what the model has missed.`;
  return renderRows("documents", "document", parameters, createBody, describeCount);
}

async function renderRows(path, rowView, parameters, createBody, describeCount) {
  const loadPage = (range) => callSlowApi(`${path}?${parameters}&${new URLSearchParams(range)}`);
  const createRow = (row) =>
    createLinkRow(
      parameters,
      row.id,
      { view: rowView, id: row.id },
      createElement("div.body", createBody(row)),
    );
  const oldKeys = isReturningTo(parameters) ? shownKeys : [];
  const { items, total } = await loadPage(oldKeys.length ? { count: oldKeys.length } : {});
  items.sort((a, b) => oldKeys.indexOf(a.id) - oldKeys.indexOf(b.id));
  const keys = items.map(({ id }) => id);
  const rows = createElement("div", items.map(createRow));
  const loadMore = async () => {
    const page = await loadPage({ offset: keys.length });
    keys.push(...page.items.map(({ id }) => id));
    rows.append(...page.items.map(createRow));
    return keys.length < page.total;
  };
  return {
    elements: [
      createHint(describeCount(total)),
      rows,
      createMoreButton("Show more", keys.length < total, loadMore),
    ],
    onShown() {
      shownKeys = keys;
      restoreOpenedRow(parameters);
    },
  };
}
