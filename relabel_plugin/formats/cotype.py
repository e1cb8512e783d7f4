"""CoType's JSON lines: a sentence with its relation mentions, by name."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from relabel_plugin.formats import rewriting
from relabel_plugin.formats.base import (
    FileFormat,
    Losses,
    count_lost_marks,
    parse_items,
)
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


def _rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
    def update(item: Record) -> None:
        for mention, record in zip(item["relationMentions"], records, strict=False):
            count_lost_marks(losses, [record])
            mention |= {"label": record["relation"]} if record["relation"] else {}

    rewriting.rewrite_objects(source, output, update)


FORMAT = FileFormat(
    lambda source: "relationMentions" in source.sample_keys,
    lambda source: parse_items(source.read_objects(), partial(_parse_line, source)),
    rewrite=_rewrite,
)
