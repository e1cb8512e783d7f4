// In NER, a sentence with its entities, in which words can be selected.

import { createElement } from "../elements.js";
import { describeSource, sliceText } from "../format.js";
import { createButton } from "../review/keyboard.js";
import { createSpanControls } from "../review/span_controls.js";
import { getLabelStyle } from "./run.js";
import { isEntity, isSameSpan } from "./span_question.js";

const SOURCE_TAGS = {
  given: "given",
  run: "run",
  annotation: "model-labelled",
  inferred: "inferred",
  decision: "✓",
  corpus: "✓",
};

const containsToken = ({ start, end }, index) => start <= index && index < end;

// `onSelect` gets each new selection: {start, end} in tokens.
export function createSpanEditor(item, onSelect) {
  const { tokens } = item.sentence;
  const entities = item.sentence.spans.filter(isEntity).sort((a, b) => a.start - b.start);
  const words = tokens.map((offsets) => createElement("span.token", sliceText(item.text, ...offsets)));
  const gaps = tokens.map(([start], index) =>
    createElement("span", sliceText(item.text, tokens[index - 1]?.[1] ?? 0, start)),
  );
  const resetButton = createButton("button", ["Esc"], () => selectSpan(item));
  let selection = item;
  let anchor = null; // the token at which a drag started

  function selectSpan({ start, end }) {
    if (start < 0 || end > tokens.length || start >= end) return;
    selection = { start, end };
    words.forEach((word, index) => word.classList.toggle("selected", containsToken(selection, index)));
    gaps.forEach((gap, index) => gap.classList.toggle("selected", start < index && index < end));
    resetButton.disabled = isSameSpan(selection, item);
    if (anchor === null) onSelect(selection);
  }

  const dragTo = (index) => selectSpan({ start: Math.min(anchor, index), end: Math.max(anchor, index) + 1 });

  // The question changes only now, because a longer one could move the words under the pointer.
  function endDrag() {
    anchor = null;
    onSelect(selection);
  }

  words.forEach((word, index) => {
    word.onmousedown = (event) => {
      if (event.button !== 0) return;
      event.preventDefault();
      addEventListener("mouseup", endDrag, { once: true });
      anchor = event.shiftKey ? selection.start : index;
      // A click selects the whole entity, and a second click the one word.
      const entity = !event.shiftKey && entities.find((span) => containsToken(span, index));
      if (entity && !isSameSpan(entity, selection)) selectSpan(entity);
      else dragTo(index);
    };
    word.onmouseenter = () => anchor !== null && dragTo(index);
  });

  const moveSelection = (startStep, endStep) =>
    selectSpan({ start: selection.start + startStep, end: selection.end + endStep });
  const findEntity = (step) =>
    step < 0
      ? entities.findLast((e) => e.start < selection.start)
      : entities.find((e) => e.start > selection.start);
  const controls = createSpanControls(
    moveSelection,
    (step) => selectSpan(findEntity(step) ?? selection),
    resetButton,
  );
  selectSpan(item);
  return [createElement("p.sentence", { dir: "auto" }, wrapEntities(entities, words, gaps)), controls];
}

function wrapEntities(entities, words, gaps) {
  const nodes = words.flatMap((word, index) => [gaps[index], word]);
  const content = [];
  let offset = 0; // into `nodes`
  for (const entity of entities) {
    const start = Math.max(2 * entity.start + 1, offset);
    content.push(nodes.slice(offset, start), createEntity(entity, nodes.slice(start, 2 * entity.end)));
    offset = Math.max(2 * entity.end, offset);
  }
  return [content, nodes.slice(offset)];
}

function createEntity(entity, nodes) {
  const { label, label_source: source } = entity;
  const attributes = { title: `${label}, ${describeSource(entity)}`, style: getLabelStyle(label) };
  const tag = createElement("span.entity-tag", createElement("b", label), " ", SOURCE_TAGS[source]);
  return createElement(`span.entity.${source}`, attributes, nodes, tag);
}
