"""The token windows that the network encodes for a batch of mentions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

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
    """One window per mention, concatenated. The tensors are on the CPU, as torch's lengths are."""

    lengths: Tensor  # (mentions,)
    starts: Tensor  # (mentions,) into the concatenated tokens
    ends: Tensor  # (mentions,)
    distances: Tensor  # (tokens,): the signed distance from the window's mention
    static_word_ids: Tensor | None = None  # (tokens,); set if equal ids have equal vectors

    def get_mention_tokens(self, margin: int, max_length: int) -> tuple[Tensor, Tensor]:
        """The token indices of each mention with `margin` more on each side, and their counts.

        A position outside the window has the index -1.
        """
        counts = (self.ends - self.starts + 2 * margin).clamp(max=max_length)
        steps, limits = torch.arange(max_length), self.lengths.cumsum(0).unsqueeze(1)
        indices = self.starts.unsqueeze(1) - margin + steps  # (mentions, steps)
        is_inside = (limits - self.lengths.unsqueeze(1) <= indices) & (indices < limits)
        return indices.where(is_inside, -1)[steps < counts.unsqueeze(1)], counts


def collate_windows(
    corpus: MentionCorpus, indices: IntArray, left: int, right: int, max_length: int
) -> tuple[TokenBatch, Windows]:
    sentences, sentence_indices = corpus.sentences, corpus.sentence_indices[indices]
    starts, ends = corpus.spans[indices].T
    window_starts = np.maximum(starts - left, 0)
    window_ends = np.minimum(ends + right, sentences.lengths[sentence_indices])
    lengths = np.minimum(window_ends - window_starts, max_length)
    offsets = sentences.offsets[sentence_indices] + window_starts
    word_ids = sentences.word_ids[concatenate_ranges(offsets, lengths)]
    shift = lengths_to_offsets(lengths)[:-1] - window_starts
    starts, ends = starts + shift, np.minimum(ends, window_starts + lengths) + shift
    positions = np.arange(len(word_ids))
    distances = compute_span_distances(positions, starts.repeat(lengths), ends.repeat(lengths))
    batch = TokenBatch(sentences, word_ids, lengths, (distances == 0).astype(np.int64))
    return batch, Windows(*map(torch.from_numpy, (lengths, starts, ends, distances)))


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
    window_lengths, distances = windows.lengths.numpy(), windows.distances.numpy()
    window_starts = mention_starts + distances[lengths_to_offsets(window_lengths)[:-1]]
    shifts = (lengths_to_offsets(lengths)[:-1] - starts)[passage_ids]
    token_indices = concatenate_ranges(window_starts + shifts, window_lengths)
    marker_ids = np.zeros(len(word_ids), np.int64)
    marker_ids[token_indices[distances == 0]] = 1
    return TokenBatch(sentences, word_ids, lengths, marker_ids), token_indices
