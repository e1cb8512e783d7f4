"""A table with a sentence, a head, a tail and a relation in each row: CSV, TSV, xlsx or Parquet."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from relabel_plugin.data.corpus_formats import parquet
from relabel_plugin.data.corpus_formats.base import FileFormat, Losses, count_lost_keys
from relabel_plugin.data.corpus_formats.document import RECORD_KEYS
from relabel_plugin.data.corpus_formats.relations import (
    count_moved_spans,
    iter_occurrences,
    make_document,
)
from relabel_plugin.data.corpus_formats.source import Source
from relabel_plugin.data.files import encode_csv, open_output, write_atomically
from relabel_plugin.data.formats import ParsedLine, Record, omit_keys
from relabel_plugin.data.table import Table, open_table
from relabel_plugin.errors import InputError

_ENTITY_COLUMNS = {"h": "head", "t": "tail"}
_ENTITY_KEYS = ("id", "type")
_KNOWN_COLUMNS = RECORD_KEYS | {"sentence", "label", *_ENTITY_COLUMNS.values()}
_KNOWN_COLUMNS |= {f"{name}_{key}" for name in _ENTITY_COLUMNS.values() for key in _ENTITY_KEYS}
_ESCAPED_FORMULA = re.compile(r"^'(?=\s*[=+\-@])")  # as `encode_csv` writes it


def _detect(source: Source) -> bool:
    if source.container == "parquet":
        headers = [source.sample_keys]
    else:
        lines = [] if source.has_objects() else source.sample_lines[:20]
        headers = [{cell.strip('"\n ') for cell in re.split("[\t,;]", line)} for line in lines]
    has_header = any({"head", "tail"} <= set(map(str.lower, header)) for header in headers)
    return has_header or source.container == "xlsx"


@contextmanager
def _open_table(source: Source) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(source.path)
        if source.container == "text" and not path.is_file():  # detection has read from the pipe
            path = Path(directory, "stdin")
            path.write_bytes("".join(line for _, line in source.read_lines()).encode())
        table = open_table(path, {"head", "tail"}.issubset, "the columns head and tail")
        if not {"sentence", "text"} & set(table.header):
            raise InputError(
                f"{source.path}: the table has no `sentence` column; "
                "to label text with a table of facts, use `relabel align`"
            )
        yield table


def _unescape_cells(row: dict[str, str]) -> dict[str, str]:
    return {column: _ESCAPED_FORMULA.sub("", cell) for column, cell in row.items()}


def _make_record(row: dict[str, str]) -> Record:
    """An empty cell makes the row unusable, not the file."""
    record: Record = omit_keys(row, _KNOWN_COLUMNS)
    record["text"] = row.get("sentence", row.get("text", ""))
    for key, column in _ENTITY_COLUMNS.items():
        record[key] = {k: row[f"{column}_{k}"] for k in _ENTITY_KEYS if f"{column}_{k}" in row}
        record[key]["name"] = row.get(column, "")
    record["relation"] = row.get("relation", row.get("label"))
    return record | ({"verified": True} if row.get("verified", "").lower() == "true" else {})


def _read(source: Source) -> Iterator[ParsedLine]:
    with _open_table(source) as table:
        for line_number, row in table.iter_rows(list(_ENTITY_COLUMNS.values())):
            yield line_number, _make_record(_unescape_cells(row))


def _write(records: Iterable[Record], output: Path, losses: Losses) -> None:
    rows = []
    for record, occurrence in iter_occurrences(records, losses, _ENTITY_KEYS, has_marks=True):
        document = make_document(record, occurrence)
        row = {"sentence": document.text}
        for (key, column), mention in zip(_ENTITY_COLUMNS.items(), document.mentions, strict=True):
            row[column] = document.get_name(mention)
            row |= {f"{column}_{k}": str(record[key][k]) for k in _ENTITY_KEYS if k in record[key]}
        row["relation"] = str(occurrence.relation)
        count_moved_spans(losses, occurrence, _make_record(row))
        metadata = omit_keys(record, _KNOWN_COLUMNS) | (
            {"verified": True} if occurrence.verified else {}
        )
        cells = {k: str(v) for k, v in metadata.items() if isinstance(v, str | int | float)}
        count_lost_keys(losses, metadata, cells)
        rows.append(row | cells)
    _write_rows(rows, output, "csv")


def _rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
    """The rows keep their cells. Title rows, formatting and other sheets are not copied."""
    with _open_table(source) as table:
        column = "relation" if "relation" in table.header else "label"
        labelled_rows = filter(None, (table.label_cells(*numbered) for numbered in table.rows))
        rows = list(map(_unescape_cells, labelled_rows))
    for row, record in zip(rows, records, strict=True):
        row |= {column: record["relation"]} if record["relation"] else {}
        row |= {key: "true" for key in ("verified", "inferred") if record.get(key) is True}
        if "inferred" not in record:
            row.pop("inferred", None)
    _write_rows(rows, output, source.container, table.header)


def _write_rows(
    rows: list[dict[str, str]], output: Path, default_container: str, columns: Iterable[str] = ()
) -> None:
    header = list(dict.fromkeys(chain(columns, *rows)))
    table = [header, *([row.get(column, "") for column in header] for row in rows)]
    suffixes = {suffix[1:] for suffix in output.suffixes} & {"csv", "tsv", "xlsx", "parquet"}
    container = min(suffixes, default=default_container)
    if container == "parquet":
        parquet.write_rows(output, [dict.fromkeys(header, "") | row for row in rows])
    elif container == "xlsx":
        _write_workbook(table, output)
    else:
        with open_output(output) as stream:
            if container == "tsv":  # in which a line break always ends the row
                table = [[" ".join(cell.split()) for cell in row] for row in table]
            stream.write(encode_csv(table, "\t" if container == "tsv" else ","))


def _write_workbook(table: list[list[str]], output: Path) -> None:
    try:
        import openpyxl
    except ImportError:
        raise InputError(f"{output}: xlsx needs `pip install 'relabel_plugin[formats]'`") from None
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def make_cell(text: str) -> Any:
        legal_text = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub(" ", text)
        cell = openpyxl.cell.WriteOnlyCell(sheet, legal_text)
        cell.data_type = "s"  # never a formula
        return cell

    for row in table:
        sheet.append([make_cell(text) if text else None for text in row])
    with write_atomically(output) as stream:
        workbook.save(stream)


FORMAT = FileFormat(_detect, _read, _write, _rewrite)
