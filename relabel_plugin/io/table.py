"""Tables with a header: CSV, TSV, xlsx and Parquet."""

import csv
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from relabel_plugin.errors import InputError
from relabel_plugin.io import parquet, workbook
from relabel_plugin.io.files import MAX_LINE_LENGTH, PathLike, detect_binary_format, open_input
from relabel_plugin.io.records import split_tsv_line

logger = logging.getLogger(__name__)

MAX_HEADER_LINE_NUMBER = 20

_ESCAPED_FORMULA = re.compile(r"^'(?=\s*[=+\-@])")  # as `encode_csv` writes it
# The last form is a literal whose quotes a spreadsheet has removed.
_RDF_TERM = re.compile(r'<(.*)>|"(.*)"(?:@[\w-]+|\^\^<.*>)?|(.*)(?:@[a-z]{2,3}(?:-\w+)*|\^\^<.*>)')

NumberedRows = Iterator[tuple[int, list[str]]]
HeaderPredicate = Callable[[list[str]], bool]


class MissingHeaderError(InputError):
    """No row at the start of a table has the required columns."""


class Table(NamedTuple):
    path: PathLike
    header: list[str]  # normalized
    rows: NumberedRows  # with the cells exactly as given
    delimiter: str = ""
    given_header: Sequence[str] = ()
    sheet: workbook.Sheet | None = None
    sheet_titles: Sequence[str] = ()  # of all the workbook's sheets that are not empty

    def map_cells_to_columns(self, line_number: int, cells: list[str]) -> dict[str, str]:
        """The non-empty cells by column. A repeated header has none."""
        if any(map(str.strip, cells[len(self.header) :])):
            advice = {"": "", "\t": "; a cell cannot contain a tab"}.get(
                self.delimiter, f"; quote any cell that contains {self.delimiter!r}"
            )
            raise InputError(
                f"{self.path}:{line_number}: the row has {len(cells)} cells and the header "
                f"{len(self.header)}{advice}"
            )
        header = self.header
        may_be_header = cells and normalize_column_name(cells[0]) == header[0]
        if may_be_header and list(map(normalize_column_name, cells[: len(header)])) == header:
            return {}
        return {column: cell for column, cell in zip(header, cells, strict=False) if cell.strip()}

    def iter_rows(self, name_columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
        """The non-empty rows, with whitespace normalized. `name_columns` hold short values."""
        if duplicates := [name for name in name_columns if self.header.count(name) > 1]:
            raise InputError(f"{self.path}: duplicate column {duplicates[0]}")
        for line_number, cells in self.rows:
            row = self.map_cells_to_columns(line_number, cells)
            for column, cell in row.items():
                if "\n" in cell and self._contains_rows(cell, column, column in name_columns):
                    raise InputError(
                        f"{self.path}:{line_number}: unbalanced quote: "
                        f"the {column} cell includes the following rows"
                    )
            if row:
                yield line_number, {k: " ".join(unescape_cell(c).split()) for k, c in row.items()}

    def _contains_rows(self, cell: str, column: str, is_name: bool) -> bool:
        """Whether a cell with line breaks is the result of a stray quote in each of two rows."""
        if self.delimiter in ("", "\t"):
            return False
        counts = [line.count(self.delimiter) for line in cell.split("\n")]
        following_count = len(self.header) - 1 - self.header.index(column)
        if is_name and any(counts) and (len(counts) > 2 or counts[0] >= following_count):
            return True
        return set(counts[1:-1]) == {len(self.header) - 1}


def read_table(path: PathLike, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its non-empty cells. The header must include `columns`."""
    table = open_table(path, set(columns).issubset, f"the columns {', '.join(columns)}")
    return table.iter_rows(columns)


def open_table(path: PathLike, is_header: HeaderPredicate, description: str) -> Table:
    """The first of `open_tables`."""
    tables = open_tables(path, is_header, description)[:1]
    log_unread_sheets(tables)
    return tables[0]


def open_tables(path: PathLike, is_header: HeaderPredicate, description: str) -> list[Table]:
    """One for each visible sheet with a row that satisfies `is_header`.

    description: of the header, for the error.
    """
    first_row: list[str] = []
    tables: list[Table] = []
    titles: list[str] = []
    for sheet in workbook.read_sheets(path) if detect_binary_format(path) == "xlsx" else [None]:
        for delimiter, cells, rows in _iter_header_candidates(path, sheet):
            if sheet and any(cells) and sheet.title not in titles:
                titles.append(sheet.title)
            if sheet and not sheet.is_visible:
                continue
            if is_header(header := list(map(normalize_column_name, cells))):
                tables.append(Table(path, header, rows, delimiter, cells, sheet, titles))
                break
            first_row = max(first_row, [cell.strip() for cell in cells if cell.strip()], key=len)
    if not tables:
        found = f"; its columns are {', '.join(first_row)[:200]}" if len(first_row) > 1 else ""
        raise MissingHeaderError(f"{path}: found no header with {description}{found}")
    return tables


def log_unread_sheets(tables: list[Table]) -> None:
    """`tables` are those that are read from one file."""
    read = [table.sheet.title for table in tables if table.sheet]
    if unread := [title for title in tables[0].sheet_titles if title not in read]:
        logger.warning(f"{tables[0].path}: did not read the sheets {', '.join(unread)}")


def unescape_cell(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking `cell` for a formula."""
    return _ESCAPED_FORMULA.sub("", cell) if cell.startswith("'") else cell


def normalize_column_name(cell: str) -> str:
    return "_".join(cell.strip('\ufeff "?\r\n').lower().replace("-", " ").split())


def format_cell(value: Any) -> str:
    """A typed cell as text. The items of a list are separated by `|`."""
    if isinstance(value, list):
        return "|".join(map(format_cell, value))
    if isinstance(value, datetime):  # a workbook has no type for a date alone
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return "" if value is None or value != value else str(value)


def _iter_header_candidates(
    path: PathLike, sheet: workbook.Sheet | None
) -> Iterator[tuple[str, list[str], NumberedRows]]:
    """A delimiter, a row's cells, and the rows after it."""
    if sheet:
        rows: NumberedRows = ((n, list(map(format_cell, values))) for n, values in sheet.rows)
        for _, cells in islice(rows, MAX_HEADER_LINE_NUMBER):
            yield "", cells, rows
    elif detect_binary_format(path) == "parquet":
        names = parquet.read_schema(path).names
        values = ([format_cell(row.get(name)) for name in names] for row in parquet.read_rows(path))
        yield "", names, enumerate(values, 1)
    else:
        lines = _read_verbatim_lines(path)
        for number, line in enumerate(islice(lines, MAX_HEADER_LINE_NUMBER), 1):
            for delimiter in sorted(",\t;", key=line.count, reverse=True):
                text = [line.lstrip("\ufeff")]
                reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
                cells = _read_csv_row(reader) or []
                is_sparql = delimiter == "\t" and all(cell.startswith("?") for cell in cells)
                rows = _parse_rows(path, lines, delimiter, number + 1, is_sparql)
                yield delimiter, cells, rows


def _read_verbatim_lines(path: PathLike) -> Iterator[str]:
    with open_input(path, verbatim=True) as stream:
        yield from stream


def _read_csv_row(reader: Iterator[list[str]]) -> list[str] | None:
    """The field size limit is process-wide, so it is raised only while a row is parsed."""
    previous_limit = csv.field_size_limit(MAX_LINE_LENGTH)
    try:
        return next(reader, None)
    finally:
        csv.field_size_limit(previous_limit)


def _parse_rows(
    path: PathLike, lines: Iterator[str], delimiter: str, first_line_number: int, is_sparql: bool
) -> NumberedRows:
    if delimiter == "\t":
        for line_number, line in enumerate(lines, first_line_number):
            line = line.rstrip("\r\n")
            cells = map(_decode_rdf_term, line.split("\t")) if is_sparql else split_tsv_line(line)
            yield line_number, list(cells)
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = first_line_number
    try:
        while (row := _read_csv_row(reader)) is not None:
            yield line_number, row
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}:{line_number}: unbalanced quote ({error})") from None


def _decode_rdf_term(cell: str) -> str:
    """SPARQL's TSV results have IRIs and literals in Turtle syntax."""
    if not (match := _RDF_TERM.fullmatch(cell)):
        return cell

    def decode_escape(escape: re.Match[str]) -> str:
        return escape[0].encode().decode("unicode_escape")

    pattern = r"""\\(?:[tnr"'\\]|u[\da-fA-F]{4}|U000[\da-fA-F]{5})"""
    return re.sub(pattern, decode_escape, match[1] or match[2] or match[3] or "")
