// The question about one example.

import { createElement } from "../elements.js";
import { formatQuantity, getSpanTexts, SPAN_CLASSES } from "../format.js";
import { saveAction } from "../review/actions.js";
import { describeAnswer } from "./answers.js";
import { createOutcome, getItemName } from "./item_summary.js";
import { getParentHash } from "../review/router.js";
import { createSampleTag } from "../review/tags.js";
import { run } from "./run.js";

// How a write names an example: with the way in which it came up.
export const makeTarget = ({ index, origin }) => ({ index, origin });

// By example index, the decisions on screen. The server refuses a write if one has changed since.
export const getShownDecisions = (items) =>
  Object.fromEntries(items.map((item) => [item.index, item.decision_record]));

export function createTitle(...texts) {
  const [first, second] = texts.map((text, index) =>
    createElement(`mark.${SPAN_CLASSES[index]}`, { dir: "auto" }, text),
  );
  if (run.task === "relations")
    return ["Which relation does the text state from ", first, " to ", second, "?"];
  if (run.task === "ner") return ["Is ", first, " an entity here, and of which type?"];
  return ["Which type does ", first, " have here?"];
}

export function makeItemQuestion(item) {
  const name = getItemName(item);
  const decide = (answer) => {
    const expected = getShownDecisions([item, ...(item.sentence?.spans ?? [])]);
    const body = { ...answer, targets: [makeTarget(item)], expected };
    saveAction("decisions", body, `${name} as ${describeAnswer(answer)}`, getParentHash());
  };
  return {
    name,
    title: createTitle(...getSpanTexts(item)),
    details: [
      createOutcome(item),
      item.evidence.length > 1 && createElement("span.tag", formatQuantity(item.evidence.length, "sentence")),
      createSampleTag(item),
    ],
    given: item.given,
    suggestedLabel: item.decision ?? item.suggested_label,
    keptLabel: item.given.length === 1 ? item.given[0] : null,
    probabilities: item.probabilities,
    isFalse: item.decision_record?.is_false,
    decide,
  };
}
