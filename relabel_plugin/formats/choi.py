"""The JSON lines of Choi et al. (2018): a mention between its left and right context."""

from collections.abc import Iterable, Iterator

import msgspec

from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.edits import Edit
from relabel_plugin.formats.mention_documents import iter_tokenized
from relabel_plugin.formats.output import Output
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


def _encode_lines(records: Iterable[Record], output: Output) -> Iterator[Record]:
    for tokens, mentions, metadata in iter_tokenized(records, output):
        output.warnings["sentences without a mention"] += not mentions
        for m in mentions:
            name = " ".join(tokens[m.start : m.end])
            line = _Line(tokens[: m.start], name, tokens[m.end :], m.labels)
            yield metadata | msgspec.structs.asdict(line)


def _edit_line(item: Record, edits: list[Edit], output: Output) -> None:
    item["y_str"] = edits[0].list_labels()


FORMAT = RecordFormat(
    lambda source: "mention_span" in source.sample_keys,
    lambda source: source.parse_objects(_parse_line),
    lambda records, output: output.write_objects(_encode_lines(records, output)),
    lambda source, edits, output: output.rewrite_objects(source, edits, _edit_line),
)
