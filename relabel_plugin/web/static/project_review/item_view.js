// A document with a question: about the queue's next item, an opened item, or the selection.

import { createElement, createHint } from "../elements.js";
import { saveAction } from "../review/actions.js";
import { callApi } from "../review/api.js";
import { createActionButton, createButton } from "../review/keyboard.js";
import { createPickerButton } from "../review/picker.js";
import { createQuestionPanel } from "../review/question_panel.js";
import { getParameters, getParentHash, makeHash, navigateTo } from "../review/router.js";
import { subject } from "../review/subject.js";
import { createEditor } from "./editor.js";
import { renderFactQuestion, saveDecision } from "./fact_question.js";
import { pickMissedFact } from "./pickers.js";
import { renderPrecisionView } from "./precision_view.js";
import { isSameSpan, makeSpan, Source } from "./source.js";
import { renderSpanQuestion } from "./span_question.js";
import { createLabelTags, createStatement, describeItem } from "./wording.js";

let lastScroll = null; // {key, top}: after an edit, the document stays where it was

export async function renderQueueView() {
  const content = await callApi("next");
  if (!content) return renderPrecisionView(null, "The queue is empty.");
  const skipItem = () =>
    saveAction("skip", { index: content.item.index }, `${describeItem(content.item)} as skipped`);
  return renderDocument(content, () => createActionButton("button", "S", skipItem, "Skip"));
}

export async function renderItemView(parameters) {
  const content = await callApi(`item?${parameters}`);
  const clearDecision = content.item.decision_record && (() => saveDecision(content.item, null));
  return renderDocument(content, () => [
    createActionButton("button", "C", clearDecision, "Clear"),
    createBackButton(),
  ]);
}

export const renderDocumentView = async (parameters) =>
  renderDocument(await callApi(`document?${parameters}`), createBackButton);

const createBackButton = () => createButton("button", ["Esc"], () => navigateTo(getParentHash()), "Back");

// `createItemButtons` makes the buttons that are shown only while the question is about the item itself.
function renderDocument({ item, source: fields }, createItemButtons) {
  const [source, panel] = [new Source(fields), createQuestionPanel()];
  const showSelection = (span) => {
    if (!span) {
      const question = item
        ? renderFactQuestion(source, item, createItemButtons())
        : renderPrompt(createItemButtons());
      return panel.showQuestion({ ...question, choices: createFactList(source, item) });
    }
    const isItem = item?.kind === "entity" && isSameSpan(item, span);
    const hint =
      !isItem &&
      createHint(createElement("kbd", "Esc"), item ? " returns to the item" : " clears the selection");
    panel.showQuestion(renderSpanQuestion(source, item, span, isItem ? createItemButtons() : hint));
  };
  const { viewport, controls, showEvidence } = createEditor(source, item, showSelection);
  panel.element.classList.add("document-panel");
  panel.showEvidence(createElement("div.document-name", `Document: ${source.id}`), viewport, controls);
  const key = item?.id ?? source.id;
  viewport.addEventListener("scroll", () => (lastScroll = { key, top: viewport.scrollTop }));
  const onShown = () => (lastScroll?.key === key ? (viewport.scrollTop = lastScroll.top) : showEvidence());
  return { elements: [panel.element], onShown };
}

const renderPrompt = (buttons) => ({
  title: [createElement("small", "Is an entity or a fact missing?"), "Select its text"],
  answers: createElement("div.actions", buttons),
});

// The document's other facts that are decided, or that the model would list. The server sends the nearest.
function createFactList(source, item) {
  const from = item ? (getParameters().get("from") ?? "view=queue") : getParameters();
  const isListed = (fact) =>
    fact.id !== item?.id && (fact.decision !== null || fact.score >= subject.min_score);
  const focus = item ? makeSpan(item.head_span) : { start: 0 };
  const getDistance = (fact) => Math.abs(fact.evidence[0]?.start - focus.start);
  const facts = source.facts.filter(isListed).sort((a, b) => getDistance(a) - getDistance(b));
  const createLink = (fact) => {
    const href = makeHash({ view: "item", id: fact.id, from });
    return createElement("a.other-fact", { href }, createStatement(fact), " ", createLabelTags(fact));
  };
  return [
    createPickerButton("A", () => pickMissedFact(source, focus, null), "Add a missed fact"),
    facts.length > 0 && createHint(item ? "Also proposed here" : "Proposed here"),
    facts.map(createLink),
  ];
}
