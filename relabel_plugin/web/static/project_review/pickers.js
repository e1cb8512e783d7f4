// The searches for a relation, a type, another entity, a missed fact or a row of the table.

import { createElement } from "../elements.js";
import { callApi } from "../review/api.js";
import { openPicker } from "../review/picker.js";
import { subject } from "../review/subject.js";
import { getOffsets, isOverlapping } from "./source.js";
import { createStatement, describeFact, quoteName } from "./wording.js";

const MAX_OPTION_COUNT = 200;
const MAX_PAIRED_ENTITY_COUNT = 60; // the nearest to the item, if nothing is selected

const createNote = (...parts) => createElement("small", " ", parts.filter(Boolean).join(" · "));

// An option is listed if its `text` has every typed word, and comes first if it has them in that order.
export function openListPicker(title, options) {
  openPicker(title, "Type to search", (query) => {
    const words = query.toLowerCase().split(/\s+/);
    const matches = options.filter(({ text }) => words.every((word) => text.toLowerCase().includes(word)));
    const getRank = ({ text }) =>
      text.toLowerCase() === query.toLowerCase() ? 0 : hasWordsInOrder(text, words) ? 1 : 2;
    const ranked = matches.sort((a, b) => getRank(a) - getRank(b)).slice(0, MAX_OPTION_COUNT);
    return ranked.map(({ createContent, pick }, index) => {
      return { content: createContent(), pick, isDefault: query !== "" && index === 0 };
    });
  });
}

function hasWordsInOrder(text, words) {
  let offset = 0;
  return words.every((word) => (offset = text.toLowerCase().indexOf(word, offset)) >= 0);
}

// A span without a type fits any argument.
export function isPermitted(relation, role, type) {
  const types = subject.relations[relation][`${role}_types`];
  return !type || types.length === 0 || types.includes(type);
}

export const makeFactOption = (fact, pick) => ({
  text: `${describeFact(fact)} ${fact.relation}`,
  createContent: () => [
    createStatement(fact),
    createNote(!describeFact(fact).includes(fact.relation) && fact.relation),
  ],
  pick,
});

export const makeTypeOption = (type, pick) => ({
  text: type,
  createContent: () => [createElement("b", type), createNote(subject.types[type].description)],
  pick,
});

// `onPick` gets one of `mentions`, each of which stands for its entity.
export function pickEntity(title, source, mentions, onPick) {
  const makeOption = (mention) => {
    const names = [...new Set([mention, ...source.listCoreferent(mention)].map(({ text }) => text))];
    const createContent = () => [createElement("b", names[0]), createNote(...names.slice(1), mention.type)];
    return { text: names.join(" "), createContent, pick: () => onPick(mention) };
  };
  openListPicker(title, mentions.map(makeOption));
}

// Offers what the schema permits between the entities near `focus`, or between `selection` and any entity.
export function pickMissedFact(source, focus, selection) {
  const mentions = source
    .listNearestMentions(focus)
    .slice(0, selection ? undefined : MAX_PAIRED_ENTITY_COUNT);
  const pairs = selection
    ? mentions.flatMap((other) => [
        [selection, other],
        [other, selection],
      ])
    : mentions.flatMap((head) => mentions.map((tail) => [head, tail]));
  const options = pairs.flatMap(([head, tail]) => {
    if (head.entity === tail.entity || isOverlapping(head, tail)) return [];
    const relations = Object.keys(subject.relations).filter(
      (relation) => isPermitted(relation, "head", head.type) && isPermitted(relation, "tail", tail.type),
    );
    return relations.map((relation) => {
      const fact = { head: head.text, relation, tail: tail.text };
      const fields = { relation, other_span: getOffsets(tail) };
      return makeFactOption(fact, () =>
        source.saveEdit("fact", head, fields, `${describeFact(fact)} as stated`),
      );
    });
  });
  openListPicker(
    `Which fact${selection ? ` about ${quoteName(selection.text)}` : ""} does the document state?`,
    options,
  );
}

export function pickTableEntity(source, mention) {
  const name = quoteName(mention.text);
  const saveLink = (id, text) => () => source.saveEdit("link", mention, { kb_id: id }, `${name} as ${text}`);
  const findOptions = async (text) => {
    const rows = await callApi(`table?${new URLSearchParams({ text })}`);
    const options = rows.map(({ id, name, types }, index) => ({
      content: [createElement("b", name), createNote(id !== name && id, ...types)],
      pick: saveLink(id, `the table's ${quoteName(name)}`),
      isDefault: index === 0,
    }));
    return [...options, { content: "It is not in the table", pick: saveLink(null, "not in the table") }];
  };
  openPicker(`Which entity of the table is ${name}?`, "A name or an id", findOptions, mention.text);
}
