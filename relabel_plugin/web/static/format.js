// How numbers, labels and examples are displayed.

import { createElement } from "./elements.js";

export const SPAN_CLASSES = ["head", "tail"];

export const CHANGE_NAMES = {
  none: "Unchanged",
  one_to_one_out: "Replaced",
  multi_to_one_in: "Narrowed to one given label",
  multi_to_one_out: "Several labels replaced",
  to_na: "Relation removed",
  from_na: "Relation added",
  between_relations: "Relation replaced",
  added: "Entity added",
  removed: "Entity removed",
  retyped: "Type replaced",
  narrowed: "Narrowed to one given type",
};

// By an item's `label_source`.
const SOURCE_DESCRIPTIONS = {
  given: "as given",
  run: "changed by the run",
  inferred: "inferred from the decisions",
  annotation: "model-labelled",
  decision: "decided",
  corpus: "verified in the corpus",
  overlap: "overlaps a decided entity",
};

export const formatPercent = (value) => (100 * value).toFixed(1);
export const formatCount = (value) => value.toLocaleString("en");
export const formatQuantity = (count, noun, plural = `${noun}s`) =>
  `${formatCount(count)} ${count === 1 ? noun : plural}`;

const GOLDEN_RATIO = 0.618; // the fractional parts of its multiples are well spread
const [MIN_HUE, HUE_RANGE] = [90, 290]; // without yellow, which marks the selection

// The color of the type at `index`.
export const getHueStyle = (index) => ({
  "--hue": MIN_HUE + HUE_RANGE * ((0.42 + GOLDEN_RATIO * index) % 1),
});

// Allows a line break at each separator, so that a long label does not break inside a word.
export const formatLabel = (label) =>
  label.split(/(?=\/)|(?<=[:_])/).flatMap((segment) => [createElement("wbr"), segment]);

export function describeSource({ label_source: source, decision_record: decision }) {
  const reviewer = decision?.reviewer ? ` by ${decision.reviewer}` : "";
  return SOURCE_DESCRIPTIONS[source] + reviewer + (decision?.is_false ? "; the table is wrong" : "");
}

// Offsets count code points.
export const sliceText = (text, start, end) => Array.from(text).slice(start, end).join("");
export const getSpanTexts = ({ text, spans }) => spans.map((span) => sliceText(text, ...span));

// Text that is in both spans gets both classes.
export function highlightSpans({ text, spans }) {
  const offsets = [...new Set([0, ...spans.flat(), Array.from(text).length])].sort((a, b) => a - b);
  return offsets.slice(1).map((end, index) => {
    const start = offsets[index];
    const classes = SPAN_CLASSES.filter((_, span) => spans[span]?.[0] <= start && end <= spans[span][1]);
    const segment = sliceText(text, start, end);
    return classes.length ? createElement(`mark.${classes.join(".")}`, segment) : segment;
  });
}
