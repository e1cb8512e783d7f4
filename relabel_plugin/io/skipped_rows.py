"""The rows of a file that cannot be used. Output files call them `set_aside`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from relabel_plugin.errors import InputError, InvalidExampleError
from relabel_plugin.io.files import PathLike

MAX_SKIPPED_FRACTION = 0.1


class SkippedRow(NamedTuple):
    row_index: int  # among all the file's mentions, relation rows or table rows
    line_number: int
    cause: str
    detail: str


@dataclass
class SkippedRows:
    rows: list[SkippedRow] = field(default_factory=list)
    retained_count: int = 0  # incremented by the code that reads the file

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def total_count(self) -> int:
        return self.retained_count + len(self.rows)

    def add_row(self, line_number: int, error: InvalidExampleError) -> None:
        self.rows.append(SkippedRow(self.total_count, line_number, error.cause, error.detail))

    def count_by_cause(self) -> dict[str, int]:
        return dict(Counter(row.cause for row in self.rows).most_common())

    def check_fraction(self, path: PathLike, max_fraction: float = MAX_SKIPPED_FRACTION) -> None:
        """Above `max_fraction`, raise `InputError` with a row of the most frequent cause."""
        if not self.total_count:
            raise InputError(f"{path}: the file contains no examples")
        if not self.retained_count or len(self) / self.total_count > max_fraction:
            cause = next(iter(self.count_by_cause()))
            row = next(row for row in self.rows if row.cause == cause)
            raise InputError(
                f"{path}:{row.line_number}: {row.cause}: {row.detail}. {len(self):,} of "
                f"{self.total_count:,} rows are unusable, and max_set_aside allows "
                f"{max_fraction:.0%}"
            )
