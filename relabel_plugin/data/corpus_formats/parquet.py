"""Parquet as a container of JSON-like objects."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from relabel_plugin.data.files import PathLike, write_atomically
from relabel_plugin.data.formats import Record
from relabel_plugin.errors import InputError


def read_rows(path: PathLike) -> Iterator[Record]:
    """A null stands for an absent key."""
    with _use_pyarrow(path) as pyarrow, pyarrow.parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(1024):
            yield from map(_omit_nulls, batch.to_pylist())


def read_schema(path: PathLike) -> Any:
    with _use_pyarrow(path) as pyarrow:
        return pyarrow.parquet.read_schema(path)


def write_rows(
    path: PathLike, rows: Iterable[Record], schema: Any = None, metadata: dict | None = None
) -> None:
    """Without a `schema`, it is inferred from all rows and gets `metadata`."""
    with _use_pyarrow(path) as pyarrow, write_atomically(path) as stream:
        if schema is None:
            table = pyarrow.Table.from_struct_array(pyarrow.array(list(rows) or [{}]))
            table = table.replace_schema_metadata(metadata)
        else:
            table = pyarrow.Table.from_pylist(list(rows), schema)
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
