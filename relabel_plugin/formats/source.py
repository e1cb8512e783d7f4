"""A labelled file that is being read: its first lines for detection, then its lines or objects."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.io import parquet
from relabel_plugin.io.files import PathLike, detect_binary_format
from relabel_plugin.io.records import (
    NumberedLines,
    Parsed,
    Record,
    Schema,
    parse_items,
    parse_json_lines,
    read_first_lines,
    read_lines_or_items,
)
from relabel_plugin.text import format_1

SAMPLE_SIZE = 200


@dataclass
class Source:
    """A text file may be a pipe, so detection and the first pass share one stream.

    tag_names: the names of integer tags, in order.
    tag_column: the column that holds the tags, by name or by number from 1.
    is_unlabeled: whether to read the documents that nobody has annotated, as prediction does.
    complete_kind: `mentions` or `relations`, if the task takes their absence for a negative label.
    """

    path: PathLike
    tag_names: Sequence[str] | None = None
    tag_column: str | None = None
    is_unlabeled: bool = False
    complete_kind: str | None = None
    # By description, the documents that the reader omitted, and the content that no record holds.
    omitted: Counter[str] = field(default_factory=Counter)
    unread: Counter[str] = field(default_factory=Counter)
    first_line_number: int = 1  # of `sample_lines`
    _sampled_lines: NumberedLines | None = None

    @cached_property
    def container(self) -> str:
        """`text`, `directory`, or a key of `files.BINARY_FORMATS`."""
        return (
            "directory" if Path(self.path).is_dir() else detect_binary_format(self.path) or "text"
        )

    @cached_property
    def sample_lines(self) -> list[str]:
        """The first non-blank lines of a text file."""
        if self.container != "text":
            return []
        lines = read_lines_or_items(self.path)
        first_lines, non_blank = read_first_lines(lines, SAMPLE_SIZE)
        if not non_blank:
            raise InputError(f"{self.path}: the file is empty")
        self.first_line_number = next(number for number, line in first_lines if line.strip())
        self._sampled_lines = chain(first_lines, lines)
        return non_blank

    @cached_property
    def sample_objects(self) -> list[Record]:
        if self.container == "parquet":
            return list(islice(parquet.read_rows(self.path), SAMPLE_SIZE))
        parsed_lines = parse_json_lines(enumerate(self.sample_lines))
        return [record for _, record in parsed_lines if isinstance(record, dict)]

    @cached_property
    def sample_keys(self) -> set[str]:
        return {key for record in self.sample_objects for key in record}

    def omit_incomplete(self, kind: str) -> bool:
        """Whether to omit a document in which only some of `kind` are annotated. Counts it."""
        if is_omitted := kind == self.complete_kind and not format_1.is_enabled():
            self.omitted[f"documents whose {kind} are not completely annotated"] += 1
        return is_omitted

    def describe_omissions(self) -> str:
        """Empty if the records hold everything that was in the file."""
        return "; ".join(
            verb + ",".join(f" {count:,} {description}" for description, count in counts.items())
            for verb, counts in (("omitted", +self.omitted), ("did not read", +self.unread))
            if counts
        )

    def has_objects(self) -> bool:
        first_line = next(iter(self.sample_lines), "")
        return bool(self.sample_keys) or first_line.lstrip().startswith('{"')

    def read_lines(self) -> NumberedLines:
        """The lines of a text file. The items of a JSON array count as lines."""
        lines = self._sampled_lines if self.sample_lines else None
        self._sampled_lines = None
        return lines or read_lines_or_items(self.path)

    def read_objects(self) -> Parsed[Record]:
        """JSON lines, the items of a JSON array, or the rows of a Parquet file."""
        if self.container == "parquet":
            return enumerate(parquet.read_rows(self.path), 1)
        return parse_json_lines(self.read_lines())

    def parse_lines(self, parse: Callable[[str], Iterable[Schema]]) -> Parsed[Schema]:
        return parse_items(self.read_lines(), lambda line: () if line.isspace() else parse(line))

    def parse_objects(self, parse: Callable[[Record], Iterable[Schema]]) -> Parsed[Schema]:
        return parse_items(self.read_objects(), parse)

    def parse_sample(self, parse: Callable[[Record], Iterable[Schema]]) -> list[Schema]:
        """Without the malformed objects, which are reported with their lines when they are read."""
        results = parse_items(enumerate(self.sample_objects), parse)
        return [result for _, result in results if not isinstance(result, MalformedRecordError)]
