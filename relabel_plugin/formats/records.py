"""This package's own records, as JSON lines, a JSON array or Parquet."""

from collections.abc import Callable

from relabel_plugin.formats import fact_records, mention_records, relation_records
from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.edits import MARKS, Edit
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record

_EDITED_KEYS = ("relation", "original_relation", *MARKS)


def _fill_null_tokens(item: Record) -> list[Record]:
    """Some published files have null among their tokens. Spans count it as a token."""
    if isinstance(tokens := item.get("tokens"), list) and None in tokens:
        return [item | {"tokens": ["null" if token is None else token for token in tokens]}]
    return [item]


def _edit_relations(item: Record, edits: list[Edit], output: Output) -> None:
    """A bag stays on its line. An edit that all its sentences share goes to the bag."""
    records = relation_records.expand_bag_record(item)
    sentences = [] if records[0] is item else item["sentences"]
    is_shared = len(edits) == len(records) and len({(e.label, e.mark) for e in edits}) == 1
    if is_shared and not any(key in sentence for sentence in sentences for key in _EDITED_KEYS):
        relation_records.edit_record(item, edits[:1])
        return
    for edit in edits:
        relation_records.edit_record(record := records[edit.record_index], [edit])
        sentences[edit.record_index].pop("inferred", None)
        sentences[edit.record_index] |= {key: record[key] for key in _EDITED_KEYS if key in record}


def _make_format(detect: Callable[[Source], bool], parse: Callable, edit: Callable) -> RecordFormat:
    return RecordFormat(
        detect,
        lambda source: source.parse_objects(parse),
        lambda records, output: output.write_objects(records),
        lambda source, edits, output: output.rewrite_objects(source, edits, edit, False),
        stores_marks=True,
    )


MENTION_FORMAT = _make_format(
    lambda source: any(isinstance(item.get("mentions"), list) for item in source.sample_objects),
    _fill_null_tokens,
    lambda item, edits, output: mention_records.edit_record(item, edits),
)
FACT_FORMAT = _make_format(
    lambda source: {"text", "entities"} <= source.sample_keys,
    lambda item: [item],
    lambda item, edits, output: fact_records.edit_record(item, edits),
)
RELATION_FORMAT = _make_format(
    lambda source: "h" in source.sample_keys, relation_records.expand_bag_record, _edit_relations
)
