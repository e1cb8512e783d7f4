// One document beside its facts, with the evidence of the selected fact.

import { createDocumentText } from "../document_text.js";
import { createElement, createHint } from "../elements.js";
import { formatLabel, formatQuantity, getHueStyle } from "../format.js";
import { documents, entities, facts, listMentions, typeCounts } from "./data.js";
import { createFactTags } from "./list_views.js";
import { createStatementLink, formatHash } from "./location.js";

const MAX_OTHER_DOCUMENT_COUNT = 20;

const getTypeStyle = (type) => getHueStyle(typeCounts.findIndex(([name]) => name === type));

export function renderDocumentView(parameters) {
  const source = documents[parameters.document];
  if (!source) return createHint("This page has no such document.");
  const selected = source.statements.find(({ fact }) => fact === facts[parameters.fact]);
  const { head, tail } = selected?.fact ?? { head: entities[parameters.entity] };
  const createMention = ({ entity, type, isNew }, text) => {
    const role = entity === head ? ".head" : entity === tail ? ".tail" : "";
    const href = formatHash({ view: "facts", entity: entity.index });
    const title = [type, formatQuantity(entity.factCount, "fact")].filter(Boolean).join(", ");
    return createElement(
      `a.mention${role}${isNew ? ".unlisted" : ""}`,
      { href, title, style: getTypeStyle(type) },
      text,
    );
  };
  const mentions = listMentions(source);
  const article = createElement(
    "article.card",
    createElement("h2", source.id),
    createLegend(mentions),
    createDocumentText(source.text, selected?.sentences ?? [], mentions, createMention),
    source.note !== "" && createHint(source.note),
  );
  const statements = source.statements.toSorted((a, b) => b.score - a.score);
  const sidebar = createElement(
    "aside.card",
    createElement("h2", formatQuantity(statements.length, "fact")),
    statements.map((statement) => createStatement(statement, statement === selected)),
  );
  return createElement("div.document-view", article, facts.length > 0 && sidebar);
}

function createLegend(mentions) {
  const types = new Set(mentions.map(({ type }) => type));
  return createElement(
    "p.legend",
    [...types].map((type) => createElement("span.mention", { style: getTypeStyle(type) }, type ?? "untyped")),
    mentions.some(({ isNew }) => isNew) && "dotted: not in the table",
  );
}

function createStatement(statement, isSelected) {
  const { head, relation, tail, statements } = statement.fact;
  const link = createStatementLink(
    "a.statement",
    statement,
    createElement(isSelected ? "mark.head" : "b", head.name),
    [" ", formatLabel(relation), " "],
    createElement(isSelected ? "mark.tail" : "b", tail.name),
    createElement("small", statement.score.toFixed(2), " ", createFactTags(statement.fact)),
  );
  link.ariaCurrent = isSelected ? "true" : null;
  const others = isSelected ? statements.filter((other) => other !== statement) : [];
  const otherLinks = others
    .slice(0, MAX_OTHER_DOCUMENT_COUNT)
    .map((o) => createStatementLink("a", o, o.source.id));
  return [link, others.length > 0 && createElement("p.links", "Also in", otherLinks)];
}
