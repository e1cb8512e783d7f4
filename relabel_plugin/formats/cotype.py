"""CoType's JSON lines: a sentence with its relation mentions, by name."""

from functools import partial

import msgspec

from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.edits import Edit
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, omit_keys, validate_record


class _Mention(msgspec.Struct, rename={"head": "em1Text", "tail": "em2Text"}):
    head: str
    tail: str
    label: str | None = None


class _Line(msgspec.Struct, rename={"text": "sentText", "mentions": "relationMentions"}):
    text: str
    mentions: list[_Mention]


def _parse_line(source: Source, item: Record) -> list[Record]:
    line = validate_record(item, _Line)
    source.omitted["sentences without a relation mention"] += not line.mentions
    shared = omit_keys(item, ("sentText", "relationMentions")) | {"token": line.text.split()}
    return [
        shared | {"h": {"name": m.head}, "t": {"name": m.tail}, "relation": m.label}
        for m in line.mentions
    ]


def _edit_line(item: Record, edits: list[Edit], output: Output) -> None:
    for edit in edits:
        item["relationMentions"][edit.record_index]["label"] = edit.label


FORMAT = RecordFormat(
    lambda source: "relationMentions" in source.sample_keys,
    lambda source: source.parse_objects(partial(_parse_line, source)),
    None,
    lambda source, edits, output: output.rewrite_objects(source, edits, _edit_line),
)
