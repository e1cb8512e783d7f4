"""The papers' typing files: start, end, sentence and types, with tabs between.

The types are in column 4 of `shimaoka`. In `windowed` they are in column 5, after an excerpt.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.edits import Edits
from relabel_plugin.formats.mention_documents import iter_tokenized
from relabel_plugin.formats.output import Output, make_line_writer
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, quote_tsv_cell, split_tsv_line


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


def _parse_line(types_column: int, line: str) -> list[Record]:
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
    return [{"tokens": tokens, "mentions": [mention]}]


@make_line_writer
def _write(records: Iterable[Record], output: Output) -> Iterator[str]:
    for tokens, mentions, metadata in iter_tokenized(records, output):
        output.count_lost_keys(metadata)
        output.warnings["sentences without a mention"] += not mentions
        sentence = output.join_words(tokens)
        for mention in mentions:
            cells = sentence, output.join_words(mention.labels)
            yield "\t".join([str(mention.start), str(mention.end), *map(quote_tsv_cell, cells)])


def _make_format(types_column: int, is_writable: bool) -> RecordFormat:
    def rewrite(source: Source, edits: Edits, output: Output) -> None:
        cells = {number: output.join_words(edit.list_labels()) for number, [edit] in edits.items()}
        output.rewrite_column(source, types_column, cells)

    return RecordFormat(
        lambda source: _detect_types_column(source) == types_column,
        lambda source: source.parse_lines(partial(_parse_line, types_column)),
        _write if is_writable else None,
        rewrite,
    )


SHIMAOKA_FORMAT = _make_format(3, is_writable=True)
WINDOWED_FORMAT = _make_format(4, is_writable=False)
