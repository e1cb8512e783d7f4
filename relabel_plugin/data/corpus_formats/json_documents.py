"""What the formats with one JSON object for each document have in common."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from relabel_plugin.data.corpus_formats import rewriting
from relabel_plugin.data.corpus_formats.base import Losses, parse_items
from relabel_plugin.data.corpus_formats.document import (
    Document,
    Edits,
    EditSupplier,
    ParsedDocument,
    make_initial_edits,
)
from relabel_plugin.data.corpus_formats.source import Source
from relabel_plugin.data.formats import Record
from relabel_plugin.errors import MalformedRecordError

ObjectParser = Callable[[Record, Source], Document | None]  # `None` if it is not an example
ObjectEditor = Callable[[Record, Edits, Losses], None]


def make_reader(parse_object: ObjectParser) -> Callable[[Source], Iterator[ParsedDocument]]:
    return lambda source: parse_items(
        source.read_objects(), lambda item: filter(None, [parse_object(item, source)])
    )


def make_rewriter(
    parse_object: ObjectParser, apply_edits: ObjectEditor
) -> Callable[[Source, EditSupplier, Path, Losses], None]:
    def rewrite(source: Source, get_edits: EditSupplier, output: Path, losses: Losses) -> None:
        def update(item: Record) -> None:
            if (document := parse_object(item, source)) and (edits := get_edits(document)):
                apply_edits(item, edits, losses)

        rewriting.rewrite_objects(source, output, update)

    return rewrite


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
