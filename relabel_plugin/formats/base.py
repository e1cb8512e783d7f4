"""The interface of a file format, and the table from which a file's format is detected."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from relabel_plugin.errors import InputError, MalformedRecordError, check_choice
from relabel_plugin.formats.edits import DocumentEdits, Edit
from relabel_plugin.formats.output import Change, Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.files import BINARY_FORMATS
from relabel_plugin.io.records import Parsed, Record
from relabel_plugin.text.document import Document

Item = TypeVar("Item")
_ALIASES = {"tagged": "conll"}


@dataclass(frozen=True)
class FileFormat(Generic[Item, Change]):
    """How one task's records are stored, or documents, which serve every task.

    write: makes a new file. The mentions of a document must all be usable.
    rewrite: copies the `Source` with the edits, which are keyed by the line numbers of `read`.
    stores_marks: whether it has a field for `MARKS`. If not, `rewrite` gets only changed labels.
    documents: the format of documents that this format of records adapts, if any.
    """

    detect: Callable[[Source], bool]
    read: Callable[[Source], Parsed[Item]]
    write: Callable[[Iterable[Item], Output], None] | None
    rewrite: Callable[[Source, Mapping[int, Change], Output], None]
    stores_marks: bool = False
    documents: Any = None


RecordFormat = FileFormat[Record, list[Edit]]
DocumentFormat = FileFormat[Document, DocumentEdits]


@dataclass(frozen=True)
class CorpusFormats:
    """Formats by name, in order of detection. The option that names one is `layout`.

    describe_mismatch: why a text or Parquet file is in none of the formats, or `None` if it
        should be read as `records`, whose errors name the missing key.
    """

    formats: Mapping[str, RecordFormat]
    describe_mismatch: Callable[[Source], str | None]

    def select_name(self, source: Source, name: str | None = None) -> str:
        """`name` or, by default, that of the format that `source` is in."""
        if name is not None:
            return check_choice("layout", _ALIASES.get(str(name), name), self.formats)
        try:
            for name, file_format in self.formats.items():
                if file_format.detect(source):
                    return name
            if (cause := self.describe_mismatch(source)) is None:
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

    def check_writable_name(self, name: str) -> str:
        return check_choice("format", _ALIASES.get(name, name), self.list_writable_names())

    def list_writable_names(self) -> list[str]:
        return [name for name, file_format in self.formats.items() if file_format.write]
