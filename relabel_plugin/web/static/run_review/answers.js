// The answers to a question about an item, a selection of words or a group. A question has:
//   name            what is asked about, as text
//   given           its given labels
//   suggestedLabel  the label of Enter, or null
//   keptLabel       the label of K, or null
//   probabilities   by label, for the likely ones
//   isFalse         optionally, whether its decision says that the table is wrong
//   rejection       optionally, the {text, action} of X
//   decide          a function of {label, new_label, is_false} that saves the answer

import { createElement, getElement } from "../elements.js";
import { formatLabel, formatPercent } from "../format.js";
import { createActionButton } from "../review/keyboard.js";
import { openLabelPicker } from "./label_picker.js";
import { createLabelName, describeLabel, getLabelStyle, run } from "./run.js";

const MIN_LISTED_PROBABILITY = 0.01; // of a label without a key

export function describeAnswer({ label, is_false: isFalse }) {
  return label === null ? "undecided" : describeLabel(label) + (isFalse ? "; the table is wrong" : "");
}

// For `showQuestion` of a panel. `question` also has the elements `title` and `details`.
export function renderQuestion(question, ...otherButtons) {
  const [answers, choices] = [createAnswerButtons(question, otherButtons), createLabelList(question)];
  return { title: question.title, details: question.details, answers, choices };
}

function createAnswerButtons(question, otherButtons) {
  const createLabelButton = (selector, key, verb, label) =>
    label !== null &&
    createActionButton(selector, key, () => choose(question, label), `${verb} `, createLabelName(label));
  const keepVerb = question.given.includes(question.keptLabel) ? "Keep given" : "Keep";
  const pickLabel = () =>
    openLabelPicker(`Label for ${question.name}`, (label, isNew) => choose(question, label, isNew));
  return [
    createElement(
      "div.actions",
      createLabelButton("button.primary", "Enter", "Accept", question.suggestedLabel),
      createLabelButton("button", "K", keepVerb, question.keptLabel),
    ),
    createElement(
      "div.actions",
      createRejectionButtons(question),
      createActionButton("button", "/", pickLabel, "Other label"),
      otherButtons,
    ),
    hasTableRow(question) && !hasFalseAnswer() && createTableCheckbox(question),
  ];
}

// The labels that have a key, always in the same order, and then the question's other likely labels.
function createLabelList(question) {
  const { probabilities, given } = question;
  const likelyLabels = run.labels.filter(
    (label) => probabilities[label] >= MIN_LISTED_PROBABILITY || given.includes(label),
  );
  const keys = new Map(run.label_keys);
  const labels = new Set([...keys.keys(), ...likelyLabels]);
  labels.delete(run.negative_label);
  const createChoice = (label) => {
    const probability = probabilities[label] ?? 0;
    const name = createElement(
      "span.name",
      run.task === "ner" && createElement("span.swatch", { style: getLabelStyle(label) }),
      formatLabel(label),
      given.includes(label) && createElement("span.tag", "given"),
    );
    const percentage = createPercentage(probability);
    const action = () => choose(question, label);
    const button = createActionButton("button.choice", keys.get(label), action, name, percentage);
    button.style.setProperty("--probability", probability);
    return button;
  };
  return [...labels].map(createChoice);
}

function choose(question, label, isNew = false) {
  const isFalse =
    getElement("table-is-wrong")?.checked ?? (question.isFalse && label === question.suggestedLabel);
  question.decide({ label, new_label: isNew, is_false: Boolean(isFalse) && !question.given.includes(label) });
}

const createPercentage = (probability) =>
  probability >= 0.001 && createElement("span.percentage", `${formatPercent(probability)}%`);
const hasTableRow = ({ given }) => given.some((label) => label !== run.negative_label);
const hasFalseAnswer = () => run.task === "relations" && run.negative_label !== null;

function createRejectionButtons(question) {
  const label = run.negative_label;
  if (label === null) return [];
  const percentage = createPercentage(question.probabilities[label]);
  const createRejection = ({ text, action }) => createActionButton("button", "X", action, text, percentage);
  if (run.task === "ner") {
    return createRejection(
      question.rejection ?? { text: "Not an entity", action: () => choose(question, label) },
    );
  }
  const reject = (isFalse) => () => question.decide({ label, is_false: isFalse });
  if (!hasTableRow(question))
    return createRejection({ text: "The text states no relation", action: reject(false) });
  return [
    createElement(
      "span.fact.muted",
      `Given fact: ${question.name}, `,
      formatLabel(question.given.join(", ")),
    ),
    createRejection({ text: "The text does not state this", action: reject(false) }),
    createActionButton("button", "F", reject(true), "This fact is false"),
  ];
}

function createTableCheckbox({ given, isFalse }) {
  return createElement(
    "label.option.muted",
    createElement("input", { id: "table-is-wrong", type: "checkbox", checked: isFalse, "data-key": "F" }),
    createElement("kbd", "F"),
    `If I choose another label, ${given.join(", ")} is wrong in the table too, not only here`,
  );
}
