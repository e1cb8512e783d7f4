"""Excel workbooks (xlsx): reading the sheets as they look, and replacing single cells."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, write_atomically

CellChanges = Mapping[int, Mapping[int, str]]  # by row number from 1, then column index from 0

_CORRUPT_WORKBOOK_ERRORS = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError)
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["'](\w+:\w+)""")
_ROW = re.compile(r'(<row\s[^>]*?\br="(\d+)"[^>]*(?<!/)>)(.*?)(?=</row>)', re.DOTALL)
_CELL = re.compile(r'<c\s[^>]*?\br="([A-Z]+)\d+"[^>]*?(?:/>|>.*?</c>)', re.DOTALL)


class Sheet(NamedTuple):
    title: str
    is_visible: bool
    member: str  # its XML file in the archive
    rows: Iterator[tuple[int, list[Any]]]


def read_sheets(path: PathLike) -> list[Sheet]:
    """A cell that is merged over several rows has its value in each."""

    def read_rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
        with _use_openpyxl(path) as openpyxl:
            merged_cells = defaultdict(list)  # by first row: the column index and the last row
            for column, first, _, last in _list_merged_ranges(path, sheet._worksheet_path):
                merged_cells[first].append((column - 1, last))
            open_cells: dict[int, tuple[Any, int]] = {}  # by column index: the value and last row
            unescape = openpyxl.utils.escape.unescape
            sheet.reset_dimensions()  # some writers store a wrong size
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                values = [unescape(value) if isinstance(value, str) else value for value in row]
                for column, last in merged_cells.get(number, ()):
                    open_cells[column] = values[column] if column < len(values) else None, last
                for column, (value, last) in open_cells.items():
                    if number <= last:
                        values += [None] * (column + 1 - len(values))
                        values[column] = value
                yield number, values

    with _use_openpyxl(path) as openpyxl:
        content = io.BytesIO(Path(path).read_bytes())  # given a path, openpyxl checks its suffix
        sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
    return [
        Sheet(sheet.title, sheet.sheet_state == "visible", sheet._worksheet_path, read_rows(sheet))
        for sheet in sheets
    ]


def write_workbook(rows: Iterable[Iterable[Any]], output: Path) -> None:
    with _use_openpyxl(output) as openpyxl:
        workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def make_cell(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        legal_text = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub(" ", text)
        cell = openpyxl.cell.WriteOnlyCell(sheet, legal_text)
        cell.data_type = "s"  # never a formula
        return cell

    for row in rows:
        sheet.append([make_cell(text) if text != "" else None for text in row])
    with write_atomically(output) as stream:
        workbook.save(stream)


def replace_cells(path: PathLike, member: str, changes: CellChanges, output: Path) -> None:
    """Edits one sheet's XML, because openpyxl would drop charts and the values of formulas."""
    from openpyxl.utils import column_index_from_string, get_column_letter

    advice = "write the output as .csv"
    pending = {number: cells for number, cells in changes.items() if cells}
    for column, first, _, last in _list_merged_ranges(path, member):
        if first < last and any(column - 1 in pending.get(n, ()) for n in range(first, last + 1)):
            reference = f"{get_column_letter(column)}{first}"
            raise InputError(f"{path}: cannot correct the merged cell {reference}; {advice}")

    def replace_row(row: re.Match[str]) -> str:
        if int(row[2]) not in pending or _CELL.sub("", row[3]).strip():
            return row[0]
        cells = {column_index_from_string(m[1]) - 1: m[0] for m in _CELL.finditer(row[3])}
        for column, text in pending.pop(int(row[2])).items():
            reference, old = f"{get_column_letter(column + 1)}{row[2]}", cells.get(column, "")
            if "<f" in old:
                raise InputError(f"{path}: cannot correct the formula in {reference}; {advice}")
            style = "".join(re.findall(r'\ss="\d+"', old.partition(">")[0]))
            value = f"<is><t>{escape(' '.join(text.split()))}</t></is>"
            cells[column] = f'<c r="{reference}"{style} t="inlineStr">{value}</c>'
        return row[1] + "".join(cells[column] for column in sorted(cells))

    with zipfile.ZipFile(path) as archive:
        content = archive.read(member).decode()
        if pending:  # the optional size of the sheet may change
            content = _ROW.sub(replace_row, re.sub(r"<dimension [^>]*/>", "", content, count=1))
        if pending:
            raise InputError(f"{path}: cannot locate the cells of row {min(pending)}; {advice}")
        with write_atomically(output) as stream, zipfile.ZipFile(stream, "w") as copy:
            for info in archive.infolist():
                copy.writestr(info, content if info.filename == member else archive.read(info))


def _list_merged_ranges(path: PathLike, member: str) -> list[tuple[int, int, int, int]]:
    """The first column and row, and the last ones, from 1. openpyxl's streaming omits them."""
    from openpyxl.utils import range_boundaries

    with zipfile.ZipFile(path) as archive:
        references = _MERGED_RANGE.findall(archive.read(member))
    return [range_boundaries(reference.decode()) for reference in references]


@contextmanager
def _use_openpyxl(path: PathLike) -> Iterator[Any]:
    try:
        import openpyxl.utils.escape
    except ImportError:
        raise InputError(f"{path}: xlsx needs `pip install 'relabel_plugin[formats]'`") from None
    try:
        yield openpyxl
    except _CORRUPT_WORKBOOK_ERRORS as error:
        raise InputError(f"{path}: not valid as xlsx ({error})") from None
