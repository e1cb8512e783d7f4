// A dialog in which one option is searched for and picked.

import { createElement, getElement, setChildren } from "../elements.js";
import { createActionButton } from "./keyboard.js";

const dialog = getElement("picker");
const input = getElement("picker-search");
const list = getElement("picker-options");

let selectedIndex = -1;
let searchCount = 0;

// `findOptions(text)` returns the options, or a promise of them. An option has its `content` and a function
// `pick`, which Enter or a click calls. It may have `isDefault`, and a `depth` by which it is indented.
export function openPicker(title, placeholder, findOptions, initialText = "") {
  getElement("picker-title").textContent = title;
  Object.assign(input, { placeholder, value: initialText, oninput: () => renderOptions(findOptions) });
  dialog.showModal();
  input.select();
  renderOptions(findOptions);
}

// A button whose `action` opens the picker.
export function createPickerButton(key, action, ...children) {
  const button = createActionButton("button", key, action, children);
  button.ariaHasPopup = "dialog";
  return button;
}

async function renderOptions(findOptions) {
  const searchId = ++searchCount;
  setChildren(list); // Enter must not pick a result of an earlier text
  const options = await Promise.resolve(findOptions(input.value.trim())).catch((error) => [
    { content: error.message },
  ]);
  if (searchId !== searchCount) return;
  const createOption = ({ content, pick, depth = 0 }, index) => {
    const click = () => {
      dialog.close();
      pick?.();
    };
    return createElement(
      "li",
      { id: `option-${index}`, role: "option", style: { "--depth": depth }, click },
      content,
    );
  };
  setChildren(list, options.map(createOption));
  selectOption(options.findIndex((option) => option.isDefault));
}

function selectOption(selected) {
  selectedIndex = selected;
  [...list.children].forEach((option, index) => (option.ariaSelected = index === selected));
  input.setAttribute("aria-activedescendant", list.children[selected]?.id ?? "");
  list.children[selected]?.scrollIntoView({ block: "nearest" });
}

input.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || !(step || event.key === "Enter")) return;
  event.preventDefault();
  event.stopPropagation(); // Enter closes the dialog, and must not then act as a shortcut
  if (step) selectOption(Math.min(Math.max(selectedIndex + step, 0), list.children.length - 1));
  else list.children[selectedIndex]?.click();
});
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
