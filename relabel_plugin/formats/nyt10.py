"""The papers' NYT10 files: head id, tail id, head, tail, relation and sentence, between tabs."""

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
from relabel_plugin.formats.relations import count_moved_spans, iter_occurrences
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, make_line_parser, quote_tsv_cell, split_tsv_line
from relabel_plugin.text.name_search import find_name_spans, select_last_pair

END_MARKER = "###END###"
_RELATION_COLUMN = 4


def _parse_line(line: str) -> list[Record]:
    cells = split_tsv_line(line)
    if len(cells) < 6:
        raise MalformedRecordError(f"expected 6 tab-separated columns, found {len(cells)}")
    head_id, tail_id, head, tail, relation = map(str.strip, cells[:5])
    tokens = " ".join(cells[5:]).partition(END_MARKER)[0].split()
    h: Record = {"id": head_id, "name": head}
    t: Record = {"id": tail_id, "name": tail}
    heads, tails = (find_name_spans(tokens, name, prefer_exact_case=False) for name in (head, tail))
    if heads and tails:
        h["pos"], t["pos"] = map(list, select_last_pair(heads, tails))
    return [{"token": tokens, "h": h, "t": t, "relation": relation}]


def _write(records: Iterable[Record], output: Path, losses: Losses) -> None:
    def iter_lines() -> Iterator[str]:
        for record, occurrence in iter_occurrences(records, losses, ["id"]):
            count_lost_keys(losses, record, RECORD_KEYS)
            tokens, spans = (
                rewriting.join_words(occurrence.tokens, losses).split(),
                occurrence.spans,
            )
            names = [" ".join(tokens[start:end]) for start, end in (spans[:2], spans[2:])]
            cells = *occurrence.pair, *names, occurrence.relation, " ".join([*tokens, END_MARKER])
            line = "\t".join(quote_tsv_cell(" ".join(str(cell).split())) for cell in cells)
            count_moved_spans(losses, occurrence, _parse_line(line)[0])
            yield line

    rewriting.write_lines(output, iter_lines())


def _rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
    def correct_cell(cell: str) -> str | None:
        count_lost_marks(losses, [record := next(records)])
        return None if record["relation"] == cell.strip() else record["relation"]

    rewriting.rewrite_column(source, output, _RELATION_COLUMN, correct_cell)


FORMAT = FileFormat(
    lambda source: (
        not source.has_objects() and any(x.count("\t") >= 5 for x in source.sample_lines)
    ),
    lambda source: make_line_parser(_parse_line)(source.read_lines()),
    _write,
    _rewrite,
)
