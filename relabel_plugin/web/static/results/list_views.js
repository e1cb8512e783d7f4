// The tables of facts, entities and documents.

import { createElement, createHint } from "../elements.js";
import { formatCount, formatLabel, formatQuantity, highlightSpans } from "../format.js";
import { documents, entities, facts, findBestStatement, listMentions } from "./data.js";
import { createEntityLink, createLink, createStatementLink } from "./location.js";
import { createResultTable, makeSearchPredicate } from "./table.js";

const MAX_DOCUMENT_LINK_COUNT = 30;
const EXCERPT_LENGTH = 200;

// By the value of the filter `status`, its title and its predicate.
export const FACT_STATUSES = new Map([
  ["new", ["New", (fact) => fact.isNew]],
  ["known", ["In the table", (fact) => fact.isNew === false]],
  ["verified", ["Accepted in the review", (fact) => fact.isVerified]],
]);

const makeTextColumn = (name, getKey, createCell = getKey) => ({ name, getKey, createCell });
const makeNumberColumn = (name, getKey, format = formatCount) => {
  return { name, getKey, isNumeric: true, createCell: (row) => format(getKey(row)) };
};

export const createFactTags = (fact) => [
  fact.isNew && createElement("span.tag.new", "new"),
  fact.isVerified && createElement("span.tag.verified", "accepted"),
];

const createArgument = (entity) => [createEntityLink(entity), createElement("small", entity.type)];

const FACT_COLUMNS = [
  makeTextColumn(
    "Head",
    (fact) => fact.head.name,
    (fact) => createArgument(fact.head),
  ),
  makeTextColumn(
    "Relation",
    (fact) => fact.relation,
    (fact) => [formatLabel(fact.relation), createElement("small", createFactTags(fact))],
  ),
  makeTextColumn(
    "Tail",
    (fact) => fact.tail.name,
    (fact) => createArgument(fact.tail),
  ),
  makeNumberColumn(
    "Score",
    (fact) => fact.score,
    (score) => score.toFixed(2),
  ),
  makeNumberColumn("Documents", (fact) => fact.documentCount),
  { name: "Evidence", createCell: createEvidence },
];

const ENTITY_COLUMNS = [
  makeTextColumn("Name", (entity) => entity.name, createEntityLink),
  makeTextColumn("Type", (entity) => entity.type ?? ""),
  makeTextColumn("Id in the table", (entity) => entity.ids),
  makeNumberColumn("Facts", (entity) => entity.factCount),
  makeNumberColumn("Documents", (entity) => entity.documents.length),
];

const DOCUMENT_COLUMNS = [
  makeTextColumn(
    "Document",
    (source) => source.id,
    (source) => createDocumentLink(source),
  ),
  makeNumberColumn("Facts", (source) => source.statements.length),
  makeNumberColumn("Mentions", (source) => source.mentionRows.length),
  { name: "Text", createCell: ({ text, note }) => createHint(text.slice(0, EXCERPT_LENGTH) || note) },
];

const createDocumentLink = (source, entity) =>
  createLink("a", { view: "document", document: source.index, entity: entity?.index }, source.id);

function createEvidence(fact) {
  const statement = findBestStatement(fact);
  const origin = createElement("small", fact.documentId, fact.page && `, page ${fact.page}`);
  if (!statement) return [createElement("span", { dir: "auto" }, fact.evidence), origin];
  return createStatementLink("a.evidence-link", statement, highlightArguments(statement), origin);
}

// Marks the first mention of each argument that the evidence contains.
function highlightArguments({ fact, source, sentences }) {
  const [text, mentions] = [fact.evidence, listMentions(source)];
  const characters = (source.characters ??= Array.from(source.text));
  const findSpan = (entity) => {
    for (const { start, end } of mentions.filter((mention) => mention.entity === entity)) {
      if (!sentences.some((sentence) => sentence[0] <= start && end <= sentence[1])) continue;
      const name = characters.slice(start, end).join("").replace(/\s+/g, " ");
      const offset = Array.from(text.split(name, 1)[0]).length;
      if (text.includes(name)) return [offset, offset + Array.from(name).length];
    }
    return [0, 0];
  };
  return highlightSpans({ text, spans: [findSpan(fact.head), findSpan(fact.tail)] });
}

export function renderFactsView(parameters) {
  const { relation, type, status } = parameters;
  const [entity, minScore] = [entities[parameters.entity], Number(parameters.min_score) || 0];
  const matchesStatus = FACT_STATUSES.get(status)?.[1] ?? (() => true);
  const matchesText = makeSearchPredicate(parameters.text, ({ head, tail, ...fact }) =>
    [head.name, fact.relation, tail.name, head.ids, tail.ids, fact.evidence, fact.documentId].join("\n"),
  );
  const predicate = (fact) =>
    (!entity || fact.head === entity || fact.tail === entity) &&
    (!relation || fact.relation === relation) &&
    (!type || fact.head.type === type || fact.tail.type === type) &&
    fact.score >= minScore &&
    matchesStatus(fact) &&
    matchesText(fact);
  const describeRows = (rows) =>
    `${formatQuantity(rows.length, "fact")}. A score is the model's, not a precision.`;
  return [
    entity && createEntityCard(entity),
    createResultTable(parameters, FACT_COLUMNS, facts, predicate, describeRows),
  ];
}

function createEntityCard(entity) {
  const links = entity.documents.slice(0, MAX_DOCUMENT_LINK_COUNT).map((d) => createDocumentLink(d, entity));
  const omittedCount = entity.documents.length - links.length;
  return createElement(
    "section.card.entity-card",
    createElement("h2", { dir: "auto" }, entity.name),
    createHint([entity.type, entity.ids && `id in the table: ${entity.ids}`].filter(Boolean).join(" · ")),
    links.length > 0 &&
      createElement(
        "p.links",
        "Mentioned in",
        links,
        omittedCount > 0 && `and ${formatCount(omittedCount)} more`,
      ),
  );
}

export function renderEntitiesView(parameters) {
  const matchesText = makeSearchPredicate(parameters.text, ({ name, ids }) => `${name}\n${ids}`);
  const predicate = (entity) => (!parameters.type || entity.type === parameters.type) && matchesText(entity);
  const describeRows = (rows) => formatQuantity(rows.length, "entity", "entities");
  const order = { sort: facts.length ? "Facts" : "Documents", order: "descending" };
  return createResultTable({ ...order, ...parameters }, ENTITY_COLUMNS, entities, predicate, describeRows);
}

export function renderDocumentsView(parameters) {
  const predicate = makeSearchPredicate(parameters.text, ({ id, text }) => `${id}\n${text}`);
  const describeRows = (rows) => formatQuantity(rows.length, "document");
  return createResultTable(parameters, DOCUMENT_COLUMNS, documents, predicate, describeRows);
}
