// In NER, the question about the selected words: the item, another entity, or any other span.

import { createHint } from "../elements.js";
import { sliceText } from "../format.js";
import { saveAction } from "../review/actions.js";
import { describeAnswer } from "./answers.js";
import { createTitle, getShownDecisions, makeItemQuestion, makeTarget } from "./item_question.js";
import { getItemName } from "./item_summary.js";
import { getParentHash } from "../review/router.js";
import { run } from "./run.js";

export const isSameSpan = (a, b) => a.start === b.start && a.end === b.end;
export const isEntity = (span) => span.label !== run.negative_label;
const isOverlapping = (a, b) => a.start < b.end && b.start < a.end;
const joinNames = (spans) => spans.map(getItemName).join(", ");

export function makeSpanQuestion(item, selection) {
  const candidates = [item, ...item.sentence.spans.filter((s) => s.index !== item.index && isEntity(s))];
  const selected = candidates.find((span) => isSameSpan(span, selection));
  const replaced = candidates.filter((span) => span !== selected && isOverlapping(span, selection));
  const question = selected ? makeItemQuestion(selected) : makeNewSpanQuestion(item, selection, replaced);
  const note = replaced.length > 0 && createHint(`As an entity, it replaces ${joinNames(replaced)}.`);
  question.details.push(note);
  if (selected === item) return question;
  if (selected) Object.assign(question, { suggestedLabel: selected.label, keptLabel: selected.label });

  question.decide = (answer) => {
    if (!selected && !isEntity(answer) && replaced.length) return rejectSpans(item, replaced);
    const rejected = isEntity(answer) ? replaced : [];
    const span = [item.line, selection.start, selection.end];
    saveSpans(item, rejected, { ...answer, span }, `${question.name} as ${describeAnswer(answer)}`);
  };
  return question;
}

function makeNewSpanQuestion(item, { start, end }, replaced) {
  const { tokens } = item.sentence;
  const text = sliceText(item.text, tokens[start][0], tokens[end - 1][1]);
  const [source] = replaced; // a resized span keeps its type
  const label = source ? findEntityLabel(source) : null;
  const isGivenEntity = source === item && item.given.length === 1 && item.given[0] !== run.negative_label;
  return {
    name: `“${text}”`,
    title: createTitle(text),
    details: [!source && createHint("A new span.")],
    given: [],
    suggestedLabel: label,
    keptLabel: isGivenEntity ? item.given[0] : label,
    probabilities: {},
    rejection: source
      ? { text: `Not an entity: ${joinNames(replaced)}`, action: () => rejectSpans(item, replaced) }
      : { text: "Not an entity", action: null },
  };
}

function rejectSpans(item, spans) {
  const answer = { label: run.negative_label };
  saveSpans(item, spans, answer, `${joinNames(spans)} as ${describeAnswer(answer)}`);
}

// Unless the item is among the `rejected` spans, it stays undecided, and so on screen.
function saveSpans(item, rejected, answer, description) {
  const body = {
    ...answer,
    rejected: rejected.map((span) =>
      span === item ? makeTarget(item) : { index: span.index, origin: "span" },
    ),
    expected: getShownDecisions([item, ...item.sentence.spans]),
  };
  saveAction("decisions", body, description, rejected.includes(item) ? getParentHash() : location.hash);
}

// The span's type or, if it is no entity, its most probable one.
function findEntityLabel(span) {
  const ranked = Object.keys(span.probabilities).sort(
    (a, b) => span.probabilities[b] - span.probabilities[a],
  );
  return [span.label, ...ranked].find((label) => label !== run.negative_label) ?? null;
}
