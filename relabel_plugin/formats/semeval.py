"""SemEval-2010 Task 8: a sentence with <e1> and <e2> marks, its relation, and a comment.

The head is e1. A label keeps its direction, as in `Cause-Effect(e2,e1)`, for the model to predict.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.edits import Edits
from relabel_plugin.formats.output import Output, make_line_writer
from relabel_plugin.formats.relation_documents import iter_occurrences
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Parsed, ParsedLine, Record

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


def _read(source: Source) -> Parsed[Record]:
    """The test file has no lines for the relations."""
    example: list[ParsedLine] = []  # the current one
    record: Record | None = None
    for line_number, line in source.read_lines():
        if match := _SENTENCE_LINE.fullmatch(line):
            yield from example
            example = [(line_number, parsed := _parse_sentence(*match.groups()))]
            record = parsed if isinstance(parsed, dict) else {}
        elif line.startswith(_COMMENT_PREFIX) or line.isspace():
            if record and (comment := line.partition(":")[2].strip()):
                record["comment"] = comment
        elif record is not None and "relation" not in record and "<e1>" not in line:
            record["relation"] = line.strip()
        else:
            yield line_number, MalformedRecordError("expected a number and a quoted sentence")
    yield from example


@make_line_writer
def _write(records: Iterable[Record], output: Output) -> Iterator[str]:
    for number, (occurrence, document) in enumerate(iter_occurrences(records, output), 1):
        output.count_lost_keys(document.metadata, stored=["comment"])
        text = output.remove_line_breaks(document.text)
        marks = [(m.start, 1, f"<e{n}>") for n, m in enumerate(document.mentions, 1)]
        marks += [(m.end, 0, f"</e{n}>") for n, m in enumerate(document.mentions, 1)]
        for offset, _, mark in sorted(marks, reverse=True):
            text = text[:offset] + mark + text[offset:]
        comment = [f"{_COMMENT_PREFIX}:", *str(document.metadata.get("comment", "")).split()]
        yield f'{number}\t"{text}"\n{occurrence.relation}\n{" ".join(comment)}\n'


def _rewrite(source: Source, edits: Edits, output: Output) -> None:
    """A sentence's relation is on the next line that is neither blank nor a comment."""
    lines = source.read_lines()
    pairs = pairwise(n for n, x in lines if not (x.isspace() or x.startswith(_COMMENT_PREFIX)))
    output.rewrite_lines(source, {after: edits[n][0].label for n, after in pairs if n in edits})


FORMAT = RecordFormat(_detect, _read, _write, _rewrite)
