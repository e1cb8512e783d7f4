"""TACRED's JSON. Its spans include their end, and each sentence is labelled on its own."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from relabel_plugin.data.corpus_formats import rewriting
from relabel_plugin.data.corpus_formats.base import (
    FileFormat,
    Losses,
    count_lost_marks,
    parse_items,
)
from relabel_plugin.data.corpus_formats.document import RECORD_KEYS, UNTYPED_LABEL
from relabel_plugin.data.corpus_formats.relations import iter_occurrences
from relabel_plugin.data.corpus_formats.source import Source
from relabel_plugin.data.formats import ParsedLine, Record, omit_keys, validate_record

_ROLES = {"h": "subj", "t": "obj"}
_ENTITY_KEYS = [f"{role}_{key}" for role in _ROLES.values() for key in ("start", "end", "type")]


class _Example(msgspec.Struct):
    token: list[str]
    subj_start: int
    subj_end: int
    obj_start: int
    obj_end: int


def _parse_example(numbered_item: tuple[int, Record]) -> list[Record]:
    number, item = numbered_item
    example, record = validate_record(item, _Example), omit_keys(item, _ENTITY_KEYS)
    for key, role in _ROLES.items():
        span = [getattr(example, f"{role}_start"), getattr(example, f"{role}_end") + 1]
        record[key] = {"id": f"{item.get('id', number)}:{role}", "pos": span}
        record[key] |= {"type": item[f"{role}_type"]} if f"{role}_type" in item else {}
    return [record]


def _read(source: Source) -> Iterator[ParsedLine]:
    items = ((n, (n, x) if isinstance(x, dict) else x) for n, x in source.read_objects())
    return parse_items(items, _parse_example)


def _write(records: Iterable[Record], output: Path, losses: Losses) -> None:
    def iter_objects() -> Iterator[Record]:
        occurrences, ids = iter_occurrences(records, losses, ["type"]), set()
        for number, (record, occurrence) in enumerate(occurrences, 1):
            given_id = str(record.get("id", number))
            ids.add(example_id := f"{given_id}-{number}" if given_id in ids else given_id)
            item: Record = {"id": example_id, "relation": occurrence.relation}
            item["token"] = occurrence.tokens
            for (key, role), offset in zip(_ROLES.items(), (0, 2), strict=True):
                start, end = occurrence.spans[offset : offset + 2]
                item |= {f"{role}_start": start, f"{role}_end": end - 1}
                item[f"{role}_type"] = record[key].get("type", UNTYPED_LABEL)
            yield item | omit_keys(record, RECORD_KEYS - {"text"} | {"id"})

    rewriting.write_objects(output, iter_objects(), as_array=True)


def _rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
    def update(item: Record) -> None:
        count_lost_marks(losses, [record := next(records)])
        item |= {"relation": record["relation"]} if "relation" in record else {}

    rewriting.rewrite_objects(source, output, update)


FORMAT = FileFormat(lambda source: "subj_start" in source.sample_keys, _read, _write, _rewrite)
