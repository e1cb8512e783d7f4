"""Review files: JSON lines, each with the `id` of an example and the `label` decided for it."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.io.files import PathLike, open_input
from relabel_plugin.io.records import Record, parse_json, validate_record

logger = logging.getLogger(__name__)

Origin = Literal["queue", "sample", "list", "group", "span", "unknown"]
QUEUE_ORIGINS = ("queue", "sample")  # the program chose the example, and not the reviewer
Reliability = Annotated[float, msgspec.Meta(gt=0.5, lt=1)]


class Decision(msgspec.Struct, frozen=True, omit_defaults=True):
    label: str | None  # `None` for an item of the queue that the reviewer passed over
    origin: Origin = "unknown"  # how the example came up
    reviewer: str | None = None
    time: str | None = None  # ISO 8601
    reliability: Reliability | None = None  # the probability that the reviewer is right
    is_false: bool = False  # the table's row is wrong, and not merely unstated in this text
    # The next fields are set in an annotation: a language model's label, which is only evidence.
    language_model: str | None = None
    label_probability: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    prompt_digest: str | None = None  # of the instructions, which all items of a kind share

    @property
    def is_annotation(self) -> bool:
        return self.language_model is not None


class ReviewLine(ExampleReference, frozen=True):
    given: tuple[str, ...] = ()  # present in a line copied from label_issues.jsonl
    verified: bool | None = None
    new_label: bool = False  # declares a label that the corpus lacks
    skipped: bool = False
    complete: bool | None = None  # if set, the line marks or unmarks its sentence

    def has_decision(self) -> bool:
        """In label_issues.jsonl, `label` repeats a given label wherever the export is unsure."""
        return self.label not in self.given if self.verified is None else self.verified


class LocatedLine(NamedTuple):
    location: str  # path:line
    record: Record
    line: ReviewLine
    decision: Decision


def read_review_lines(path: PathLike) -> Iterator[LocatedLine]:
    ignored_count = 0
    for line_number, text in _iter_record_texts(path):
        try:
            record = parse_json(text)
            if isinstance(label := record.get("label"), str) and not (label := label.strip()):
                raise MalformedRecordError("the label is empty")
            values = record | {"label": label} if label or "complete" in record else record
            line, decision = validate_record(values, ReviewLine), validate_record(values, Decision)
        except MalformedRecordError as error:
            raise InputError(f"{path}:{line_number}: {error}") from None
        if decision.is_annotation or line.has_decision():
            yield LocatedLine(f"{path}:{line_number}", record, line, decision)
        else:
            ignored_count += 1
    if ignored_count:
        logger.warning(
            f"{path}: ignored {ignored_count:,} lines without a decision, whose `label` repeats a "
            'given label; add "verified": true to a line to confirm its label'
        )


def append_review_records(path: Path, records: Sequence[Record]) -> None:
    """The records are on disk on return. On an error, the file keeps its earlier content.

    A truncated last line moves to a file beside `path`. The caller must hold the review's lock.
    """
    # ASCII only, so that an interrupted write cannot leave half a UTF-8 character.
    content = "".join(f"{json.dumps(record)}\n" for record in records).encode()
    with path.open("a+b", buffering=0) as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(size - 1, 0))
        if stream.read() not in (b"", b"\n"):
            last_line = path.read_bytes().rpartition(b"\n")[2]
            if _is_truncated(last_line.decode()):
                with open(f"{path}.truncated", "ab") as backup:
                    backup.write(last_line + b"\n")
                size = stream.truncate(size - len(last_line))
            else:
                content = b"\n" + content
        try:
            while content:
                content = content[stream.write(content) :]
            os.fsync(stream.fileno())
        except OSError:
            stream.truncate(size)
            raise


def _iter_record_texts(path: PathLike) -> Iterator[tuple[int, str]]:
    """Lines may end in a comma, and follow a JSON array, whose items are numbered from 1."""
    with open_input(path) as stream:
        content = stream.read()
    if content.lstrip().startswith("["):
        try:
            items, end = json.JSONDecoder().raw_decode(content, content.index("["))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}: not a JSON array of records ({error})") from None
        yield from enumerate(map(json.dumps, items), 1)
        content = "\n" * content.count("\n", 0, end) + content[end:]
    lines = content.split("\n")
    if _is_truncated(lines[-1]):
        logger.warning(f"{path}:{len(lines)}: ignored the truncated last line")
        lines.pop()
    for line_number, line in enumerate(lines, 1):
        if text := line.strip().removesuffix(","):
            yield line_number, text


def _is_truncated(line: str) -> bool:
    """Whether `line` is a proper prefix of a line that `append_review_records` writes."""
    text = line.rstrip().removesuffix(",")
    try:
        msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        is_incomplete = "truncated" in str(error) or not text.endswith(("}", "}]"))
        return bool(line) and '{"id": '.startswith(line[:7]) and is_incomplete
    return False
