"""TACRED's JSON. Each sentence is labelled on its own.

The original's spans include their end. Those of its Hugging Face dataset exclude it.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.class_labels import ClassLabels
from relabel_plugin.formats.edits import Edit, Edits
from relabel_plugin.formats.output import UNTYPED_LABEL, Output
from relabel_plugin.formats.relation_documents import iter_occurrences
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import (
    Parsed,
    Record,
    is_json_array,
    omit_keys,
    parse_items,
    validate_record,
)
from relabel_plugin.text import format_1

_ROLES = {"h": "subj", "t": "obj"}
_ENTITY_KEYS = [f"{role}_{key}" for role in _ROLES.values() for key in ("start", "end", "type")]


class _Example(msgspec.Struct):
    token: list[str]
    subj_start: int
    subj_end: int
    obj_start: int
    obj_end: int
    stanford_head: list[Any] = []  # the root is 0 in the original, and -1 in the dataset


def _detect_end_offset(source: Source) -> int | None:
    """1 if the file's spans include their end, and 0 if they exclude it."""
    if "subj_start" not in source.sample_keys:
        return None
    if format_1.is_enabled():
        return 1
    examples = source.parse_sample(lambda item: [validate_record(item, _Example)])
    if not examples or any(
        e.subj_start == e.subj_end or e.obj_start == e.obj_end for e in examples
    ):
        return 1
    if any(len(e.token) in (e.subj_end, e.obj_end) or -1 in e.stanford_head for e in examples):
        return 0
    if source.container == "text" and Path(source.path).is_file() and is_json_array(source.path):
        return 1
    raise MalformedRecordError(
        "cannot detect whether `subj_end` and `obj_end` include the last token; "
        "set layout=tacred if they do, or layout=tacred_exclusive, as for Hugging Face's dataset"
    )


def _read(end_offset: int, source: Source) -> Parsed[Record]:
    labels = {key: ClassLabels(source, key) for key in ("relation", "subj_type", "obj_type")}

    def parse_example(numbered_item: tuple[int, Record]) -> list[Record]:
        number, item = numbered_item
        item |= {key: labels[key].decode(item[key]) for key in labels if key in item}
        if isinstance(relation := item.get("relation"), int):
            raise MalformedRecordError(f"the relation {relation} has no name; set --tag-names")
        example, record = validate_record(item, _Example), omit_keys(item, _ENTITY_KEYS)
        for key, role in _ROLES.items():
            span = [getattr(example, f"{role}_start"), getattr(example, f"{role}_end") + end_offset]
            record[key] = {"id": f"{item.get('id', number)}:{role}", "pos": span}
            record[key] |= {"type": item[f"{role}_type"]} if f"{role}_type" in item else {}
        return [record]

    items = ((n, (n, x) if isinstance(x, dict) else x) for n, x in source.read_objects())
    return parse_items(items, parse_example)


def _encode_examples(records: Iterable[Record], output: Output) -> Iterator[Record]:
    ids = set()
    for number, (occurrence, document) in enumerate(iter_occurrences(records, output, ["type"]), 1):
        given_id = str(document.metadata.get("id", number))
        ids.add(example_id := f"{given_id}-{number}" if given_id in ids else given_id)
        item: Record = {"id": example_id, "relation": occurrence.relation}
        item["token"] = occurrence.tokens
        for role, entity, offset in zip(_ROLES.values(), occurrence.entities, (0, 2), strict=True):
            start, end = occurrence.spans[offset : offset + 2]
            item |= {f"{role}_start": start, f"{role}_end": end - 1}
            item[f"{role}_type"] = entity.type or UNTYPED_LABEL
        text = {} if occurrence.text is None else {"text": occurrence.text}
        yield item | omit_keys(document.metadata, ["id"]) | text


def _write(records: Iterable[Record], output: Output) -> None:
    output.write_objects(_encode_examples(records, output), as_array=True)


def _rewrite(source: Source, edits: Edits, output: Output) -> None:
    labels = ClassLabels(source, "relation")

    def edit_example(item: Record, edits: list[Edit], output: Output) -> None:
        [item["relation"]] = labels.encode([str(edits[0].label)], [item["relation"]], output)

    output.rewrite_objects(source, edits, edit_example)


def _make_format(end_offset: int) -> RecordFormat:
    read, write = partial(_read, end_offset), _write if end_offset else None
    return RecordFormat(lambda s: _detect_end_offset(s) == end_offset, read, write, _rewrite)


INCLUSIVE_FORMAT, EXCLUSIVE_FORMAT = _make_format(1), _make_format(0)
