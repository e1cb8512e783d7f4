"""The interface of a file format, and the table from which a file's format is detected."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from relabel_plugin.errors import InputError, MalformedRecordError, check_choice
from relabel_plugin.formats.source import Source
from relabel_plugin.io.files import BINARY_FORMATS
from relabel_plugin.io.records import ParsedLine, Record

Losses = Counter[str]  # by description, what a writer could not store
Item = TypeVar("Item")
Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class FileFormat:
    """How one task's records are stored.

    write: makes a new file from any records.
    rewrite: copies `Source` with corrections. It takes one record for each that `read` yields.
    documents: the `DocumentFormat` that this format adapts, if any.
    """

    detect: Callable[[Source], bool]
    read: Callable[[Source], Iterator[ParsedLine]]
    write: Callable[[Iterable[Record], Path, Losses], None] | None = None
    rewrite: Callable[[Source, Iterator[Record], Path, Losses], None] | None = None
    documents: Any = None


@dataclass(frozen=True)
class CorpusFormats:
    """Formats by name, in order of detection. Options and docs call a format a `layout`.

    describe_mismatch: why a text or Parquet file is in none of the formats, or `None` if it
        should be read as `records`, whose errors name the missing key.
    """

    formats: Mapping[str, FileFormat]
    describe_mismatch: Callable[[Source], str | None]
    aliases: Mapping[str, str] = field(default_factory=dict)

    def select_name(self, source: Source, name: str | None = None) -> str:
        """`name` or, by default, that of the format that `source` is in."""
        if name is not None:
            return check_choice("layout", self.aliases.get(str(name), name), self.formats)
        try:
            for name, file_format in self.formats.items():
                if file_format.detect(source):
                    return name
            cause = self.describe_mismatch(source)
            if cause is None:
                return "records"
        except MalformedRecordError as error:
            cause = str(error)
        if source.container == "directory" and any(Path(source.path).rglob("*.arrow")):
            raise InputError(f"{source.path}: the dataset is stored as {BINARY_FORMATS['arrow']}")
        if source.container == "directory":
            raise InputError(f"{source.path}: the directory has no .ann files of brat; name a file")
        if source.container not in ("text", "parquet"):
            description = BINARY_FORMATS[source.container]
            raise InputError(f"{source.path}: this task reads no corpus from {description}")
        raise InputError(f"{source.path}:{source.first_line_number}: {cause}")

    def list_writable_names(self) -> list[str]:
        return [name for name, file_format in self.formats.items() if file_format.write]


def parse_items(
    items: Iterable[tuple[int, Item | MalformedRecordError]],
    parse_item: Callable[[Item], Iterable[Parsed]],
) -> Iterator[tuple[int, Parsed | MalformedRecordError]]:
    """Each item's results, or the `MalformedRecordError` that it is or that `parse_item` raises."""
    for line_number, item in items:
        try:
            if isinstance(item, MalformedRecordError):
                raise item
            for parsed in parse_item(item):
                yield line_number, parsed
        except MalformedRecordError as error:
            yield line_number, error


def count_lost_keys(losses: Losses, record: Record, stored_keys: Container[str] = ()) -> None:
    losses.update(f"values of `{key}`" for key in record if key not in stored_keys)


def count_lost_marks(losses: Losses, holders: Iterable[Record]) -> None:
    """For a format that has no field for what a review adds to a corrected example."""
    for holder in holders:
        losses.update(f"`{key}` marks" for key in ("verified", "inferred") if holder.get(key))
