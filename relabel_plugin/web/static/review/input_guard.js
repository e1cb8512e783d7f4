// Decides whether an input may act. No input is queued, so none applies to an item that was not on screen.

import { getElement } from "../elements.js";
import { clearIgnoredInput, showIgnoredInput } from "./status.js";

const READING_DELAY_MS = 400;

const state = {
  isSaving: false,
  isLoading: true,
  isReading: false, // the view is more recent than READING_DELAY_MS
  isTyping: false, // so is an ignored key, and the next key may continue the same word
};
let delayTimer = null;

export function updateGuard(changes) {
  Object.assign(state, changes);
  document.body.ariaBusy = Object.values(state).some(Boolean);
  document.body.classList.toggle("waiting", state.isSaving || state.isLoading);
}

export function startReadingDelay() {
  clearTimeout(delayTimer);
  delayTimer = setTimeout(() => updateGuard({ isReading: false, isTyping: false }), READING_DELAY_MS);
  updateGuard({ isReading: true });
}

export function startTypingDelay() {
  updateGuard({ isTyping: true });
  startReadingDelay();
}

export function getKeyBlocker() {
  if (state.isSaving) return "the last action was still being saved.";
  return state.isTyping ? "pause briefly, then press a key again." : null;
}

export function getWriteBlocker(needsReading = true) {
  if (state.isSaving || state.isTyping) return getKeyBlocker();
  if (state.isLoading) return "the page was still loading.";
  return state.isReading && needsReading ? "the item had only just appeared." : null;
}

// `control` is the one that the key would have activated.
export function ignoreKey(key, reason, control) {
  showIgnoredInput(key, reason);
  startTypingDelay();
  if (key === "/" || control?.ariaHasPopup) {
    // Search text follows, at any speed. The dialog keeps its letters from acting as shortcuts.
    getElement("discarded-text").querySelector("form").reset();
    getElement("discarded-text").showModal();
  }
}

// Returns a click listener that calls `action` unless the input is too early. A shortcut is a click too.
export function guardAction(action, needsReading = () => true) {
  return (event) => {
    const isPointer = event.detail > 0;
    const blocker = event.detail > 1 ? "a double click acts once." : getWriteBlocker(needsReading());
    if (blocker && isPointer) return showIgnoredInput("click", blocker);
    const control = event.currentTarget;
    if (blocker) return ignoreKey(control.dataset.key?.split(" ")[0] ?? "Enter", blocker, control);
    clearIgnoredInput();
    action();
  };
}
