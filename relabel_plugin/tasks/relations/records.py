"""The NA label of a relation corpus. `data.relation_records` has the record's schema."""

from collections.abc import Sequence

from relabel_plugin.formats.relation_records import NA_NAMES as NA_NAMES


def find_na_label(labels: Sequence[str], name: str | None = None) -> str | None:
    """`name` or, by default, the first of `NA_NAMES` that is among `labels`."""
    return next((label for label in ([name] if name else NA_NAMES) if label in labels), None)
