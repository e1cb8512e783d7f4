// Starts a review page.

import { getElement } from "../elements.js";
import { handleUndoClick, refreshLastAction } from "./actions.js";
import { readFilters } from "./filters.js";
import { handleKey } from "./keyboard.js";
import { setProgressRenderer } from "./progress.js";
import { getParameters, makeHash, navigateTo, renderView, views } from "./router.js";
import { moveRowFocus } from "./rows.js";
import { clearIgnoredInput, showStatus } from "./status.js";
import { loadSubject, subject } from "./subject.js";
import { renderUnmatchedView } from "./unmatched_view.js";

// `pageViews` has a function for each view, as router.js describes it. `createScores` takes the progress.
export function startPage(pageViews, createScores) {
  for (const [name, view] of Object.entries(pageViews)) views.set(name, view);
  views.set("unmatched", renderUnmatchedView);
  setProgressRenderer(createScores);
  loadPage().catch((error) => showStatus(error.message, "error"));
}

// The hashchange event would come after the next key, which would then act on the view that was left.
function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  clearIgnoredInput();
  navigateTo(link.hash);
}

function applyFilters() {
  history.replaceState(null, "", makeHash([["view", getParameters().get("view")], ...readFilters()]));
  renderView();
}

async function loadPage() {
  await Promise.all([loadSubject(), refreshLastAction()]);
  document.title = `Review ${subject.name}`;
  getElement("subject-name").textContent = subject.name;
  history.scrollRestoration = "manual";
  addEventListener("keydown", handleKey);
  addEventListener("keydown", moveRowFocus);
  addEventListener("click", followLink);
  addEventListener("hashchange", renderView);
  getElement("undo").addEventListener("click", handleUndoClick);
  getElement("filters").addEventListener("submit", (event) => event.preventDefault());
  getElement("filters").addEventListener("input", applyFilters);
  await renderView();
}
