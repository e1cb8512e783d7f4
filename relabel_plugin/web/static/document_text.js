// A document's text with its mentions and evidence sentences marked. Offsets count code points.

import { createElement } from "./elements.js";

// `sentences` are [start, end] pairs. A mention has `start` and `end`, and `createMention(mention, text)`
// makes its element. Of overlapping mentions the first is marked. Each run of text has its `data-start`.
export function createDocumentText(text, sentences, mentions, createMention) {
  const characters = Array.from(text);
  const sliceCharacters = (start, end) => characters.slice(start, end).join("");
  const boundaries = sentences.flat().sort((a, b) => a - b);
  const root = createElement("div.document-text", { dir: "auto" });
  let [parent, position] = [root, 0];

  function appendRun(element, end) {
    const isEvidence = sentences.some((sentence) => sentence[0] < end && position < sentence[1]);
    if (!isEvidence) parent = root;
    else if (parent === root) parent = root.appendChild(createElement("span.evidence-sentence"));
    element.dataset.start = position;
    parent.append(element);
    position = end;
  }

  function appendPlainText(end) {
    for (const offset of [...boundaries.filter((boundary) => boundary < end), end]) {
      if (offset > position) appendRun(createElement("span", sliceCharacters(position, offset)), offset);
    }
  }

  for (const mention of mentions.toSorted((a, b) => a.start - b.start)) {
    if (mention.start < position) continue;
    appendPlainText(mention.start);
    appendRun(createMention(mention, sliceCharacters(mention.start, mention.end)), mention.end);
  }
  appendPlainText(characters.length);
  return root;
}
