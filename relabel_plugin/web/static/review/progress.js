// The counts above every view.

import { createElement, createScore, getElement, setChildren } from "../elements.js";
import { formatCount, formatPercent } from "../format.js";
import { callSlowApi } from "./api.js";

let createScores = null;
let isRequestPending = false;
let isStale = false;

export function setProgressRenderer(renderer) {
  createScores = renderer;
}

// Progress needs a pass over the corpus, so at most one request is in flight.
export async function refreshProgress() {
  isStale = isRequestPending;
  if (isRequestPending) return;
  isRequestPending = true;
  await callSlowApi("progress").then(renderProgress, () => {}); // the view reports a stopped server
  isRequestPending = false;
  if (isStale) refreshProgress();
}

export const formatInterval = ({ lower, upper }) => `${formatPercent(lower)}–${formatPercent(upper)}%`;

// Omitted if `count` is 0.
export const createCountLink = (count, caption, href) =>
  count > 0 && createElement("a.score-link", { href }, createScore(formatCount(count), caption));

function renderProgress(progress) {
  const unmatchedLink = createCountLink(progress.unmatched_count, "unmatched", "#view=unmatched");
  setChildren(getElement("progress"), createScores(progress), unmatchedLink);
}
