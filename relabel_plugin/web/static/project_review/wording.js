// How a project's items and labels are put into words.

import { createElement } from "../elements.js";
import { getHueStyle } from "../format.js";
import { subject } from "../review/subject.js";
import { createAnnotationTag } from "../review/tags.js";

export const listTypes = () => Object.keys(subject.types).sort();
export const getTypeStyle = (type) => getHueStyle(listTypes().indexOf(type));

export const quoteName = (name) => `“${name.replace(/\s+/g, " ")}”`;
export const createName = (role, name) => createElement(`mark.${role}`, { dir: "auto" }, name);

const describeRelation = (relation) => subject.relations[relation]?.description ?? relation;

export const describeFact = ({ head, relation, tail }) =>
  `${quoteName(head)} ${describeRelation(relation)} ${quoteName(tail)}`;
export const describeItem = (item) => (item.kind === "fact" ? describeFact(item) : quoteName(item.text));

// `createArgument` takes the role and the name.
export const createStatement = (
  { head, relation, tail },
  createArgument = (_, name) => createElement("b", name),
) => [createArgument("head", head), ` ${describeRelation(relation)} `, createArgument("tail", tail)];

export function describeLabel(item, label, isFalse = false) {
  if (label === null) return "undecided";
  if (item.kind !== "fact") return label === subject.no_entity ? "not an entity" : label;
  if (label === subject.no_relation) return isFalse ? "false" : "not stated";
  return label === item.relation ? "stated" : `stated with the relation ${label}`;
}

export function createDecisionTag(item, { label, reviewer, is_false: isFalse }) {
  const isRejected = label === subject.no_entity || (item.kind === "fact" && label !== item.relation);
  const text = describeLabel(item, label, isFalse) + (reviewer ? `, decided by ${reviewer}` : "");
  return createElement(`span.source.${isRejected ? "rejection" : "decision"}`, text);
}

// An item of the list of disagreements has each reviewer's decision.
export const createLabelTags = (item) => [
  (item.decisions ?? [item.decision_record]).map((decision) => decision && createDecisionTag(item, decision)),
  createAnnotationTag(item, (label) => describeLabel(item, label)),
];
