"""The JSON lines of Choi et al. (2018): a mention between its left and right context."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from relabel_plugin.formats import rewriting
from relabel_plugin.formats.base import (
    FileFormat,
    Losses,
    count_lost_marks,
    parse_items,
)
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.formats.mentions import iter_tokenized
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, omit_keys, validate_record


class _Line(msgspec.Struct):
    left_context_token: list[str]
    mention_span: str
    right_context_token: list[str]
    y_str: list[str] = []


def _parse_line(item: Record) -> list[Record]:
    line = validate_record(item, _Line)
    left, name = line.left_context_token, line.mention_span.split()
    mention = {"start": len(left), "end": len(left) + len(name), "labels": line.y_str}
    record = {"tokens": left + name + line.right_context_token, "mentions": [mention]}
    return [omit_keys(item, _Line.__struct_fields__) | record]


def _write(records: Iterable[Record], output: Path, losses: Losses) -> None:
    def iter_objects() -> Iterator[Record]:
        for tokens, mentions, metadata in iter_tokenized(records, losses):
            losses["sentences without a mention"] += not mentions
            for m in mentions:
                line = _Line(
                    tokens[: m.start], " ".join(tokens[m.start : m.end]), tokens[m.end :], m.labels
                )
                yield metadata | msgspec.structs.asdict(line)

    rewriting.write_objects(output, iter_objects())


def _rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
    def update(item: Record) -> None:
        [mention] = next(records)["mentions"]
        count_lost_marks(losses, [mention])
        old, new = map(select_terminal_labels, (item.get("y_str", []), mention["labels"]))
        if set(old) != set(new):
            item["y_str"] = mention["labels"]

    rewriting.rewrite_objects(source, output, update)


FORMAT = FileFormat(
    lambda source: "mention_span" in source.sample_keys,
    lambda source: parse_items(source.read_objects(), _parse_line),
    _write,
    _rewrite,
)
