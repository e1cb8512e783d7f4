// The document on screen: its mentions, its words, and the writes that refer to it.

import { saveAction } from "../review/actions.js";
import { subject } from "../review/subject.js";

// A script without spaces between words is selected by character.
const WORD_CHARACTER = /(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Hang}\p{sc=Thai}])[\p{L}\p{N}\p{M}]/u;

export const getOffsets = ({ start, end }) => [start, end];
export const makeSpan = ([start, end]) => ({ start, end });
export const isSameSpan = (a, b) => a.start === b.start && a.end === b.end;
export const isOverlapping = (a, b) => a.start < b.end && b.start < a.end;

export class Source {
  // `fields` are those of `get_document`, and its `version`.
  constructor(fields) {
    Object.assign(this, fields);
    this.characters = Array.from(this.text);
    this.mentions = this.entities.filter((mention) => mention.decision !== subject.no_entity);
  }

  getText({ start, end }) {
    return this.characters.slice(start, end).join("");
  }

  findMention(span) {
    return this.mentions.find((mention) => isSameSpan(mention, span));
  }

  listCoreferent({ entity }) {
    return this.mentions.filter((mention) => mention.entity === entity);
  }

  // For each entity its mention nearest to `span`, the nearest first.
  listNearestMentions(span) {
    const getDistance = ({ start }) => Math.abs(start - span.start);
    const mentions = new Map();
    for (const mention of this.mentions.toSorted((a, b) => getDistance(a) - getDistance(b))) {
      if (!mentions.has(mention.entity)) mentions.set(mention.entity, mention);
    }
    return [...mentions.values()];
  }

  // The first offset from `offset` on, in the direction `step`, at which a word has its `side`: "start" or "end".
  findWordBoundary(offset, step, side) {
    const { characters } = this;
    const isInWord = (index) => WORD_CHARACTER.test(characters[index] ?? "");
    for (; offset >= 0 && offset <= characters.length; offset += step) {
      const isJoined = (isInWord(offset - 1) && isInWord(offset)) || /\p{M}/u.test(characters[offset] ?? "");
      if (!isJoined && characters[side === "start" ? offset : offset - 1]?.trim()) return offset;
    }
    return null;
  }

  // Whitespace at either end is dropped first.
  expandToWords(span) {
    const text = this.getText(span);
    const start = span.start + text.length - text.trimStart().length;
    const end = span.end - text.length + text.trimEnd().length;
    if (start >= end) return { start, end };
    return { start: this.findWordBoundary(start, -1, "start"), end: this.findWordBoundary(end, 1, "end") };
  }

  // The server refuses the write if the document has changed since it was shown.
  saveEdit(path, span, fields, description, nextHash) {
    const body = { document: this.id, version: this.version, span: getOffsets(span), ...fields };
    return saveAction(path, body, description, nextHash);
  }
}
