// The groups of undecided examples, and the question about one group.

import { createElement, createHint } from "../elements.js";
import { formatCount, formatLabel, formatQuantity } from "../format.js";
import { saveAction } from "../review/actions.js";
import { describeAnswer, renderQuestion } from "./answers.js";
import { callSlowApi } from "../review/api.js";
import { getShownDecisions } from "./item_question.js";
import { createRowBody } from "./item_summary.js";
import { createQuestionPanel } from "../review/question_panel.js";
import { getParentHash } from "../review/router.js";
import { createLinkRow, createMoreButton, restoreOpenedRow } from "../review/rows.js";
import { describeLabel, run } from "./run.js";
import { showStatus } from "../review/status.js";

const MEMBER_PAGE_SIZE = 50;

// An example stays unchecked when its group is rendered again, as after a conflict or an undo.
const uncheckedIndices = new Set();

function getGroupTitle({ name, given, suggested_label: label }) {
  return name ?? `${given.map(describeLabel).join(", ")} → ${describeLabel(label)}`;
}

export async function renderGroupsView(parameters) {
  const groups = await callSlowApi(`groups?${parameters}`);
  const createRow = (group) => {
    const facts = [
      group.name !== null && `given: ${group.given.map(describeLabel).join(", ")}`,
      formatQuantity(group.size, "example"),
      `about ${formatCount(Math.round(group.expected_error_count))} wrong`,
    ];
    return createLinkRow(
      parameters,
      group.key,
      { view: "group", by: parameters.get("by") ?? "name", key: group.key },
      createElement("b.body", { dir: "auto" }, formatLabel(getGroupTitle(group))),
      createElement("span.muted", facts.filter(Boolean).join(" · ")),
    );
  };
  const hint = "Undecided examples, by the expected number of wrong given labels.";
  return {
    elements: [createHint(groups.length ? hint : "No group matches."), groups.map(createRow)],
    onShown: () => restoreOpenedRow(parameters),
  };
}

// Only the members that are listed and checked get the label.
export async function renderGroupView(parameters) {
  const group = await callSlowApi(`group?${parameters}`);
  if (!group) return { elements: [createHint("This group has no undecided example.")] };
  const panel = createQuestionPanel();
  const rows = createElement("div.members");
  const members = [];
  const showQuestion = () => panel.showQuestion(renderQuestion(makeGroupQuestion(group, members)));
  const loadMembers = async () => {
    const indices = group.indices.slice(members.length, members.length + MEMBER_PAGE_SIZE);
    const items = await callSlowApi("items", { indices });
    members.push(...items);
    rows.append(...items.map((item) => createMemberRow(item, showQuestion)));
    showQuestion();
    return members.length < group.indices.length;
  };
  panel.showEvidence(rows, createMoreButton("Show more", await loadMembers(), loadMembers));
  return { elements: [panel.element] };
}

function createMemberRow(item, onChange) {
  if (item.decision !== null) uncheckedIndices.add(item.index); // decided since the group was listed
  const change = (event) => {
    uncheckedIndices[event.target.checked ? "delete" : "add"](item.index);
    onChange();
  };
  const checked = !uncheckedIndices.has(item.index);
  return createElement(
    "label.row",
    createElement("input", { type: "checkbox", checked, change }),
    createRowBody(item),
  );
}

function makeGroupQuestion(group, members) {
  const checked = members.filter((item) => !uncheckedIndices.has(item.index));
  const quantity = formatQuantity(checked.length, "checked example");
  const name = `${formatQuantity(checked.length, "example")} of “${getGroupTitle(group)}”`;
  const nameSelector = run.task === "relations" ? "mark.tail" : "mark";
  const title = createElement(group.name === null ? "i" : nameSelector, getGroupTitle(group));
  const unlistedCount = group.indices.length - members.length;
  const decide = (answer) => {
    if (!checked.length) return showStatus("Not saved: no example is checked.", "error");
    const targets = checked.map(({ index }) => ({ index, origin: "group" }));
    const body = { ...answer, targets, expected: getShownDecisions(checked) };
    const nextHash = unlistedCount ? location.hash : getParentHash();
    saveAction("decisions", body, `${name} as ${describeAnswer(answer)}`, nextHash);
  };
  return {
    name,
    title: [`Which label is right for the ${quantity} of `, title, "?"],
    details: createHint(
      `Those least likely to be ${describeLabel(group.suggested_label)} come first. Uncheck any that differ.`,
      unlistedCount > 0 && ` The ${formatCount(unlistedCount)} not yet listed stay undecided.`,
    ),
    given: group.given,
    suggestedLabel: group.suggested_label,
    keptLabel: group.given.length === 1 ? group.given[0] : null,
    probabilities: {},
    decide,
  };
}
