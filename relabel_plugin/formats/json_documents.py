"""What the formats with one JSON object for each document have in common."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats import rewriting
from relabel_plugin.formats.base import Losses, parse_items
from relabel_plugin.formats.document import (
    Document,
    Edits,
    EditSupplier,
    ParsedDocument,
    make_initial_edits,
)
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import ParsedLine, Record, iter_valid_records
from relabel_plugin.text import format_1

ObjectParser = Callable[[Record, Source], Document | None]  # `None` if it is not an example
ObjectEditor = Callable[[Record, Edits, Losses], None]


class Grouping(NamedTuple):
    """For a format in which several objects may annotate one document.

    get_key: a tuple shared by the objects of a document, or `None` for one that stands alone.
    merge: the object that replaces the group so far (`None` at first) and its next member.
    """

    get_key: Callable[[Record], Hashable]
    merge: Callable[[Record | None, Record, Source], Record]


_NO_GROUPING = Grouping(lambda item: None, lambda merged, item, source: item)


def read_documents(
    parse_object: ObjectParser, source: Source, grouping: Grouping = _NO_GROUPING
) -> Iterator[ParsedDocument]:
    grouping = _NO_GROUPING if format_1.is_enabled() else grouping
    return parse_items(
        _merge_objects(source, grouping), lambda item: filter(None, [parse_object(item, source)])
    )


def rewrite_documents(
    parse_object: ObjectParser,
    apply_edits: ObjectEditor,
    source: Source,
    get_edits: EditSupplier,
    output: Path,
    losses: Losses,
    grouping: Grouping = _NO_GROUPING,
) -> None:
    """`apply_edits` is called on each member of a group, with the edits of the whole group."""
    grouping = _NO_GROUPING if format_1.is_enabled() else grouping
    edits_by_key: dict[Hashable, Edits] = {}
    for line_number, item in iter_valid_records(source.path, _merge_objects(source, grouping)):
        if (document := parse_object(item, source)) and (edits := get_edits(document)):
            edits_by_key[grouping.get_key(item) or line_number] = edits
    line_numbers = (line_number for line_number, _ in source.read_objects())

    def update(item: Record) -> None:
        line_number = next(line_numbers)
        if edits := edits_by_key.get(grouping.get_key(item) or line_number):
            apply_edits(item, edits, losses)

    rewriting.rewrite_objects(source, output, update)


def _merge_objects(source: Source, grouping: Grouping) -> Iterator[ParsedLine]:
    """A group has the position of its first member. Prediction reads each object on its own."""
    groups: dict[Hashable, Any] = {}
    for line_number, item in source.read_objects():
        key = None if source.is_unlabeled or not isinstance(item, dict) else grouping.get_key(item)
        if key and isinstance(item, dict):
            first_line_number, merged = groups.get(key, (line_number, None))
            try:
                groups[key] = first_line_number, grouping.merge(merged, item, source)
            except MalformedRecordError as error:
                yield line_number, error
        elif groups:
            groups[line_number] = line_number, item
        else:
            yield line_number, item
    yield from groups.values()


def encode_documents(
    documents: Iterable[Document],
    make_empty_object: Callable[[Document, Losses], Record],
    apply_edits: ObjectEditor,
    losses: Losses,
) -> Iterator[Record]:
    for document in documents:
        item = make_empty_object(document, losses)
        apply_edits(item, make_initial_edits(document), losses)
        yield item


def omit_removed(items: list[Any], changes: Mapping[int, object]) -> list[Any]:
    return [item for index, item in enumerate(items) if changes.get(index, True) is not None]


def find_mention_index(indices_by_id: Mapping[Any, int], mention_id: Any) -> int:
    if mention_id not in indices_by_id:
        raise MalformedRecordError(f"a relation refers to {mention_id!r}, which is not a mention")
    return indices_by_id[mention_id]
