// The entry point of the results page.

import { getElement, setChildren, setOptions } from "../elements.js";
import { formatCount, formatQuantity } from "../format.js";
import { documents, entities, facts, relationCounts, results, typeCounts } from "./data.js";
import { renderDocumentView } from "./document_view.js";
import { FACT_STATUSES, renderDocumentsView, renderEntitiesView, renderFactsView } from "./list_views.js";
import { formatHash, readParameters, updateHistoryState } from "./location.js";

const VIEWS = new Map([
  ["facts", renderFactsView],
  ["entities", renderEntitiesView],
  ["documents", renderDocumentsView],
  ["document", renderDocumentView],
]);
const form = getElement("filters");

function renderPage() {
  const parameters = readParameters();
  if (!VIEWS.has(parameters.view)) parameters.view = facts.length ? "facts" : "entities";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#view=${parameters.view}`) ? "page" : null;
  }
  for (const control of form.elements) {
    control.hidden = !control.dataset.views.split(" ").includes(parameters.view);
    const value = parameters[control.name] ?? "";
    if (control.value !== value) control.value = value; // an assignment interrupts an input method
  }
  setChildren(getElement("content"), VIEWS.get(parameters.view)(parameters));
}

function showLocation() {
  renderPage();
  scrollTo(0, history.state?.scrollY ?? 0);
  document.querySelector(".statement[aria-current]")?.scrollIntoView({ block: "nearest" });
  const target = document.querySelector(".evidence-sentence") ?? document.querySelector(".mention.head");
  if (history.state?.scrollY === undefined) target?.scrollIntoView({ block: "center" });
}

function applyFilter({ target }) {
  history.replaceState(null, "", formatHash({ ...readParameters(), [target.name]: target.value }));
  renderPage();
}

function describeResults() {
  const newCount = facts.filter((fact) => fact.isNew).length;
  const counts = [
    formatQuantity(results.factCount, "fact") + (newCount ? ` (${formatCount(newCount)} new)` : ""),
    formatQuantity(entities.length, "entity", "entities"),
    formatQuantity(results.documentCount, "document"),
  ];
  const limits = [
    facts.length < results.factCount && formatQuantity(facts.length, "fact"),
    documents.length < results.documentCount && formatQuantity(documents.length, "document"),
  ].filter(Boolean);
  return (
    counts.join(" · ") + (limits.length ? `. This page has only the first ${limits.join(" and ")}.` : "")
  );
}

function focusSearch(event) {
  if (event.key !== "/" || event.target.matches("input") || getElement("search").hidden) return;
  event.preventDefault();
  getElement("search").focus();
}

document.title = getElement("title").textContent = results.title;
getElement("summary").textContent = describeResults();
const statuses = [...FACT_STATUSES].filter(([, [, predicate]]) => facts.some(predicate));
setOptions(
  form.elements.relation,
  "Any relation",
  relationCounts.map(([r, n]) => [r, `${r} (${formatCount(n)})`]),
);
setOptions(
  form.elements.type,
  "Any entity type",
  typeCounts.map(([type]) => [type, type]),
);
setOptions(
  form.elements.status,
  "Any status",
  statuses.map(([value, [title]]) => [value, title]),
);
form.addEventListener("input", applyFilter);
form.addEventListener("submit", (event) => event.preventDefault());
history.scrollRestoration = "manual";
addEventListener("click", (event) => event.target.closest("a") && updateHistoryState({ scrollY }));
addEventListener("hashchange", showLocation);
addEventListener("keydown", focusSearch);
showLocation();
