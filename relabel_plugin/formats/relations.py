"""Relation records on their way to a file."""

from collections.abc import Container, Iterable, Iterator

from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats.base import Losses, count_lost_keys
from relabel_plugin.formats.document import (
    RECORD_KEYS,
    Annotation,
    Document,
    Relation,
    join_tokens,
)
from relabel_plugin.formats.relation_records import Occurrence, parse_record
from relabel_plugin.io.records import Record, omit_keys


def iter_occurrences(
    records: Iterable[Record],
    losses: Losses,
    entity_keys: Container[str] = (),
    has_marks: bool = False,
) -> Iterator[tuple[Record, Occurrence]]:
    """The usable records. Counts the others, and each entity's keys beyond `entity_keys`.

    has_marks: whether the format can store `verified`.
    """
    for record in records:
        try:
            occurrence = parse_record(record)
            if not occurrence.relation:
                raise InvalidExampleError("no label", "")
        except InvalidExampleError as error:
            losses[f"unusable rows ({error.cause})"] += 1
            continue
        losses["`verified` marks"] += occurrence.verified and not has_marks
        for key in "ht":
            count_lost_keys(losses, omit_keys(record[key], ("pos", "name")), entity_keys)
        yield record, occurrence


def count_moved_spans(losses: Losses, occurrence: Occurrence, stored: Record) -> None:
    """For a format that stores names, not spans. `stored` is the record that it reads back."""

    def measure(o: Occurrence) -> list[int]:
        return [len("".join("".join(o.tokens[:offset]).split())) for offset in o.spans]

    try:
        is_moved = measure(parse_record(stored)) != measure(occurrence)
    except InvalidExampleError:
        is_moved = True
    losses["positions of a name that its sentence repeats"] += is_moved


def make_document(record: Record, occurrence: Occurrence) -> Document:
    """The mentions are the head and the tail."""
    text, token_spans = join_tokens(occurrence.tokens, occurrence.text)
    mentions = []
    for key, (start, end) in (("h", occurrence.spans[:2]), ("t", occurrence.spans[2:])):
        labels = [str(record[key]["type"])] if record[key].get("type") else []
        mentions.append(Annotation(token_spans[start][0], token_spans[end - 1][1], labels))
    relations = [Relation(0, 1, str(occurrence.relation))]
    return Document(text, mentions, relations, omit_keys(record, RECORD_KEYS), token_spans)


def iter_documents(
    records: Iterable[Record], losses: Losses, na_names: Container[str]
) -> Iterator[Document]:
    """One for each record. NA is the absence of a relation."""
    for record, occurrence in iter_occurrences(records, losses, ("type",)):
        document = make_document(record, occurrence)
        document.relations = [r for r in document.relations if r.label not in na_names]
        yield document
