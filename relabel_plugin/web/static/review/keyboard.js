// A shortcut activates the visible control that lists it in `data-key`, so it does what the screen says.

import { createElement, getElement } from "../elements.js";
import { getKeyBlocker, guardAction, ignoreKey, startTypingDelay } from "./input_guard.js";

const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

// A button that changes only the screen. `keys` is a list of shortcuts, of which the first is displayed.
export function createButton(selector, keys, click, ...children) {
  const attributes = {
    "data-key": keys.join(" ") || null,
    disabled: !click,
    click,
    mousedown: (event) => event.preventDefault(), // a focused button would take the next Enter
  };
  return createElement(selector, attributes, keys.length > 0 && createElement("kbd", keys[0]), children);
}

// A button that writes to the review. Without an `action`, it is disabled.
// `key` may list several, separated by spaces.
export const createActionButton = (selector, key, action, ...children) =>
  createButton(selector, key?.split(" ") ?? [], action && guardAction(action), children);

export function handleKey(event) {
  const { target } = event;
  const key = getKeyName(event);
  if (getElement("discarded-text").open) return startTypingDelay();
  if (getElement("picker").open || hasModifier(event)) return;
  if (target.matches("input[type=search], select")) {
    if (key === "Esc") getElement("content").focus({ preventScroll: true });
    return;
  }
  if (key === "Enter" && target.matches("a, button")) {
    if (event.repeat) event.preventDefault();
    return;
  }
  const control = findControl(key);
  if (!control && !/^\S$/u.test(event.key)) return; // such as Tab, or a key that scrolls
  event.preventDefault();
  const isHeld = event.repeat && !event.key.startsWith("Arrow");
  const blocker = getKeyBlocker() ?? (isHeld ? "a held key acts once." : null);
  if (blocker || !control) ignoreKey(key, blocker ?? "this key does nothing here.", control);
  else if (control.matches("input[type=search]")) control.focus();
  else control.click();
}

function findControl(key) {
  const controls = document.querySelectorAll(`[data-key~="${CSS.escape(key)}"]:not(:disabled)`);
  return [...controls].find((control) => control.offsetParent !== null);
}

// Some layouts type punctuation with AltGr, which Windows reports as Control and Alt.
const hasModifier = (event) =>
  (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");

function getKeyName({ key, shiftKey }) {
  if (key.startsWith("Arrow") && shiftKey) return `⇧${KEY_NAMES[key]}`;
  return KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
}
