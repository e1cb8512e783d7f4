"""The token windows that the network encodes for a batch of mentions."""

from dataclasses import dataclass

import numpy as np

from relabel_plugin.corpus.arrays import (
    IntArray,
    TokenBatch,
    compute_span_distances,
    concatenate_ranges,
    lengths_to_offsets,
)
from relabel_plugin.corpus.mentions import MentionCorpus

_BLOCK_LENGTH = 64  # in tokens; stored models depend on it


@dataclass
class Windows:
    """One window per mention, concatenated. `starts` and `ends` index the concatenated tokens."""

    token_batch: TokenBatch
    starts: IntArray  # (mentions,)
    ends: IntArray  # (mentions,)

    @classmethod
    def from_corpus(
        cls, corpus: MentionCorpus, indices: IntArray, left: int, right: int, max_length: int
    ) -> "Windows":
        sentences, sentence_indices = corpus.sentences, corpus.sentence_indices[indices]
        starts, ends = corpus.spans[indices].T
        window_starts = np.maximum(starts - left, 0)
        window_ends = np.minimum(ends + right, sentences.lengths[sentence_indices])
        lengths = np.minimum(window_ends - window_starts, max_length)
        offsets = sentences.offsets[sentence_indices] + window_starts
        word_ids = sentences.word_ids[concatenate_ranges(offsets, lengths)]
        shift = lengths_to_offsets(lengths)[:-1] - window_starts
        starts, ends = starts + shift, np.minimum(ends, window_starts + lengths) + shift
        marker_ids = np.zeros(len(word_ids), np.int64)
        marker_ids[concatenate_ranges(starts, ends - starts)] = 1
        return cls(TokenBatch(sentences, word_ids, lengths, marker_ids), starts, ends)

    @property
    def lengths(self) -> IntArray:
        return self.token_batch.lengths

    def compute_distances(self) -> IntArray:
        """(tokens,): each token's signed distance from its window's mention."""
        starts, ends = np.repeat(self.starts, self.lengths), np.repeat(self.ends, self.lengths)
        return compute_span_distances(np.arange(len(starts)), starts, ends)

    def get_mention_tokens(self, margin: int, max_length: int) -> tuple[IntArray, IntArray]:
        """The token indices of each mention with `margin` more on each side, and their counts.

        A position outside the window has the index -1.
        """
        lengths = np.minimum(self.ends - self.starts + 2 * margin, max_length)
        indices = concatenate_ranges(self.starts - margin, lengths)
        offsets = lengths_to_offsets(self.lengths)
        starts, ends = np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:], lengths)
        return np.where((starts <= indices) & (indices < ends), indices, -1), lengths


def get_block_ids(corpus: MentionCorpus, indices: IntArray) -> IntArray:
    """Equal for the mentions that start in one block of `_BLOCK_LENGTH` tokens of one sentence."""
    sentences = corpus.sentences
    sentence_ids = sentences.canonical_sentence_ids[corpus.sentence_indices[indices]]
    return (
        sentences.offsets[sentence_ids] + corpus.spans[indices, 0] // _BLOCK_LENGTH * _BLOCK_LENGTH
    )


def make_shared_passages(
    corpus: MentionCorpus, indices: IntArray, windows: Windows, margin: int
) -> tuple[TokenBatch, IntArray]:
    """One passage per block that has a mention, and the index in them of each token of `windows`.

    A passage is a block with `margin` tokens on each side, which is usually the whole sentence.
    It does not depend on the other mentions. `margin` must be at least the length of a window.
    """
    _, first, passage_ids = np.unique(get_block_ids(corpus, indices), True, True)
    sentences, sentence_indices = corpus.sentences, corpus.sentence_indices[indices[first]]
    mention_starts = corpus.spans[indices, 0]
    block_starts = mention_starts[first] // _BLOCK_LENGTH * _BLOCK_LENGTH
    starts = np.maximum(block_starts - margin, 0)
    ends = np.minimum(block_starts + _BLOCK_LENGTH + margin, sentences.lengths[sentence_indices])
    lengths = ends - starts
    word_ids = sentences.word_ids[
        concatenate_ranges(sentences.offsets[sentence_indices] + starts, lengths)
    ]
    window_starts = mention_starts - (windows.starts - lengths_to_offsets(windows.lengths)[:-1])
    shifts = (lengths_to_offsets(lengths)[:-1] - starts)[passage_ids]
    token_indices = concatenate_ranges(window_starts + shifts, windows.lengths)
    marker_ids = np.zeros(len(word_ids), np.int64)
    marker_ids[token_indices[windows.token_batch.entity_marker_ids > 0]] = 1
    return TokenBatch(sentences, word_ids, lengths, marker_ids), token_indices
