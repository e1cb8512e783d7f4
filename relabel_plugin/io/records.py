"""Parsing the lines of a file into records. The `formats` package has the formats themselves."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

import msgspec

from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.io.files import PathLike, read_lines

Record = dict[str, Any]
NumberedLines = Iterator[tuple[int, str]]
ParsedLine = tuple[int, Record | MalformedRecordError]  # a line number and its parse result
Schema = TypeVar("Schema")
Parsed = Iterator[tuple[int, Schema | MalformedRecordError]]  # each result, with its line number

_QUOTED_CELL = re.compile(r'"(?! )((?:[^"]|"")*+)"')  # a quote followed by a space is a token
_decode_record = msgspec.json.Decoder(dict).decode


def iter_valid_records(path: PathLike, lines: Parsed[Schema]) -> Iterator[tuple[int, Schema]]:
    """Raises `InputError` at the first malformed line."""
    for line_number, record in lines:
        if isinstance(record, MalformedRecordError):
            raise InputError(f"{path}:{line_number}: {record}")
        yield line_number, record


def parse_items(items: Parsed[Any], parse: Callable[[Any], Iterable[Schema]]) -> Parsed[Schema]:
    """Each item's results, or the `MalformedRecordError` that it is or that `parse` raises."""
    for line_number, item in items:
        try:
            if isinstance(item, MalformedRecordError):
                raise item
            for result in parse(item):
                yield line_number, result
        except MalformedRecordError as error:
            yield line_number, error


def parse_json(line: str) -> Record:
    try:
        return _decode_record(line)
    except msgspec.DecodeError as error:
        raise MalformedRecordError(f"not a JSON object ({error})") from None


def parse_json_lines(lines: NumberedLines) -> Parsed[Record]:
    return parse_items(lines, lambda line: () if line.isspace() else (parse_json(line),))


def split_tsv_line(line: str) -> list[str]:
    """Quotes are literal, except for a pair that a spreadsheet has put around a whole cell."""
    cells = line.rstrip("\n").split("\t")
    return [_unquote_cell(cell) for cell in cells] if '"' in line else cells


def quote_tsv_cell(cell: str) -> str:
    """The inverse of `split_tsv_line`, for a cell without tabs or line breaks."""
    return cell if _unquote_cell(cell) == cell else '"{}"'.format(cell.replace('"', '""'))


def validate_record(record: Any, schema: type[Schema]) -> Schema:
    """Convert `record` to `schema`, or raise a `MalformedRecordError` that names the key."""
    try:
        return msgspec.convert(record, schema, strict=False)
    except msgspec.ValidationError as error:
        raise MalformedRecordError(str(error).replace("`$.", "`")) from None


def omit_keys(record: Record, keys: Container[str]) -> Record:
    return {key: value for key, value in record.items() if key not in keys}


def _unquote_cell(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell.strip())
    return match[1].replace('""', '"') if match else cell


def read_first_lines(lines: NumberedLines, count: int) -> tuple[list[tuple[int, str]], list[str]]:
    """Read `count` non-blank lines. Returns all lines read, and the non-blank ones."""
    first_lines, non_blank = [], []
    for line_number, line in lines:
        first_lines.append((line_number, line))
        if not line.isspace():
            non_blank.append(line)
            if len(non_blank) == count:
                break
    return first_lines, non_blank


def is_json_array(path: PathLike) -> bool:
    return _starts_json_array(read_first_lines(read_lines(path, allow_json_array=True), 2)[1])


def _starts_json_array(lines: list[str]) -> bool:
    return "".join("".join(line[:1000].split()) for line in lines).startswith(("[{", "[]"))


def read_lines_or_items(path: PathLike) -> NumberedLines:
    """A JSON array of records is converted to JSON lines, numbered by their position in it."""
    lines = read_lines(path, allow_json_array=True)
    first_lines, non_blank = read_first_lines(lines, 2)
    lines = chain(first_lines, lines)
    if not _starts_json_array(non_blank):
        return lines
    try:
        items = msgspec.json.decode("".join(line for _, line in lines), type=list[msgspec.Raw])
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not a JSON array of records ({error})") from None
    return enumerate((str(item, "utf-8") for item in items), 1)
