// The embedded results, as objects that refer to each other.

import { getElement } from "../elements.js";

export const results = JSON.parse(getElement("data").textContent);
getElement("data").remove();

export const entities = results.entities.map(([name, type, ids], index) => {
  return { index, name, type, ids, factCount: 0, documents: [] };
});

export const documents = results.documents.map(({ mentions, ...fields }, index) => {
  const source = { ...fields, index, mentionRows: mentions, statements: [] };
  for (const [, , entityIndex] of mentions) {
    const sources = entities[entityIndex].documents;
    if (sources.at(-1) !== source) sources.push(source);
  }
  return source;
});

export const facts = results.facts.map((row, index) => {
  const [
    headIndex,
    relation,
    tailIndex,
    score,
    isNew,
    isVerified,
    documentCount,
    evidence,
    documentId,
    page,
  ] = row;
  const [head, tail] = [entities[headIndex], entities[tailIndex]];
  for (const entity of new Set([head, tail])) entity.factCount++;
  const scores = { score, isNew, isVerified, documentCount };
  return { index, head, relation, tail, ...scores, evidence, documentId, page, statements: [] };
});

// A statement is one fact in one document.
for (const [factIndex, documentIndex, score, sentences] of results.statements) {
  const statement = { fact: facts[factIndex], source: documents[documentIndex], score, sentences };
  statement.fact.statements.push(statement);
  statement.source.statements.push(statement);
}

export const listMentions = (source) =>
  (source.mentions ??= source.mentionRows.map(([start, end, index, type, isNew]) => ({
    start,
    end,
    entity: entities[index],
    type,
    isNew,
  })));

// The statement from which the fact's row has its evidence, unless that document is omitted.
export const findBestStatement = (fact) =>
  fact.statements.find(({ source }) => source.id === fact.documentId);

// Returns [value, count] pairs, the most frequent first.
function countValues(values) {
  const counts = new Map();
  for (const value of values) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

export const relationCounts = countValues(facts.map((fact) => fact.relation));
export const typeCounts = countValues(entities.map((entity) => entity.type));
