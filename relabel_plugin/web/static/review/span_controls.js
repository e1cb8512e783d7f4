// The keys that move a selection of words.

import { createElement } from "../elements.js";
import { createButton } from "./keyboard.js";

// `moveSelection(startStep, endStep)` moves by words, and `selectEntity(step)` to the previous or next entity.
export function createSpanControls(moveSelection, selectEntity, resetButton) {
  const moveBy = (startStep, endStep) => () => moveSelection(startStep, endStep);
  const [selectPrevious, selectNext] = [() => selectEntity(-1), () => selectEntity(1)];
  return createElement(
    "div.span-controls.muted",
    createElement("span", "Drag, or move"),
    createControlPair("start", ["⇧←", "["], moveBy(-1, 0), ["⇧→", "]"], moveBy(1, 0)),
    createControlPair("end", ["←"], moveBy(0, -1), ["→"], moveBy(0, 1)),
    createControlPair("both", [","], moveBy(-1, -1), ["."], moveBy(1, 1)),
    createControlPair("to an entity", ["↑"], selectPrevious, ["↓"], selectNext),
    createElement("span", "reset", resetButton),
  );
}

function createControlPair(text, backKeys, moveBack, forwardKeys, moveForward) {
  const buttons = [
    createButton("button", backKeys, moveBack),
    createButton("button", forwardKeys, moveForward),
  ];
  return createElement("span", text, buttons);
}
