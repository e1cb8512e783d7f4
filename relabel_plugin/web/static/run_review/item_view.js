// One example: the queue's next, or one that was opened from the list.

import { saveAction } from "../review/actions.js";
import { callApi } from "../review/api.js";
import { renderQuestion } from "./answers.js";
import { makeItemQuestion, makeTarget } from "./item_question.js";
import { createSentence, getItemName } from "./item_summary.js";
import { createActionButton, createButton } from "../review/keyboard.js";
import { createQuestionPanel } from "../review/question_panel.js";
import { renderResultView } from "./result_view.js";
import { getParentHash, navigateTo } from "../review/router.js";
import { createSpanEditor } from "./span_editor.js";
import { isEntity, isSameSpan, makeSpanQuestion } from "./span_question.js";

export async function renderQueueView() {
  const item = await callApi("next");
  if (!item) return renderResultView(null, "The queue is empty. Skipped examples are in the list.");
  const skip = () => saveAction("skip", { index: item.index }, `${getItemName(item)} as skipped`);
  return renderItem(item, () => createActionButton("button", "S", skip, "Skip"));
}

export async function renderItemView(parameters) {
  const item = { ...(await callApi(`item?${parameters}`)), origin: "list" };
  const clear = item.decision_record && (() => makeItemQuestion(item).decide({ label: null }));
  return renderItem(item, (isItemSelected) => [
    createActionButton("button", "C", isItemSelected ? clear : null, "Clear"),
    createButton("button", isItemSelected ? ["Esc"] : [], () => navigateTo(getParentHash()), "Back"),
  ]);
}

function renderItem(item, createButtons) {
  const panel = createQuestionPanel();
  if (item.sentence) {
    const showSelection = (selection) => {
      const buttons = [createCompletionButton(item), createButtons(isSameSpan(item, selection))];
      panel.showQuestion(renderQuestion(makeSpanQuestion(item, selection), buttons));
    };
    panel.showEvidence(createSpanEditor(item, showSelection));
  } else {
    panel.showEvidence(item.evidence.map(createSentence));
    panel.showQuestion(renderQuestion(makeItemQuestion(item), createButtons(true)));
  }
  return { elements: [panel.element] };
}

function createCompletionButton(item) {
  const { spans, is_complete: wasComplete } = item.sentence;
  const body = {
    target: makeTarget(item),
    is_complete: !wasComplete,
    entities: Object.fromEntries(spans.filter(isEntity).map((span) => [span.index, span.label])),
  };
  const description = `the sentence of ${getItemName(item)} as ${wasComplete ? "incomplete" : "complete"}`;
  const save = () =>
    saveAction("completion", body, description, wasComplete ? location.hash : getParentHash());
  const button = createActionButton(
    "button",
    "A",
    save,
    wasComplete ? "Reopen sentence" : "Sentence is complete",
  );
  button.title = "In a complete sentence, the entities shown are right and none is missing.";
  return button;
}
