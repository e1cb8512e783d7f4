// A shell command that can be copied.

import { createElement, createHint } from "../elements.js";

export function createCommand(title, description, command) {
  const copyCommand = async (event) => {
    await navigator.clipboard.writeText(command);
    event.target.textContent = "Copied";
  };
  const copyButton = createElement("button", { click: copyCommand }, "Copy");
  return [
    createElement("h3", title),
    createHint(description),
    createElement("div.command", createElement("code", command), copyButton),
  ];
}
