// The question about a selected span: its type, its entity, and its place in a fact.

import { createElement } from "../elements.js";
import { formatLabel, formatQuantity } from "../format.js";
import { createActionButton } from "../review/keyboard.js";
import { createPickerButton } from "../review/picker.js";
import { getParentHash } from "../review/router.js";
import { subject } from "../review/subject.js";
import { canReplaceArgument, ROLE_KEYS, saveCorrection, saveDecision } from "./fact_question.js";
import { makeTypeOption, openListPicker, pickEntity, pickMissedFact, pickTableEntity } from "./pickers.js";
import { getOffsets, isOverlapping, isSameSpan } from "./source.js";
import { createLabelTags, describeLabel, getTypeStyle, listTypes, quoteName } from "./wording.js";

const TYPE_KEYS = "1234567890";

// `item` is the fact or entity on screen, or null.
export function renderSpanQuestion(source, item, span, otherButtons) {
  const mention = source.findMention(span);
  const selection = mention ?? { ...span, text: source.getText(span) };
  const overlapped = source.mentions.filter((other) => other !== mention && isOverlapping(other, span));
  const isOnItem = item?.kind === "entity" && isOverlapping(item, span);
  const saveLabel = (label) => {
    if (isOnItem && isSameSpan(item, span)) return saveDecision(item, label);
    const description = `${quoteName(selection.text)} as ${describeLabel({}, label)}`;
    source.saveEdit("entity", span, { label }, description, isOnItem ? getParentHash() : location.hash);
  };
  const suggestion = [mention?.label, mention?.type, overlapped[0]?.type].find((type) =>
    listTypes().includes(type),
  );
  const pickType = () =>
    openListPicker(
      `Type of ${quoteName(selection.text)}`,
      listTypes().map((t) => makeTypeOption(t, () => saveLabel(t))),
    );
  const answers = [
    suggestion &&
      createActionButton("button.primary", "Y Enter", () => saveLabel(suggestion), `Yes, ${suggestion}`),
    mention && createActionButton("button", "N X", () => saveLabel(subject.no_entity), "Not an entity"),
    createPickerButton("/", pickType, "Search types"),
  ];
  const name = createElement("mark.selection", { dir: "auto" }, selection.text);
  const decided = source.entities.find((other) => isSameSpan(other, span));
  return {
    title: [createElement("small", "Is this an entity here, and of which type?"), name],
    details: [
      mention &&
        createElement(
          "span.tag",
          mention.kb_ids?.length ? `in the table: ${mention.kb_ids.join(", ")}` : "not in the table",
        ),
      mention && createElement("span.tag", describeEntity(source, mention)),
      overlapped.length > 0 &&
        createElement("p", `It replaces ${overlapped.map(({ text }) => quoteName(text)).join(", ")}.`),
      decided && createLabelTags(decided),
    ],
    answers: [
      createElement("div.actions", answers, otherButtons),
      createElement(
        "div.actions",
        item?.kind === "fact" && createArgumentButtons(source, item, selection),
        createPickerButton("A", () => pickMissedFact(source, span, selection), "Add a fact"),
        mention && createEntityButtons(source, mention),
      ),
    ],
    choices: listTypes().map((type, index) =>
      createTypeButton(type, TYPE_KEYS[index], () => saveLabel(type)),
    ),
  };
}

function describeEntity(source, mention) {
  const mentions = source.listCoreferent(mention);
  const aliases = [...new Set(mentions.map(({ text }) => text))].filter((text) => text !== mention.text);
  return (
    formatQuantity(mentions.length, "mention") +
    (aliases.length ? `, also ${aliases.map(quoteName).join(", ")}` : "")
  );
}

function createTypeButton(type, key, action) {
  const name = createElement(
    "span.name",
    createElement("span.swatch", { style: getTypeStyle(type) }),
    formatLabel(type),
  );
  const button = createActionButton("button.choice", key, action, name);
  button.title = subject.types[type].description;
  return button;
}

function createArgumentButtons(source, item, selection) {
  const roles = Object.keys(ROLE_KEYS).filter((role) => canReplaceArgument(item, role, selection));
  return roles.map((role) => {
    const replaceArgument = () => saveCorrection(source, item, { [role]: selection });
    const button = createActionButton("button", ROLE_KEYS[role], replaceArgument, `Use as ${role}`);
    button.title = `The document states the fact with this instead of ${quoteName(item[role])}.`;
    return button;
  });
}

function createEntityButtons(source, mention) {
  const name = quoteName(mention.text);
  const mergeWith = (other) =>
    source.saveEdit(
      "merge",
      other,
      { other_span: getOffsets(mention) },
      `${name} as the same as ${quoteName(other.text)}`,
    );
  const others = source.listNearestMentions(mention).filter(({ entity }) => entity !== mention.entity);
  const splitEntity = () => source.saveEdit("split", mention, {}, `${name} as a separate entity`);
  return [
    createPickerButton(
      "M",
      () => pickEntity(`${name} is the same entity as`, source, others, mergeWith),
      "Merge",
    ),
    source.listCoreferent(mention).length > 1 && createActionButton("button", "P", splitEntity, "Split off"),
    createPickerButton("K", () => pickTableEntity(source, mention), "Link"),
  ];
}
