"""Between documents and relation records. A document has a record for each pair in a sentence."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import replace
from itertools import chain, permutations, product
from typing import NamedTuple

from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats.edits import DocumentEdits, Edit
from relabel_plugin.formats.mention_documents import RECORD_KEYS, make_record, to_character_span
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.relation_records import NA_NAMES, Occurrence, parse_record
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, omit_keys
from relabel_plugin.text import format_1
from relabel_plugin.text.document import Document, Fact, Mention, join_tokens
from relabel_plugin.text.spans import select_nearest_pair

MAX_ENTITY_COUNT = 100  # the number of NA pairs is quadratic in it

_Entity = int | str  # see `Document.get_entity`
_Group = dict[int, list[int]]


class _Row(NamedTuple):
    fact: Fact
    fact_index: int | None  # into the document's facts; `None` for NA
    entities: tuple[_Entity, _Entity]
    start: int  # of the sentences that hold both mentions
    end: int


def iter_records(document: Document, source: Source) -> Iterator[Record]:
    for row in _iter_rows(document, source.omitted):
        part = document.extract_range(row.start, row.end, map(int, row.fact[:2]))
        record = make_record(part)
        arguments = zip("ht", part.mentions, record.pop("mentions"), row.entities, strict=True)
        for key, mention, located, entity in arguments:
            record[key] = {
                "name": part.get_name(mention),
                "pos": [located["start"], located["end"]],
            }
            if mention.labels:
                record[key]["type"] = mention.labels[0]
            if isinstance(entity, str):  # the facts are this document's, so it has its own bags
                record[key]["id"] = f"{document.id}:{entity}"
        if "tokens" in record:
            record["token"] = record.pop("tokens")
        yield record | {"relation": row.fact.label}


def iter_occurrences(
    records: Iterable[Record], output: Output, stored_keys: Container[str] = ()
) -> Iterator[tuple[Occurrence, Document]]:
    """Each usable record, also as a document whose mentions are the head and the tail.

    stored_keys: which the format can store, of `verified` and of an entity's `id` and `type`.
    """
    for record in records:
        try:
            if not (occurrence := parse_record(record)).relation:
                raise InvalidExampleError("no label", "")
        except InvalidExampleError as error:
            output.warnings[f"unusable rows ({error.cause})"] += 1
            continue
        output.warnings["`verified` marks"] += occurrence.verified and "verified" not in stored_keys
        text, token_spans = join_tokens(occurrence.tokens, occurrence.text)
        metadata = omit_keys(record, RECORD_KEYS)
        document = Document(record.get("id", ""), text, metadata, token_spans=token_spans)
        for key, span in (("h", occurrence.spans[:2]), ("t", occurrence.spans[2:])):
            output.count_lost_keys(omit_keys(record[key], ("pos", "name")), stored=stored_keys)
            labels = [str(record[key]["type"])] if record[key].get("type") else []
            document.mentions.append(Mention(*to_character_span(document, span), labels))
        if occurrence.relation not in NA_NAMES:
            document.facts.append(Fact(0, 1, str(occurrence.relation)))
        yield occurrence, document


def iter_documents(records: Iterable[Record], output: Output) -> Iterator[Document]:
    return (document for _, document in iter_occurrences(records, output, ["type"]))


def count_moved_spans(occurrence: Occurrence, stored: Record, output: Output) -> None:
    """For a format that stores names, not spans. `stored` is the record that it reads back."""

    def measure_spans(o: Occurrence) -> list[int]:
        return [len("".join("".join(o.tokens[:offset]).split())) for offset in o.spans]

    try:
        is_moved = measure_spans(parse_record(stored)) != measure_spans(occurrence)
    except InvalidExampleError:
        is_moved = True
    output.warnings["positions of a name that its sentence repeats"] += is_moved


def resolve_edits(document: Document, edits: list[Edit], output: Output) -> DocumentEdits:
    rows, resolved, added = list(_iter_rows(document, Counter())), DocumentEdits(document), {}
    for edit in edits:
        row, label = rows[edit.record_index], str(edit.label)
        if row.fact_index is not None:
            resolved.facts[row.fact_index] = None if label == NA_NAMES[0] else label
        else:
            pair = frozenset(row.entities) if label in document.symmetric_labels else row.entities
            added[pair, label] = row.fact._replace(label=label)
    return replace(resolved, new_facts=list(added.values()))


def _iter_rows(document: Document, omitted: Counter[str]) -> Iterator[_Row]:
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
            entity, sentence = document.get_entity(index), bisect_right(starts, mention.start) - 1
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
        fact = Fact(by_span[0][head], by_span[1][tail], label)
        return _Row(fact, index, pair, starts[first], ends[last])

    related: set[tuple[_Entity, ...]] = set()
    for index, fact in document.list_directed_facts():
        pair = document.get_entity(fact.head), document.get_entity(fact.tail)
        related.update(product(*map(list_parts, pair)))
        heads, tails = all_groups[pair[0]], all_groups[pair[1]]
        if not (heads and tails):
            omitted["relations of an entity that has no usable mention"] += 1
            continue
        shared: list[int | None] = [*sorted(heads.keys() & tails.keys())]
        yield from (make_row(pair, s, fact.label, index) for s in shared or [None])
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
                yield make_row((head, tail), scope, NA_NAMES[0], None)
