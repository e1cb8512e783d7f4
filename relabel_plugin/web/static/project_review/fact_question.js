// The question whether the document states a fact.

import { createElement } from "../elements.js";
import { saveAction } from "../review/actions.js";
import { createActionButton } from "../review/keyboard.js";
import { createPickerButton } from "../review/picker.js";
import { getParentHash } from "../review/router.js";
import { subject } from "../review/subject.js";
import { createSampleTag, isBlind } from "../review/tags.js";
import { isPermitted, makeFactOption, openListPicker, pickEntity } from "./pickers.js";
import { getOffsets, isOverlapping, makeSpan } from "./source.js";
import {
  createLabelTags,
  createName,
  createStatement,
  describeFact,
  describeItem,
  describeLabel,
} from "./wording.js";

export const ROLE_KEYS = { head: "H", tail: "T" };
const OTHER_ROLES = { head: "tail", tail: "head" };

// A `label` of null clears the decision.
export function saveDecision(item, label, isFalse = false) {
  const body = { id: item.id, label, is_false: isFalse, expected: item.decision_record };
  saveAction(
    "decisions",
    body,
    `${describeItem(item)} as ${describeLabel(item, label, isFalse)}`,
    getParentHash(),
  );
}

export function getArgument(item, role) {
  const fields = { text: item[role], type: item[`${role}_type`], entity: item[`${role}_entity`] };
  return { ...makeSpan(item[`${role}_span`]), ...fields };
}

export function canReplaceArgument(item, role, mention) {
  const isNew = mention.entity !== item.head_entity && mention.entity !== item.tail_entity;
  const other = getArgument(item, OTHER_ROLES[role]);
  return isNew && !isOverlapping(mention, other) && isPermitted(item.relation, role, mention.type);
}

// Rejects the fact, and accepts it with `changes`: a new `head`, a new `tail`, or both.
export function saveCorrection(source, item, changes) {
  const { head = getArgument(item, "head"), tail = getArgument(item, "tail") } = changes;
  const fields = { id: item.id, expected: item.decision_record, other_span: getOffsets(tail) };
  const fact = describeFact({ head: head.text, relation: item.relation, tail: tail.text });
  source.saveEdit("correction", head, fields, `${fact} instead of ${describeFact(item)}`, getParentHash());
}

export function renderFactQuestion(source, item, otherButtons) {
  const reject = (isFalse) => () => saveDecision(item, subject.no_relation, isFalse);
  const falseButton = createActionButton("button", "F", reject(true), "No, and it is false");
  falseButton.title = "Only this answer removes a fact from the exported table.";
  const answers = [
    createActionButton("button.primary", "Y Enter", () => saveDecision(item, item.relation), "Yes"),
    createActionButton("button", "N X", reject(false), "No"),
    falseButton,
  ];
  return {
    title: [createElement("small", "Does the document state this?"), createStatement(item, createName)],
    details: [
      createElement("span.tag", item.new ? "new" : "in the table"),
      createSampleTag(item),
      item.decision === null && !isBlind(item) && createElement("span.tag", `score ${item.score.toFixed(2)}`),
      createLabelTags(item),
    ],
    answers: [
      createElement("div.actions", answers, otherButtons),
      createElement(
        "div.actions",
        createElement("span.muted", "It states another"),
        createCorrectionButtons(source, item),
      ),
    ],
  };
}

function createCorrectionButtons(source, item) {
  const [head, tail] = [getArgument(item, "head"), getArgument(item, "tail")];
  const relations = item.labels.filter((label) => ![item.relation, subject.no_relation].includes(label));
  const pickRelation = () =>
    openListPicker(
      "Which relation does the document state instead?",
      relations.map((relation) => makeFactOption({ ...item, relation }, () => saveDecision(item, relation))),
    );
  const createArgumentButton = ([role, key]) => {
    const pickArgument = () => {
      const mentions = source.listNearestMentions(getArgument(item, OTHER_ROLES[role]));
      const title = `Complete the fact: ${describeFact({ ...item, [role]: "…" })}`;
      const choices = mentions.filter((mention) => canReplaceArgument(item, role, mention));
      pickEntity(title, source, choices, (mention) => saveCorrection(source, item, { [role]: mention }));
    };
    return createPickerButton(key, pickArgument, createName(role, role));
  };
  const isReversible =
    !subject.relations[item.relation].symmetric &&
    isPermitted(item.relation, "head", tail.type) &&
    isPermitted(item.relation, "tail", head.type);
  const reverseFact = () => saveCorrection(source, item, { head: tail, tail: head });
  return [
    relations.length > 0 && createPickerButton("/", pickRelation, "relation"),
    Object.entries(ROLE_KEYS).map(createArgumentButton),
    isReversible && createActionButton("button", "W", reverseFact, "direction"),
  ];
}
