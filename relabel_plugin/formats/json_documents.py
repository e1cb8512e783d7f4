"""What the formats with one JSON object for each document have in common."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.edits import DocumentEdits
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Parsed, Record, iter_valid_records, parse_items
from relabel_plugin.text import format_1
from relabel_plugin.text.document import Document

ObjectParser = Callable[[Record, Source], Document | None]  # `None` if it is not an example
ObjectEditor = Callable[[Record, DocumentEdits, Output], None]


class Grouping(NamedTuple):
    """For a format in which several objects may annotate one document.

    get_key: a tuple shared by the objects of a document, or `None` for one that stands alone.
    merge: the object that replaces the group so far (`None` at first) and its next member.
    """

    get_key: Callable[[Record], Hashable]
    merge: Callable[[Record | None, Record, Source], Record]

    def merge_objects(self, source: Source) -> Parsed[Record]:
        """A group has the position of its first member."""
        groups: dict[Hashable, Any] = {}
        for line_number, item in source.read_objects():
            if isinstance(item, dict) and (key := self.get_key(item)):
                first_line_number, merged = groups.get(key, (line_number, None))
                try:
                    groups[key] = first_line_number, self.merge(merged, item, source)
                except MalformedRecordError as error:
                    yield line_number, error
            elif groups:
                groups[line_number] = line_number, item
            else:
                yield line_number, item
        yield from groups.values()

    def spread_edits(self, source: Source, edits: Mapping[int, Any]) -> dict[int, DocumentEdits]:
        """Each member of a group gets the edits of the whole group."""
        spread = {}
        first_numbers: dict[Hashable, int] = {}
        for number, item in iter_valid_records(source.path, source.read_objects()):
            key = None if format_1.is_enabled() else self.get_key(item)
            if (first_number := first_numbers.setdefault(key or number, number)) in edits:
                spread[number] = edits[first_number]
        return spread


def read_documents(
    parse_object: ObjectParser, source: Source, grouping: Grouping | None = None
) -> Parsed[Document]:
    """Prediction reads each object on its own."""
    is_merged = not (source.is_unlabeled or format_1.is_enabled())
    items = grouping.merge_objects(source) if grouping and is_merged else source.read_objects()
    return parse_items(items, lambda item: filter(None, [parse_object(item, source)]))


def encode_documents(
    documents: Iterable[Document],
    make_empty_object: Callable[[Document], Record],
    apply_edits: ObjectEditor,
    output: Output,
) -> Iterator[Record]:
    for document in documents:
        item = make_empty_object(document)
        apply_edits(item, DocumentEdits.from_annotations(document), output)
        yield item


def omit_removed(items: list[Any], changes: Mapping[int, object]) -> list[Any]:
    return [item for index, item in enumerate(items) if changes.get(index, True) is not None]
