"""SemEval-2010 Task 8: a sentence with <e1> and <e2> marks, its relation, and a comment.

The head is e1. A label keeps its direction, as in `Cause-Effect(e2,e1)`, for the model to predict.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats import rewriting
from relabel_plugin.formats.base import (
    FileFormat,
    Losses,
    count_lost_keys,
    count_lost_marks,
)
from relabel_plugin.formats.document import RECORD_KEYS
from relabel_plugin.formats.relations import iter_occurrences, make_document
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import ParsedLine, Record

_SENTENCE_LINE = re.compile(r'\s*(\d+)[\t ]+"(.*)"\s*')
_MARK = re.compile(r"</?e[12]>")
_COMMENT_PREFIX = "Comment"


def _detect(source: Source) -> bool:
    return any(_SENTENCE_LINE.fullmatch(x) and "<e1>" in x for x in source.sample_lines[:10])


def _parse_sentence(example_id: str, marked_text: str) -> Record | MalformedRecordError:
    offsets, mark_length = {}, 0
    for match in (matches := list(_MARK.finditer(marked_text))):
        offsets[match[0]] = match.start() - mark_length
        mark_length += len(match[0])
    if not len(matches) == len(offsets) == 4:
        return MalformedRecordError("expected one <e1>...</e1> and one <e2>...</e2>")
    record: Record = {"id": example_id, "text": _MARK.sub("", marked_text)}
    for key, mark in (("h", "e1"), ("t", "e2")):
        start, end = offsets[f"<{mark}>"], offsets[f"</{mark}>"]
        name = record["text"][start:end]
        record[key] = {"id": f"{example_id}:{mark}", "name": name, "pos": [start, end]}
    return record


def _iter_examples(source: Source) -> Iterator[tuple[ParsedLine, int | None]]:
    """Each example, with the number of its relation's line. The test file has no such lines."""
    example: ParsedLine | None = None
    relation_line_number = None
    for line_number, line in source.read_lines():
        if match := _SENTENCE_LINE.fullmatch(line):
            yield from [(example, relation_line_number)] if example else ()
            example, relation_line_number = (line_number, _parse_sentence(*match.groups())), None
        elif line.startswith(_COMMENT_PREFIX) or line.isspace():
            if (
                example
                and isinstance(example[1], dict)
                and (text := line.partition(":")[2].strip())
            ):
                example[1]["comment"] = text
        elif example and relation_line_number is None and "<e1>" not in line:
            relation_line_number = line_number
            if isinstance(example[1], dict):
                example[1]["relation"] = line.strip()
        else:
            yield (
                (line_number, MalformedRecordError("expected a number and a quoted sentence")),
                None,
            )
    yield from [(example, relation_line_number)] if example else ()


def _write(records: Iterable[Record], output: Path, losses: Losses) -> None:
    def iter_lines() -> Iterator[str]:
        for number, (record, occurrence) in enumerate(iter_occurrences(records, losses), 1):
            count_lost_keys(losses, record, RECORD_KEYS | {"comment"})
            document = make_document(record, occurrence)
            text = re.sub(r"[\r\n]", " ", document.text)
            losses["texts whose line breaks became spaces"] += text != document.text
            marks = [(m.start, 1, f"<e{n}>") for n, m in enumerate(document.mentions, 1)]
            marks += [(m.end, 0, f"</e{n}>") for n, m in enumerate(document.mentions, 1)]
            for offset, _, mark in sorted(marks, reverse=True):
                text = text[:offset] + mark + text[offset:]
            comment = " ".join([f"{_COMMENT_PREFIX}:", *str(record.get("comment", "")).split()])
            yield f'{number}\t"{text}"\n{occurrence.relation}\n{comment}\n'

    rewriting.write_lines(output, iter_lines())


def _rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
    def iter_replacements() -> Iterator[rewriting.Replacement]:
        for ((_, old), line_number), new in zip(_iter_examples(source), records, strict=True):
            count_lost_marks(losses, [new])
            if line_number and isinstance(old, dict) and old["relation"] != new["relation"]:
                yield line_number, new["relation"]

    rewriting.rewrite_lines(source.path, output, iter_replacements())


FORMAT = FileFormat(
    _detect, lambda source: (example for example, _ in _iter_examples(source)), _write, _rewrite
)
