"""How a decision identifies its example, also after the documents or the table have changed."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from more_itertools import map_reduce

from relabel_plugin.corpus.arrays import IntArray, Sentences
from relabel_plugin.io.records import Record
from relabel_plugin.text import format_1
from relabel_plugin.text.document import find_token_span

_POSITIONAL_DOCUMENT_ID = re.compile(r".*:\d+")  # PATH:LINE

Location = tuple[int, ...]  # a sentence index, then the start and end of each span, in tokens
Spans = Sequence[Sequence[int]]


class ExampleReference(msgspec.Struct, frozen=True):
    id: str | int | tuple[str | int, str | int, str]
    label: str | None  # `None` withdraws an earlier decision
    text: str | None = None
    spans: tuple[tuple[int, int], ...] | None = None
    occurrence: tuple[int, int] | None = None  # of a repeated text: its index, and the count
    document: Any = None  # the id of the document that has `text`
    offset: Any = None  # of `text` in that document

    def get_document_id(self) -> str | None:
        """`None` unless the reference can be located in its document."""
        return (
            str(self.document) if self.document is not None and self.text and self.spans else None
        )


def get_origin(record: Record) -> tuple[str, int] | None:
    """The id of the record's document and the record's offset in it, if the id is stable."""
    match record:
        case {"document": str() | int() as document, "offsets": [int(offset), _]}:  # from `align`
            pass
        case {"id": str() | int() as document}:
            offset = record["offset"] if isinstance(record.get("offset"), int) else 0
        case _:
            return None
    name = sys.intern(str(document))
    return None if _POSITIONAL_DOCUMENT_ID.fullmatch(name) else (name, offset)


def locate_in_documents(
    sentences: Sentences, references: Sequence[ExampleReference]
) -> list[list[Location]]:
    """Where each reference is in its own document; nowhere if that is unknown or ambiguous.

    A reference has several locations if several records hold that part of the document.
    """
    names = [r.get_document_id() for r in references]
    indices: dict[str | None, list[int]] = {name: [] for name in names if name is not None}
    for index, (document, _) in sentences.origins.items() if indices else ():
        if document in indices:
            indices[document].append(index)
    documents = {name: _DocumentIndex(sentences, own) for name, own in indices.items()}
    located = []
    for name, reference in zip(names, references, strict=True):
        matches = [] if name is None else documents[name].match_reference(reference)
        located.append([x for pair in matches if (x := _locate_spans(sentences, reference, *pair))])
    return located


class _DocumentIndex:
    """The records of a document. A match is a sentence index, and the shift of the spans in it."""

    def __init__(self, sentences: Sentences, indices: list[int]) -> None:
        self._sentences, self._indices = sentences, indices
        self._get_text = cache(lambda index: sentences.get_text(index, ())[0])
        self._by_offset = map_reduce(indices, lambda index: sentences.origins[index][1])

    def match_reference(self, reference: Any) -> list[tuple[int, int]]:
        """The record at its offset or else the only one that has the sentences of its spans."""
        text, offset = reference.text, reference.offset if isinstance(reference.offset, int) else 0
        indices = [
            index for index in self._by_offset.get(offset, ()) if self._get_text(index) == text
        ]
        if indices and reference.occurrence:  # an edit may have moved another copy to that offset
            rank, count = reference.occurrence
            copies = self._by_tokens[self._sentences.canonical_sentence_ids[indices[0]]]
            indices = copies[rank : rank + 1] if len(copies) == count else indices
        if indices:
            return [(index, 0) for index in indices]
        first, last = min(map(min, reference.spans)), max(map(max, reference.spans))
        spans = [(s, e) for s, e in _iter_sentence_spans(text) if s < last and first < e] or [
            (0, 0)
        ]
        (base, first_end), (_, end) = spans[0], spans[-1]
        matches = defaultdict(list)  # by offset in the document
        for index, start in self._by_sentence.get(text[base:first_end].rstrip(), ()):
            if self._get_text(index).startswith(text[base:end].rstrip(), start):
                matches[self._sentences.origins[index][1] + start].append((index, start - base))
        return matches.popitem()[1] if len(matches) == 1 else []

    @cached_property
    def _by_tokens(self) -> dict[int, list[int]]:
        return map_reduce(self._indices, self._sentences.canonical_sentence_ids.__getitem__)

    @cached_property
    def _by_sentence(self) -> dict[str, list[tuple[int, int]]]:
        """By the text of each sentence of each record: the record's index, and where it starts."""
        starts = defaultdict(list)
        for index in self._indices:
            for start, end in _iter_sentence_spans(text := self._get_text(index)):
                starts[text[start:end].rstrip()].append((index, start))
        return starts


def _iter_sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """By a fixed rule that needs no tokenizer."""
    return pairwise([0, *format_1.find_sentence_offsets(text), len(text)])


def _locate_spans(sentences: Sentences, reference: Any, index: int, shift: int) -> Location:
    """Empty unless each span covers whole tokens."""
    offsets, location = sentences.get_token_offsets(index), [index]
    for start, end in reference.spans:
        first, last = find_token_span(offsets, start + shift, end + shift)
        if first >= last or (offsets[first][0], offsets[last - 1][1]) != (
            start + shift,
            end + shift,
        ):
            return ()
        location += first, last
    return tuple(location)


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
