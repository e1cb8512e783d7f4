// An item's name and labels, as the rows and the questions show them.

import { createElement } from "../elements.js";
import { describeSource, formatPercent, formatQuantity, getSpanTexts, highlightSpans } from "../format.js";
import { createAnnotationTag } from "../review/tags.js";
import { createLabelName, describeLabel } from "./run.js";

const MAX_ROW_SENTENCE_COUNT = 3;

export function getItemName(item) {
  const names = getSpanTexts(item).map((text) => `“${text}”`);
  return names.join(" → ");
}

export const createSentence = (sentence) => createElement("p", { dir: "auto" }, highlightSpans(sentence));

// The label that `relabel apply` will write, and who chose it.
export function createOutcome(item) {
  const isGiven = item.label_source === "given";
  const isSuggestionNew = item.decision === null && item.suggested_label !== item.label;
  const suggestion = `${describeLabel(item.suggested_label)}, ${formatPercent(item.suggested_probability)}%`;
  const labels = (isGiven ? item.given : [item.label]).map((label, index) => [
    index > 0 && ", ",
    createLabelName(label),
  ]);
  return createElement(
    "div.outcome",
    createElement("span", "Will be written: ", labels),
    createElement(`span.source.${item.label_source}`, describeSource(item)),
    !isGiven && createElement("span", `given: ${item.given.map(describeLabel).join(", ")}`),
    isSuggestionNew && createElement("span", `suggested: ${suggestion}`),
    createAnnotationTag(item, describeLabel),
  );
}

export function createRowBody(item) {
  const omittedCount = item.evidence.length - MAX_ROW_SENTENCE_COUNT;
  return createElement(
    "div.body",
    item.evidence.slice(0, MAX_ROW_SENTENCE_COUNT).map(createSentence),
    omittedCount > 0 && createElement("p.muted", formatQuantity(omittedCount, "more sentence")),
    createOutcome(item),
  );
}
