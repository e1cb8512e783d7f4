// Searching all labels, or declaring a new one.

import { formatLabel } from "../format.js";
import { openPicker } from "../review/picker.js";
import { describeLabel, run } from "./run.js";

// Calls `onPick(label, isNew)` on Enter or a click, and never on cancel.
export function openLabelPicker(title, onPick) {
  openPicker(title, "Search labels, or type a new one", (text) => {
    const matches = run.labels.filter((label) => label.toLowerCase().includes(text.toLowerCase()));
    const defaultIndex = text ? findBestMatch(matches, text) : -1;
    const options = matches.map((label, index) => ({
      content: formatLabel(describeLabel(label)),
      pick: () => onPick(label, false),
      isDefault: index === defaultIndex,
      depth: matches.filter((parent) => label.startsWith(`${parent}/`)).length,
    }));
    if (!text || run.labels.includes(text)) return options;
    return [...options, { content: `Declare the new label “${text}”`, pick: () => onPick(text, true) }];
  });
}

// Returns -1 without a match: a new label is never preselected, so that a typo cannot declare one.
function findBestMatch(labels, text) {
  const query = text.toLowerCase();
  const predicates = [
    (label) => label === text,
    (label) => label.toLowerCase() === query,
    (label) => label.toLowerCase().endsWith(`/${query}`),
    () => true,
  ];
  return predicates.map((predicate) => labels.findIndex(predicate)).find((index) => index >= 0) ?? -1;
}
