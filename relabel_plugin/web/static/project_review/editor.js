// The document with the item's evidence, in which a mention or any words can be selected.

import { createDocumentText } from "../document_text.js";
import { createElement, setChildren } from "../elements.js";
import { createButton } from "../review/keyboard.js";
import { createSpanControls } from "../review/span_controls.js";
import { getOffsets, isOverlapping, isSameSpan, makeSpan } from "./source.js";
import { getTypeStyle } from "./wording.js";

const CONTEXT_HEIGHT = 60; // in pixels

// `item` may be null. `onSelect` gets each new selection: {start, end} in characters, or null.
export function createEditor(source, item, onSelect) {
  const initialSelection = item?.kind === "entity" ? item : null;
  const focus = item?.kind === "fact" ? makeSpan(item.head_span) : (item ?? { start: 0, end: 0 });
  const sentences = item?.evidence.map(getOffsets) ?? [];
  const viewport = createElement("div.document-viewport", { mousedown: startDrag });
  const resetButton = createButton("button", ["Esc"], () => selectSpan(initialSelection));
  let sentenceIndex = 0;
  let selection = initialSelection;
  let selectedMention = null; // if `selection` is one

  function createMention(mention, text) {
    const attributes = { style: getTypeStyle(mention.type), title: mention.type, "data-end": mention.end };
    const element = createElement("span.mention", attributes, text);
    for (const role of item?.kind === "fact" ? ["head", "tail"] : []) {
      element.classList.toggle(role, mention.entity === item[`${role}_entity`]);
    }
    element.classList.toggle("selection", selection !== null && isSameSpan(mention, selection));
    element.classList.toggle(
      "coreferent",
      Boolean(selectedMention) && selectedMention.entity === mention.entity,
    );
    return element;
  }

  function renderText() {
    selectedMention = selection && source.findMention(selection);
    const isNewSpan = selection && !selectedMention;
    const mentions = isNewSpan
      ? [...source.mentions.filter((mention) => !isOverlapping(mention, selection)), selection]
      : source.mentions;
    setChildren(viewport, createDocumentText(source.text, sentences, mentions, createMention));
    resetButton.disabled = selection === null || (initialSelection !== null && isSameSpan(selection, item));
  }

  function selectSpan(span) {
    if (span && (span.start === null || span.end === null || span.start >= span.end)) return;
    selection = span && { start: span.start, end: span.end };
    renderText();
    onSelect(selection);
    viewport.querySelector(".selection")?.scrollIntoView({ block: "nearest" });
  }

  // A click selects a mention, and a drag or a double click the words that it touches.
  function startDrag({ button, target }) {
    const endDrag = () => {
      const draggedSpan = readNativeSelection(viewport.firstChild);
      if (draggedSpan) {
        getSelection().removeAllRanges();
        selectSpan(source.expandToWords(draggedSpan));
      } else if (target.matches(".mention")) {
        selectSpan(makeSpan([Number(target.dataset.start), Number(target.dataset.end)]));
      }
    };
    if (button === 0) addEventListener("mouseup", endDrag, { once: true });
  }

  function moveSelection(startStep, endStep) {
    if (!selection) return selectSpan(focus);
    const moveOffset = (side, step) =>
      step ? source.findWordBoundary(selection[side] + step, step, side) : selection[side];
    selectSpan({ start: moveOffset("start", startStep), end: moveOffset("end", endStep) });
  }

  function selectMention(step) {
    const start = selection?.start ?? focus.start - step; // the first step selects the head itself
    const mention =
      step < 0
        ? source.mentions.findLast((m) => m.start < start)
        : source.mentions.find((m) => m.start > start);
    if (mention) selectSpan(mention);
  }

  // Unless the sentence is in view, scrolls to it, with a line or two above it.
  function showSentence(index) {
    if (sentences.length === 0) return;
    sentenceIndex = index % sentences.length;
    const [start, end] = sentences[sentenceIndex];
    const runs = [...viewport.querySelectorAll("[data-start]")];
    const [first, last] = [start, end - 1].map((offset) =>
      runs.findLast((run) => run.dataset.start <= offset),
    );
    const isVisible =
      first.offsetTop >= viewport.scrollTop &&
      last.offsetTop + last.offsetHeight <= viewport.scrollTop + viewport.clientHeight;
    if (!isVisible) viewport.scrollTop = first.offsetTop - CONTEXT_HEIGHT;
  }

  const controls = createSpanControls(moveSelection, selectMention, resetButton);
  if (sentences.length > 1) {
    const button = createButton("button", ["E"], () => showSentence(sentenceIndex + 1));
    controls.append(createElement("span", "next evidence", button));
  }
  renderText();
  onSelect(selection);
  return { viewport, controls, showEvidence: () => showSentence(0) };
}

// The part of the browser's selection that is in `root`, as offsets in its text; or null.
function readNativeSelection(root) {
  const range = getSelection().rangeCount > 0 && getSelection().getRangeAt(0);
  if (!range || range.collapsed || !range.intersectsNode(root)) return null;
  const getOffset = (node, offset) => {
    const prefix = new Range();
    prefix.selectNodeContents(root);
    if (prefix.comparePoint(node, offset) <= 0) prefix.setEnd(node, offset);
    return Array.from(prefix.toString()).length;
  };
  return makeSpan([
    getOffset(range.startContainer, range.startOffset),
    getOffset(range.endContainer, range.endOffset),
  ]);
}
