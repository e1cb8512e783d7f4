"""Tables, SPARQL results, JSON records and plain lists of names."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, read_json, read_lines
from relabel_plugin.io.records import (
    Record,
    iter_valid_records,
    parse_json_lines,
    read_lines_or_items,
)
from relabel_plugin.io.table import (
    MissingHeaderError,
    format_cell,
    log_unread_sheets,
    normalize_column_name,
    open_tables,
)
from relabel_plugin.kb.readers import spacy_patterns
from relabel_plugin.kb.readers.columns import TYPE_COLUMNS, ColumnMap, NumberedRow, Schema
from relabel_plugin.text.document_files import get_format_suffix

logger = logging.getLogger(__name__)

LIST_SUFFIXES = (".txt", ".lst", ".list")
_SAMPLE_SIZE = 200


def read_table_rows(path: PathLike, schema: Schema) -> Iterator[NumberedRow]:
    try:
        tables = open_tables(
            path, lambda header: bool(schema.resolve_header(header)), schema.describe_header()
        )
    except MissingHeaderError:
        if TYPE_COLUMNS not in schema.required or not _is_name_list(path):
            raise
        yield from _read_name_list(path)
        return
    log_unread_sheets(tables)
    for table in tables:
        columns = schema.resolve_header(table.header)
        assert columns is not None
        _log_unread_columns(path, table.header, columns)
        rows = table.iter_rows(list(columns.sources.values()))
        yield from ((line_number, columns.convert_row(row)) for line_number, row in rows)


def read_json_rows(path: PathLike, schema: Schema, is_sparql: bool) -> Iterator[NumberedRow]:
    header: list[str] = []
    if is_sparql:
        header, records = _read_sparql_results(path)
    else:
        records = iter_valid_records(path, parse_json_lines(read_lines_or_items(path)))
    sample = list(islice(records, _SAMPLE_SIZE))
    header = header or list({key: None for _, record in sample for key in record})
    if {"label", "pattern"} <= set(header):
        yield from spacy_patterns.read_rows(chain(sample, records))
        return
    keys = dict.fromkeys(map(normalize_column_name, header))
    if not (columns := schema.resolve_header(list(keys))):
        raise InputError(f"{path}: expected {schema.describe_header()}, not {', '.join(header)}")
    for number, record in chain(sample, records):
        row = {
            normalize_column_name(k): " ".join(format_cell(v).split()) for k, v in record.items()
        }
        if not row.keys() <= keys.keys():  # an optional key may first occur in any record
            keys |= dict.fromkeys(row)
            columns = schema.resolve_header(list(keys)) or columns
        yield number, columns.convert_row(row)
    _log_unread_columns(path, keys, columns)


def _log_unread_columns(path: PathLike, header: Iterable[str], columns: ColumnMap) -> None:
    """The id of a labelled variable, such as `type` beside `typeLabel`, counts as read."""
    read = {name for c in columns.sources.values() for name in (c, c.removesuffix("label"))}
    if unread := [name for name in header if name and name not in read]:
        logger.warning(f"{path}: did not read the columns {', '.join(unread)[:200]}")


def _read_sparql_results(path: PathLike) -> tuple[list[str], Iterator[tuple[int, Record]]]:
    content = read_json(path)
    try:
        bindings = content["results"]["bindings"]
        records = [{name: term["value"] for name, term in row.items()} for row in bindings]
        return list(map(str, content["head"]["vars"])), enumerate(records, 1)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not valid as SPARQL JSON results ({error!r})") from None


def _is_name_list(path: PathLike) -> bool:
    """False if every line has a delimiter: that is a table with other headers."""
    if get_format_suffix(path) not in LIST_SUFFIXES:
        return False
    lines = [line.strip() for _, line in islice(read_lines(path), _SAMPLE_SIZE) if line.strip()]
    return not all(re.search(r"[\t;]|,\S", line) for line in lines)


def _read_name_list(path: PathLike) -> Iterator[NumberedRow]:
    """The file's name is the type."""
    label = Path(path).name.rpartition(Path(path).suffix)[0]
    if get_format_suffix(path) != Path(path).suffix.lower():  # compressed
        label = Path(label).stem
    for line_number, line in read_lines(path):
        if (name := " ".join(line.split())) and not name.startswith("# "):
            yield line_number, {"name": name, "type": label}
