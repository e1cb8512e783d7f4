// The tags that say where an item or its label comes from.

import { createElement } from "../elements.js";

const SAMPLE_HINT = "Drawn at random for the estimate. Skipping it widens the interval.";

// The answer to an item of the random sample must not depend on a model's opinion.
export const isBlind = (item) => item.origin === "sample" && item.decision === null;

export const createSampleTag = (item) =>
  item.origin === "sample" && createElement("span.tag", { title: SAMPLE_HINT }, "random sample");

// `describeLabel` maps a label to its text.
export function createAnnotationTag(item, describeLabel) {
  if (!item.annotation?.label || isBlind(item)) return null;
  const { label, language_model: name } = item.annotation;
  return createElement("span.source.annotation", `model-labelled: ${describeLabel(label)} (${name})`);
}
