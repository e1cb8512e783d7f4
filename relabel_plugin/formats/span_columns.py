"""The papers' typing files: start, end, sentence and types, with tabs between.

The types are in column 4 of `shimaoka`. In `windowed` they are in column 5, after an excerpt.
"""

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
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.formats.mentions import iter_tokenized
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import (
    ParsedLine,
    Record,
    make_line_parser,
    quote_tsv_cell,
    split_tsv_line,
)


def _detect_types_column(source: Source) -> int | None:
    all_rows = [split_tsv_line(line.rstrip()) for line in source.sample_lines]
    rows = [r for r in all_rows if len(r) >= 4 and all(c.strip("- ").isdecimal() for c in r[:2])]
    if not rows or 2 * len(rows) < len(all_rows):
        return None
    excerpt_count = sum(
        len(row) > 4 and len(excerpt := row[3].split()) > 2 and excerpt[1] in row[2].split()
        for row in rows
    )
    if 0.2 < excerpt_count / len(rows) < 0.8:
        raise MalformedRecordError(
            "cannot detect whether the types are in column 4 or 5; "
            "set layout=shimaoka (4) or layout=windowed (5)"
        )
    return 4 if 2 * excerpt_count > len(rows) else 3


def _parse_line(line: str, types_column: int) -> Record:
    cells = split_tsv_line(line)
    if len(cells) <= types_column:
        raise MalformedRecordError(
            f"expected {types_column + 1} tab-separated columns, found {len(cells)}"
        )
    try:
        start, end = int(cells[0]), int(cells[1])
    except ValueError:
        raise MalformedRecordError(f"the span {cells[:2]} is not two integers") from None
    tokens = [token for token in cells[2].split(" ") if token]  # U+00A0 is not a delimiter
    mention = {"start": start, "end": end, "labels": cells[types_column].split()}
    return {"tokens": tokens, "mentions": [mention]}


def _write(records: Iterable[Record], output: Path, losses: Losses) -> None:
    def iter_lines() -> Iterator[str]:
        for tokens, mentions, metadata in iter_tokenized(records, losses):
            count_lost_keys(losses, metadata)
            losses["sentences without a mention"] += not mentions
            sentence = rewriting.join_words(tokens, losses)
            for mention in mentions:
                cells = sentence, rewriting.join_words(mention.labels, losses)
                yield "\t".join([str(mention.start), str(mention.end), *map(quote_tsv_cell, cells)])

    rewriting.write_lines(output, iter_lines())


def _make_format(types_column: int, is_writable: bool) -> FileFormat:
    def read(source: Source) -> Iterator[ParsedLine]:
        parse_lines = make_line_parser(lambda line: [_parse_line(line, types_column)])
        return parse_lines(source.read_lines())

    def rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
        def correct_cell(cell: str) -> str | None:
            [mention] = next(records)["mentions"]
            count_lost_marks(losses, [mention])
            old, new = map(set, map(select_terminal_labels, (cell.split(), mention["labels"])))
            return None if old == new else rewriting.join_words(mention["labels"], losses)

        rewriting.rewrite_column(source, output, types_column, correct_cell)

    def detect(source: Source) -> bool:
        return _detect_types_column(source) == types_column

    return FileFormat(detect, read, _write if is_writable else None, rewrite)


SHIMAOKA_FORMAT = _make_format(3, is_writable=True)
WINDOWED_FORMAT = _make_format(4, is_writable=False)
