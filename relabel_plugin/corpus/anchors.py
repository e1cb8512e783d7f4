"""How a decision identifies its example, also after lines were added or reordered."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from relabel_plugin.corpus.arrays import IntArray

Spans = Sequence[Sequence[int]]


class ExampleReference(msgspec.Struct, frozen=True):
    id: str | int | tuple[str | int, str | int, str]
    label: str | None  # `None` withdraws an earlier decision
    text: str | None = None
    spans: tuple[tuple[int, int], ...] | None = None
    occurrence: tuple[int, int] | None = None  # of a repeated text: its index, and the count


def remove_whitespace(text: str) -> str:
    return "".join(text.split())


def make_anchor(text: str, spans: Spans | None) -> tuple[str, tuple[int, ...] | None]:
    """The text and the span offsets without whitespace, which depends on the tokenizer."""
    offsets = tuple(len(remove_whitespace(text[:i])) for span in spans or () for i in span)
    return remove_whitespace(text), offsets or None


def matches_text(reference: ExampleReference, text: str, spans: Spans) -> bool:
    """A reference without `text` or `spans` matches any value of them."""
    if reference.text is None:
        return reference.spans in (None, tuple(map(tuple, spans)))
    anchor = make_anchor(text, spans if reference.spans else None)
    return make_anchor(reference.text, reference.spans) == anchor


def select_occurrences(
    references: Sequence[ExampleReference],
    stored_positions: Sequence[Any],
    occurrences: Sequence[list[int]],
) -> list[list[int]]:
    """For each reference, its own among the `occurrences` of its text; none if that is ambiguous.

    stored_positions: sortable, and equal for references to one occurrence. They give the order
    where `occurrence` is not stored, provided that every occurrence has a reference.
    """
    positions = defaultdict(set)
    for position, indices in zip(stored_positions, occurrences, strict=True):
        positions[tuple(indices[:1])].add(position)
    ranks = {key: {p: i for i, p in enumerate(sorted(group))} for key, group in positions.items()}
    selected = []
    for reference, position, indices in zip(references, stored_positions, occurrences, strict=True):
        group = ranks[tuple(indices[:1])]
        rank, count = reference.occurrence or (group[position], len(group))
        if len(indices) == 1 and reference.occurrence is None:
            selected.append(indices)
        else:
            selected.append(indices[rank : rank + 1] if count == len(indices) else [])
    return selected


class OccurrenceIndex:
    """Locates an element of `keys` among the equal ones."""

    def __init__(self, keys: IntArray) -> None:
        self._keys, self._order = keys, np.argsort(keys, kind="stable")
        self._sorted_keys = keys[self._order]

    def locate(self, position: int) -> tuple[int, int]:
        """The number of equal elements before `position`, and their count."""
        start, end = self._sorted_keys.searchsorted(self._keys[position] + np.arange(2))
        return int(self._order[start:end].searchsorted(position)), int(end - start)
