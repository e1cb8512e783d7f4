"""Sentences as flat arrays of word ids."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.text.language import DEFAULT_LANGUAGE
from relabel_plugin.text.spans import LocatedTokens, Span, locate_tokens

IntArray = NDArray[np.int64]


def make_id_map() -> defaultdict[Any, int]:
    """A mapping that assigns consecutive ids, from 0, to new keys."""
    ids: defaultdict[Any, int] = defaultdict()
    ids.default_factory = ids.__len__
    return ids


def group_indices(keys: Iterable[Any], selected_keys: Iterable[Any]) -> dict[Any, list[int]]:
    """For each of `selected_keys`, its positions in `keys`."""
    indices: dict[Any, list[int]] = {key: [] for key in selected_keys}
    for index, key in enumerate(keys):
        if key in indices:
            indices[key].append(index)
    return indices


def encode_label_sets(
    label_sets: Sequence[Iterable[str]], classes: Sequence[str]
) -> NDArray[np.bool_]:
    """(sets, classes). Labels outside `classes` are omitted."""
    class_indices = {label: index for index, label in enumerate(classes)}
    matrix = np.zeros((len(label_sets), len(classes)), bool)
    for row, labels in zip(matrix, label_sets, strict=True):
        row[[class_indices[label] for label in labels if label in class_indices]] = True
    return matrix


def lengths_to_offsets(lengths: IntArray) -> IntArray:
    """The start offset of each consecutive segment, then the end offset of the last."""
    return np.concatenate([[0], np.cumsum(lengths)])


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """The concatenation of `range(start, start + length)` for every pair."""
    offsets = lengths_to_offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def compute_span_distances(positions: IntArray, starts: IntArray, ends: IntArray) -> IntArray:
    """Negative before the span, 0 inside it, positive after it."""
    return np.minimum(positions - starts, 0) + np.maximum(positions - ends + 1, 0)


def select_disjoint(ranges: IntArray, scores: np.ndarray) -> IntArray:
    """The ascending indices of the spans that a greedy pass by descending score keeps."""
    order, selected = np.argsort(-scores, kind="stable"), []
    covered: set[int] = set()
    for index, (start, end) in zip(order.tolist(), ranges[order].tolist(), strict=True):
        if covered.isdisjoint(range(start, end)):
            covered.update(range(start, end))
            selected.append(index)
    return np.sort(np.array(selected, np.int64))


@dataclass(eq=False)
class Sentences:
    """Sentence i is `word_ids[offsets[i]:offsets[i + 1]]`. The ids index `words`."""

    words: list[str]
    word_ids: NDArray[np.int32]
    offsets: IntArray
    # By sentence index, where the source text is not the tokens joined by spaces.
    source_texts: dict[int, str] = field(default_factory=dict)
    language: str = DEFAULT_LANGUAGE
    # By sentence index, where the source text has markup or spells the tokens differently.
    token_offsets: dict[int, list[Span]] = field(default_factory=dict)
    # By sentence index, where they are known: the document's id, and the sentence's offset in it.
    origins: dict[int, tuple[str, int]] = field(default_factory=dict)

    @cached_property
    def lengths(self) -> IntArray:
        return np.diff(self.offsets)

    @cached_property
    def canonical_sentence_ids(self) -> IntArray:
        """For each sentence, the index of the first sentence with the same tokens."""
        first_indices: dict[bytes, int] = {}
        ids = (
            first_indices.setdefault(self._get_word_ids(index).tobytes(), index)
            for index in range(len(self.lengths))
        )
        return np.fromiter(ids, np.int64)

    def find_sentence_indices(self, token_indices: IntArray) -> IntArray:
        return np.searchsorted(self.offsets, token_indices, "right") - 1

    def list_token_indices(self, sentence_indices: IntArray) -> IntArray:
        return concatenate_ranges(self.offsets[sentence_indices], self.lengths[sentence_indices])

    def get_tokens(self, index: int) -> list[str]:
        return list(map(self.words.__getitem__, self._get_word_ids(index).tolist()))

    def get_source_tokens(self, index: int) -> list[str]:
        """The tokens as the source text spells them, each with any markup that precedes it."""
        if not (offsets := self.token_offsets.get(index)):
            return self.get_tokens(index)
        text, ends = self.source_texts[index], [end for _, end in offsets[:-1]]
        return [text[start:end] for start, end in pairwise([0, *ends, len(text)])]

    def get_text(self, index: int, token_spans: Iterable[Sequence[int]]) -> tuple[str, list[Span]]:
        """The source text, or the tokens joined by spaces, and `token_spans` in its characters."""
        tokens, text = self.get_tokens(index), self.source_texts.get(index)
        offsets = self.token_offsets.get(index)
        if text is None or not (offsets := offsets or locate_tokens(text, tokens)):
            bounds = pairwise(accumulate((len(token) + 1 for token in tokens), initial=0))
            text, offsets = " ".join(tokens), [(start, end - 1) for start, end in bounds]
        return text, [(offsets[start][0], offsets[end - 1][1]) for start, end in token_spans]

    def get_token_offsets(self, index: int) -> list[Span]:
        """Each token's characters in the text of `get_text`."""
        return self.get_text(index, [(i, i + 1) for i in range(self.lengths[index])])[1]

    def count_words(self, sentence_indices: IntArray) -> dict[str, int]:
        mask = np.zeros(len(self.lengths), bool)
        mask[sentence_indices] = True
        counts = np.zeros(len(self.words), np.int64)
        np.add.at(counts, self.word_ids[np.repeat(mask, self.lengths)], 1)
        return {word: n for word, n in zip(self.words, counts.tolist(), strict=True) if n}

    def _get_word_ids(self, index: int) -> NDArray[np.int32]:
        return self.word_ids[self.offsets[index] : self.offsets[index + 1]]


class SentencesBuilder:
    def __init__(self) -> None:
        self._id_by_word = make_id_map()
        self._word_ids = array("i")
        self._offsets = array("q", [0])
        self._source_texts: dict[int, str] = {}
        self._token_offsets: dict[int, list[Span]] = {}

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def add_sentence(self, tokens: list[str], text: str | None = None) -> int:
        """Store a sentence and return its index. `text` is the source of `tokens`."""
        if text is not None and text != " ".join(tokens):
            self._source_texts[len(self._offsets) - 1] = text
            if isinstance(tokens, LocatedTokens) and "".join(tokens) != "".join(text.split()):
                self._token_offsets[len(self._offsets) - 1] = tokens.offsets
        self._word_ids.fromlist(list(map(self._id_by_word.__getitem__, tokens)))
        self._offsets.append(len(self._word_ids))
        return len(self._offsets) - 2

    def build(self) -> Sentences:
        words = list(self._id_by_word)
        word_ids, offsets = np.asarray(self._word_ids), np.asarray(self._offsets)
        return Sentences(
            words, word_ids, offsets, self._source_texts, token_offsets=self._token_offsets
        )


@dataclass
class TokenBatch:
    """The token sequences that a network encodes, concatenated without padding."""

    sentences: Sentences
    word_ids: NDArray[np.int32]  # (tokens,) into sentences.words
    lengths: IntArray  # (sequences,)
    entity_marker_ids: IntArray  # (tokens,): 1 in a mention or head, 2 in a tail, 3 in both, else 0
    token_dropout_mask: NDArray[np.bool_] | None = None  # (tokens,): True where masked out
