"""A `DocumentFormat` as a format of relation records."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, permutations, product
from pathlib import Path
from typing import NamedTuple

from relabel_plugin.formats.base import (
    FileFormat,
    Losses,
    count_lost_marks,
    parse_items,
)
from relabel_plugin.formats.document import Document, DocumentFormat, Edits, Relation
from relabel_plugin.formats.relation_records import NA_NAMES
from relabel_plugin.formats.relations import iter_documents
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import ParsedLine, Record, omit_keys
from relabel_plugin.text import format_1
from relabel_plugin.text.spans import select_nearest_pair

MAX_ENTITY_COUNT = 100  # the number of NA pairs is quadratic in it
_NA = NA_NAMES[0]

_Entity = int | str  # the `entity` of its mentions or, without one, the index of its only mention
_Group = dict[int, list[int]]


class _Row(NamedTuple):
    relation: Relation
    relation_index: int | None  # into the document's relations; `None` for NA
    entities: tuple[_Entity, _Entity]
    start: int  # of the sentences that hold both mentions
    end: int


def make_relation_format(documents: DocumentFormat) -> FileFormat:
    def read(source: Source) -> Iterator[ParsedLine]:
        def make_records(document: Document) -> Iterator[Record]:
            return (_make_record(document, row) for row in _iter_rows(document, source.omitted))

        return parse_items(documents.read(source), make_records)

    def write(records: Iterable[Record], output: Path, losses: Losses) -> None:
        assert documents.write
        documents.write(iter_documents(records, losses, NA_NAMES), output, losses)

    def rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
        assert documents.rewrite
        documents.rewrite(source, partial(_compute_edits, records, losses), output, losses)

    writers = write if documents.write else None, rewrite if documents.rewrite else None
    return FileFormat(documents.detect, read, *writers, documents)


def _get_entity(document: Document, argument: int | str) -> _Entity:
    if isinstance(argument, str):
        return argument
    return document.mentions[argument].extra.get("entity", argument)


def _iter_rows(document: Document, omitted: Losses) -> Iterator[_Row]:
    """A fact has a row for each sentence that mentions both entities or, if there is none, one for
    the sentences between their nearest mentions. Any other pair in a sentence is NA. With
    `has_document_facts`, so is any other pair in the document: a row's length reveals no label.
    """
    if format_1.is_enabled():
        document = replace(document, symmetric_labels=(), entity_parts={}, has_document_facts=False)
    starts = document.find_sentence_starts()
    ends = [*starts[1:], len(document.text)]
    # By entity, then sentence: the indices of its mentions, without and with the composite ones.
    own_groups: defaultdict[_Entity, _Group] = defaultdict(dict)
    all_groups: defaultdict[_Entity, _Group] = defaultdict(dict)
    entities_by_sentence: list[dict[_Entity, None]] = [{} for _ in starts]

    def list_parts(entity: _Entity) -> list[_Entity]:
        return [entity, *(document.entity_parts.get(entity, ()) if isinstance(entity, str) else ())]

    for index, mention in enumerate(document.mentions):
        if document.is_usable(mention):
            entity, sentence = _get_entity(document, index), bisect_right(starts, mention.start) - 1
            entities_by_sentence[sentence][entity] = None
            for group in (own_groups[entity], *(all_groups[part] for part in list_parts(entity))):
                group.setdefault(sentence, []).append(index)
        else:
            omitted["mentions whose span is unusable"] += 1

    def make_row(
        pair: tuple[_Entity, _Entity], sentence: int | None, label: str, index: int | None
    ) -> _Row:
        """At the nearest mentions in `sentence` or, without one, in the document."""
        by_span = []
        for group in ((own_groups if index is None else all_groups)[entity] for entity in pair):
            indices = chain(*group.values()) if sentence is None else group[sentence]
            by_span.append(
                {(document.mentions[i].start, document.mentions[i].end): i for i in indices}
            )
        head, tail = select_nearest_pair(*map(list, by_span))
        first, last = sorted(bisect_right(starts, span[0]) - 1 for span in (head, tail))
        relation = Relation(by_span[0][head], by_span[1][tail], label)
        return _Row(relation, index, pair, starts[first], ends[last])

    related: set[tuple[_Entity, ...]] = set()
    for index, relation in document.list_directed_relations():
        pair = _get_entity(document, relation.head), _get_entity(document, relation.tail)
        related.update(product(*map(list_parts, pair)))
        heads, tails = all_groups[pair[0]], all_groups[pair[1]]
        if not (heads and tails):
            omitted["relations of an entity that has no usable mention"] += 1
            continue
        shared: list[int | None] = [*sorted(heads.keys() & tails.keys())]
        yield from (make_row(pair, s, relation.label, index) for s in shared or [None])
    scopes: list[tuple[int | None, Collection[_Entity]]] = [*enumerate(entities_by_sentence)]
    if document.has_document_facts:
        scopes.append((None, [entity for entity in own_groups if isinstance(entity, str)]))
    for scope, entities in scopes:
        if len(entities) > MAX_ENTITY_COUNT:
            name = "documents" if scope is None else "sentences"
            omitted[f"{name}' NA pairs (over {MAX_ENTITY_COUNT} entities)"] += 1
            continue
        for head, tail in permutations(entities, 2):
            is_new = scope is not None or all_groups[head].keys().isdisjoint(all_groups[tail])
            if is_new and related.isdisjoint(product(list_parts(head), list_parts(tail))):
                yield make_row((head, tail), scope, _NA, None)


def _make_record(document: Document, row: _Row) -> Record:
    arguments = int(row.relation.head), int(row.relation.tail)
    passage = document.extract_passage(row.start, row.end, arguments)
    record = passage.make_record()
    for key, mention, located in zip("ht", passage.mentions, record["mentions"], strict=True):
        record[key] = {"name": passage.get_name(mention), "pos": [located["start"], located["end"]]}
        if mention.labels:
            record[key]["type"] = mention.labels[0]
    for key, entity in zip("ht", row.entities, strict=True):
        if isinstance(entity, str):  # the facts are those of this document, so it has its own bags
            record[key]["id"] = f"{document.metadata.get('id', '')}:{entity}"
    if "tokens" in record:
        record["token"] = record.pop("tokens")
    return omit_keys(record, ("mentions",)) | {"relation": row.relation.label}


def _compute_edits(records: Iterator[Record], losses: Losses, document: Document) -> Edits:
    edits, added = Edits(document), {}
    for row in _iter_rows(document, Losses()):
        record = next(records)
        count_lost_marks(losses, [record])
        if (label := record["relation"]) == row.relation.label:
            continue
        if row.relation_index is not None:
            edits.relations[row.relation_index] = None if label == _NA else label
        else:
            is_symmetric = label in document.symmetric_labels
            key = frozenset(row.entities) if is_symmetric else row.entities, label
            added[key] = row.relation._replace(label=label)
    edits.new_relations = list(added.values())
    return edits
