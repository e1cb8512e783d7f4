"""The papers' NYT10 files: head id, tail id, head, tail, relation and sentence, between tabs."""

from collections.abc import Iterable, Iterator

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.edits import Edits
from relabel_plugin.formats.output import Output, make_line_writer
from relabel_plugin.formats.relation_documents import count_moved_spans, iter_occurrences
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, quote_tsv_cell, split_tsv_line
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


@make_line_writer
def _write(records: Iterable[Record], output: Output) -> Iterator[str]:
    for occurrence, document in iter_occurrences(records, output, ["id"]):
        output.count_lost_keys(document.metadata)
        tokens, spans = output.join_words(occurrence.tokens).split(), occurrence.spans
        names = [" ".join(tokens[start:end]) for start, end in (spans[:2], spans[2:])]
        cells = *occurrence.pair, *names, occurrence.relation, " ".join([*tokens, END_MARKER])
        line = "\t".join(quote_tsv_cell(" ".join(str(cell).split())) for cell in cells)
        count_moved_spans(occurrence, _parse_line(line)[0], output)
        yield line


def _rewrite(source: Source, edits: Edits, output: Output) -> None:
    output.rewrite_column(source, _RELATION_COLUMN, {n: str(e.label) for n, [e] in edits.items()})


def _detect(source: Source) -> bool:
    return not source.has_objects() and any(line.count("\t") >= 5 for line in source.sample_lines)


FORMAT = RecordFormat(_detect, lambda source: source.parse_lines(_parse_line), _write, _rewrite)
