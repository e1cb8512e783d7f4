// The run under review, and the properties of its labels.

import { createElement } from "../elements.js";
import { formatLabel, getHueStyle } from "../format.js";
import { subject } from "../review/subject.js";

export const run = subject;

export function getLabelStyle(label) {
  return getHueStyle(run.labels.filter((other) => other !== run.negative_label).indexOf(label));
}

export function describeLabel(label) {
  if (label !== run.negative_label) return label;
  return `${label} (${run.task === "ner" ? "not an entity" : "no relation stated"})`;
}

export const createLabelName = (label) => createElement("b", formatLabel(describeLabel(label)));
