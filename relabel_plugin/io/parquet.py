"""Parquet as a container of JSON-like objects."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, write_atomically
from relabel_plugin.io.records import Record


def read_rows(path: PathLike) -> Iterator[Record]:
    """A null stands for an absent key."""
    with _use_pyarrow(path) as pyarrow, pyarrow.parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(1024):
            yield from map(_omit_nulls, batch.to_pylist())


def read_schema(path: PathLike) -> Any:
    with _use_pyarrow(path) as pyarrow:
        return pyarrow.parquet.read_schema(path)


def write_rows(path: PathLike, rows: Iterable[Record], schema: Any = None) -> None:
    """Without a `schema`, it is inferred from all rows."""
    with _use_pyarrow(path) as pyarrow, write_atomically(path) as stream:
        if schema is None:
            table = pyarrow.Table.from_struct_array(pyarrow.array(list(rows) or [{}]))
        else:
            table = pyarrow.Table.from_pylist(list(rows), pyarrow.schema(schema))
        pyarrow.parquet.write_table(table, stream)


def replace_cells(
    path: PathLike, changes: Mapping[int, Mapping[int, str]], output: PathLike
) -> None:
    """`changes` is by row number from 1, then column index. Row 0 names any new columns."""
    with _use_pyarrow(path) as pyarrow, write_atomically(output) as stream:
        table = pyarrow.parquet.read_table(path)
        for name in changes.get(0, {}).values():
            table = table.append_column(name, pyarrow.nulls(len(table), "bool"))
        for index in {index for cells in changes.values() for index in cells}:
            field, old = table.field(index), table.column(index).cast("string").to_pylist()
            new = [changes.get(n, {}).get(index, text) for n, text in enumerate(old, 1)]
            table = table.set_column(index, field, pyarrow.array(new, "string").cast(field.type))
        pyarrow.parquet.write_table(table, stream)


@contextmanager
def _use_pyarrow(path: PathLike) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(f"{path}: Parquet needs `pip install 'relabel_plugin[formats]'`") from None
    try:
        yield pyarrow
    except (pyarrow.ArrowException, OverflowError) as error:
        raise InputError(f"{path}: not valid as Parquet ({error})") from None


def _omit_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _omit_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return list(map(_omit_nulls, value))
    return value
