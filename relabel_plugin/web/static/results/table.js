// A table that is searched and sorted as a whole, and rendered one page of rows at a time.

import { createElement, createHint } from "../elements.js";
import { createLink, updateHistoryState } from "./location.js";

const PAGE_SIZE = 100;
const collator = new Intl.Collator(undefined, { numeric: true });
const sortedRowsCache = new Map(); // by view, column and order

// Case, accents and compatibility forms do not matter.
const foldText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// A row matches if `getText(row)` has every word of `query`. A quoted phrase counts as one word.
export function makeSearchPredicate(query, getText) {
  const words = foldText(query ?? "").match(/(?<=")[^"]+(?=")|[^\s"]+/g) ?? [];
  return (row) => words.every((word) => (row.searchText ??= foldText(getText(row))).includes(word));
}

// A column has a `name`, `createCell(row)` and, if it can be sorted, `getKey(row)` and perhaps `isNumeric`.
// `describeRows` makes the caption from the rows that pass `predicate`.
export function createResultTable(parameters, columns, allRows, predicate, describeRows) {
  const sortColumn = columns.find(({ name, getKey }) => getKey && name === parameters.sort);
  const isDescending = parameters.order === "descending";
  const rows = sortRows(parameters.view, allRows, sortColumn, isDescending).filter(predicate);

  const createHeading = (column) => {
    const isSorted = column === sortColumn;
    const order = (isSorted ? !isDescending : column.isNumeric) ? "descending" : "ascending";
    const link = column.getKey && createLink("a", { ...parameters, sort: column.name, order }, column.name);
    const attributes = { "aria-sort": isSorted && (isDescending ? "descending" : "ascending") };
    return createElement(column.isNumeric ? "th.number" : "th", attributes, link ?? column.name);
  };
  const createRow = (row) =>
    createElement(
      "tr",
      columns.map((c) => createElement(c.isNumeric ? "td.number" : "td", c.createCell(row))),
    );
  const showRows = (rowCount) => {
    body.append(...rows.slice(body.rows.length, rowCount).map(createRow));
    moreButton.hidden = body.rows.length === rows.length;
  };
  const showMoreRows = () => {
    showRows(body.rows.length + PAGE_SIZE);
    updateHistoryState({ rowCount: body.rows.length });
  };
  const body = createElement("tbody");
  const moreButton = createElement("button.more", { click: showMoreRows }, "Show more");
  showRows(history.state?.rowCount ?? PAGE_SIZE);
  const header = createElement("thead", createElement("tr", columns.map(createHeading)));
  const caption = createHint({ id: "count", role: "status" }, describeRows(rows));
  return createElement(
    "section.card",
    caption,
    createElement(`table.${parameters.view}`, header, body),
    moreButton,
  );
}

function sortRows(view, rows, column, isDescending) {
  if (!column) return rows;
  const cacheKey = `${view} ${column.name} ${isDescending}`;
  if (!sortedRowsCache.has(cacheKey)) {
    const compareKeys = column.isNumeric ? (a, b) => a - b : collator.compare;
    const sign = isDescending ? -1 : 1;
    sortedRowsCache.set(
      cacheKey,
      rows.toSorted((a, b) => sign * compareKeys(column.getKey(a), column.getKey(b))),
    );
  }
  return sortedRowsCache.get(cacheKey);
}
