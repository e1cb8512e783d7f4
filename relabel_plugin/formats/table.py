"""A table with a sentence, a head, a tail and a relation in each row: CSV, TSV, xlsx or Parquet."""

import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, pairwise
from pathlib import Path

from relabel_plugin.errors import InputError
from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.class_labels import ClassLabels
from relabel_plugin.formats.edits import MARKS, Edit, Edits
from relabel_plugin.formats.mention_documents import RECORD_KEYS
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.relation_documents import count_moved_spans, iter_occurrences
from relabel_plugin.formats.source import Source
from relabel_plugin.io import parquet, workbook
from relabel_plugin.io.files import encode_csv, open_input, open_output
from relabel_plugin.io.records import Parsed, Record, omit_keys
from relabel_plugin.io.table import Table, normalize_column_name, open_tables, unescape_cell
from relabel_plugin.text import format_1

_ENTITY_COLUMNS = {"h": "head", "t": "tail"}
_ENTITY_KEYS = ("id", "type")
_KNOWN_COLUMNS = RECORD_KEYS | {"sentence", "label", *_ENTITY_COLUMNS.values()}
_KNOWN_COLUMNS |= {f"{name}_{key}" for name in _ENTITY_COLUMNS.values() for key in _ENTITY_KEYS}


def _detect(source: Source) -> bool:
    if source.container == "parquet":
        headers = [source.sample_keys]
    else:
        lines = [] if source.has_objects() else source.sample_lines[:20]
        headers = [set(re.split("[\t,;]", line)) for line in lines]
    has_header = any({"head", "tail"} <= set(map(normalize_column_name, h)) for h in headers)
    return has_header or source.container == "xlsx"


@contextmanager
def _open_table(source: Source) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(source.path)
        if source.container == "text" and not path.is_file():  # detection has read from the pipe
            path = Path(directory, "stdin")
            path.write_bytes("".join(line for _, line in source.read_lines()).encode())
        table = open_tables(path, {"head", "tail"}.issubset, "the columns head and tail")[0]
        source.unread["other sheets"] = len(table.sheet_titles[1:])
        if not {"sentence", "text"} & set(table.header):
            raise InputError(
                f"{source.path}: the table has no `sentence` column; "
                "to label text with a table of facts, use `relabel align`"
            )
        yield table


def _get_label_column(table: Table) -> str:
    return "relation" if "relation" in table.header else "label"


def _load_class_labels(source: Source, table: Table) -> dict[str, ClassLabels]:
    """By normalized column name."""
    columns = () if format_1.is_enabled() else (_get_label_column(table), "head_type", "tail_type")
    names = zip(table.header, table.given_header, strict=True)
    return {column: ClassLabels(source, given) for column, given in names if column in columns}


def _make_record(row: dict[str, str]) -> Record:
    """An empty cell makes the row unusable, not the file."""
    record: Record = omit_keys(row, _KNOWN_COLUMNS)
    record["text"] = row.get("sentence", row.get("text", ""))
    for key, column in _ENTITY_COLUMNS.items():
        record[key] = {k: row[f"{column}_{k}"] for k in _ENTITY_KEYS if f"{column}_{k}" in row}
        record[key]["name"] = row.get(column, "")
    record["relation"] = row.get("relation", row.get("label"))
    return record | ({"verified": True} if row.get("verified", "").lower() == "true" else {})


def _read(source: Source) -> Parsed[Record]:
    with _open_table(source) as table:
        labels = _load_class_labels(source, table)
        columns = [column for column in table.header if column in _KNOWN_COLUMNS]
        names = list(filter(None, table.header))
        source.unread["columns that repeat a header"] += len(names) - len(set(names))
        if duplicates := [column for column in columns if columns.count(column) > 1]:
            raise InputError(f"{source.path}: duplicate column {duplicates[0]}")
        for line_number, row in table.iter_rows(list(_ENTITY_COLUMNS.values())):
            row |= {column: labels[column].decode(row[column]) for column in labels.keys() & row}
            yield line_number, _make_record(row)


def _write(records: Iterable[Record], output: Output) -> None:
    rows = []
    for occurrence, document in iter_occurrences(records, output, (*_ENTITY_KEYS, "verified")):
        row = {"sentence": document.text}
        arguments = _ENTITY_COLUMNS.values(), document.mentions, occurrence.entities
        for column, mention, entity in zip(*arguments, strict=True):
            values = {f"{column}_{key}": getattr(entity, key) for key in _ENTITY_KEYS}
            row[column] = document.get_name(mention)
            row |= {name: str(value) for name, value in values.items() if value is not None}
        row["relation"] = str(occurrence.relation)
        count_moved_spans(occurrence, _make_record(row), output)
        metadata = omit_keys(document.metadata, _KNOWN_COLUMNS)
        metadata |= {"verified": True} if occurrence.verified else {}
        cells = {k: str(v) for k, v in metadata.items() if isinstance(v, str | int | float)}
        output.count_lost_keys(metadata, stored=cells)
        rows.append(row | cells)
    header = list(dict.fromkeys(chain(*rows)))
    cell_rows = [[row.get(column, "") for column in header] for row in rows]
    _write_rows([header, *cell_rows], output.path, "csv")


def _rewrite(source: Source, edits: Edits, output: Output) -> None:
    """If `output` is named as another kind of table, it gets only the header and the rows."""
    with _open_table(source) as table:
        rows = dict(table.rows)
    container = {"": source.container, "\t": "tsv"}.get(table.delimiter, "csv")
    is_copy = _select_container(output.path, container) == container
    changes = _compute_changes(source, table, rows, edits, output, is_copy)
    if not is_copy:
        header_number = min(rows) - 1
        size = len(table.header) + len(changes.get(header_number, ()))
        cell_rows = []
        for number, cells in ({header_number: [*table.given_header]} | rows).items():
            new = dict(enumerate(map(unescape_cell, cells))) | changes.get(number, {})
            cell_rows.append([new.get(index, "") for index in range(size)])
        _write_rows(cell_rows, output.path, container)
    elif table.sheet:
        workbook.replace_cells(source.path, table.sheet.member, changes, output.path)
    elif container == "parquet":
        parquet.replace_cells(source.path, changes, output.path)
    else:
        _replace_text_cells(table, [min(rows) - 1, *rows], changes, output.path)


def _compute_changes(
    source: Source,
    table: Table,
    rows: dict[int, list[str]],
    edits: Edits,
    output: Output,
    keeps_integers: bool,
) -> dict[int, dict[int, str]]:
    """By line number and column index. A mark that has no column gets one, after the others."""
    column, labels = _get_label_column(table), _load_class_labels(source, table)
    header, changes = list(table.header), defaultdict[int, dict[int, str]](dict)
    examples = {
        n: row for n, cells in rows.items() if (row := table.map_cells_to_columns(n, cells))
    }
    for number, row in examples.items():
        [edit] = edits.get(number, [Edit(None, is_change=False)])
        label = str(edit.label) if edit.is_change else None
        if column in labels and keeps_integers and label:
            [label] = labels[column].encode([label], [row[column]], output)
        elif column in labels and column in row and not (keeps_integers or label):
            label = labels[column].decode(" ".join(unescape_cell(row[column]).split()))
        if label:
            changes[number][header.index(column)] = label
        old_marks = {key: True for key in MARKS if row.get(key, "").strip().lower() == "true"}
        edit.write_mark(marks := dict(old_marks))
        for key in (key for key in MARKS if marks.get(key) != old_marks.get(key)):
            header += [key] if key not in header else []
            changes[number][header.index(key)] = str(key in marks).lower()
    if new_columns := dict(list(enumerate(header))[len(table.header) :]):
        for number in rows.keys() - examples.keys():  # blank, or a repeated header
            changes[number] |= new_columns if "".join(rows[number]).strip() else {}
        changes[min(rows) - 1] = new_columns
        for number in examples if table.delimiter else ():  # all rows have one length
            changes[number] = dict.fromkeys(new_columns, "") | changes[number]
    return changes


def _replace_text_cells(
    table: Table, line_numbers: list[int], changes: workbook.CellChanges, output: Path
) -> None:
    """`line_numbers` are those on which the rows start."""
    delimiter = table.delimiter
    quoted = "" if delimiter == "\t" else r'(?:\ufeff? *"(?:[^"]|"")*+")?'
    cell_pattern = re.compile(rf"{delimiter}({quoted}[^{delimiter}]*)")
    with open_input(table.path, verbatim=True) as lines, open_output(output) as stream:
        for start, end in pairwise([1, *line_numbers, sys.maxsize]):
            row = "".join(islice(lines, end - start))
            if row and changes.get(start):
                content = row.rstrip("\r\n")
                cells = cell_pattern.findall(delimiter + content)
                for index, text in changes[start].items():
                    cells += [""] * (index + 1 - len(cells))
                    encoded = encode_csv([[" ".join(text.split())]], delimiter) if text else b""
                    cells[index] = encoded.decode("utf-8-sig").rstrip("\r\n")
                row = delimiter.join(cells) + row[len(content) :]
            stream.write(row.encode())


def _select_container(output: Path, default: str) -> str:
    suffixes = {suffix[1:].lower() for suffix in output.suffixes}
    return min(suffixes & {"csv", "tsv", "xlsx", "parquet"}, default=default)


def _write_rows(rows: list[list[str]], output: Path, default_container: str) -> None:
    """The first row is the header."""
    container = _select_container(output, default_container)
    if container == "parquet":
        if len(set(rows[0])) < len(rows[0]):
            raise InputError(f"{output}: Parquet needs a different header for each column")
        parquet.write_rows(output, [dict(zip(rows[0], row, strict=True)) for row in rows[1:]])
    elif container == "xlsx":
        workbook.write_workbook(rows, output)
    else:
        with open_output(output) as stream:
            if container == "tsv":  # in which a line break always ends the row
                rows = [[" ".join(cell.split()) for cell in row] for row in rows]
            stream.write(encode_csv(rows, "\t" if container == "tsv" else ","))


FORMAT = RecordFormat(_detect, _read, _write, _rewrite, stores_marks=True)
