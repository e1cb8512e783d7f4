// The URL's hash holds the view, its filters and its order, so links, reload and Back restore them.

import { createElement } from "../elements.js";

export const readParameters = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// Parameters without a value are omitted.
export const formatHash = (parameters) =>
  `#${new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== ""))}`;

export const createLink = (selector, parameters, ...children) =>
  createElement(selector, { href: formatHash(parameters), dir: "auto" }, children);

export const createEntityLink = (entity) =>
  createLink("a.entity-name", { view: "facts", entity: entity.index }, entity.name);

export const createStatementLink = (selector, { fact, source }, ...children) =>
  createLink(selector, { view: "document", document: source.index, fact: fact.index }, children);

// Remembers `changes` for a return to this history entry.
export const updateHistoryState = (changes) => history.replaceState({ ...history.state, ...changes }, "");
