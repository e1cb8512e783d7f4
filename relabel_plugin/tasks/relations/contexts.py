"""The tokens that the network encodes for a batch of sentences and their entity pairs."""

from dataclasses import dataclass

import numpy as np

from relabel_plugin.corpus.arrays import (
    IntArray,
    TokenBatch,
    compute_span_distances,
    concatenate_ranges,
    lengths_to_offsets,
)
from relabel_plugin.tasks.relations.corpus import BagCorpus


@dataclass
class Contexts:
    """Concatenated sentences, with each token's signed distance from the two entities."""

    token_batch: TokenBatch
    head_distances: IntArray  # (tokens,)
    tail_distances: IntArray  # (tokens,)

    @classmethod
    def from_corpus(cls, corpus: BagCorpus, indices: IntArray, max_length: int) -> "Contexts":
        """A longer sentence keeps its entities and `max_length / 4` tokens on each side of each."""
        sentences = corpus.sentences
        lengths = sentences.lengths[indices]
        positions = concatenate_ranges(np.zeros_like(lengths), lengths)
        word_ids = sentences.word_ids[np.repeat(sentences.offsets[indices], lengths) + positions]
        span_offsets = np.repeat(corpus.spans[indices].T, lengths, axis=1)
        head = compute_span_distances(positions, *span_offsets[:2])
        tail = compute_span_distances(positions, *span_offsets[2:])
        if lengths.max() > max_length:
            is_near = np.minimum(abs(head), abs(tail)) <= max_length // 4
            mask = is_near | np.repeat(lengths <= max_length, lengths)
            lengths = np.add.reduceat(mask, lengths_to_offsets(lengths)[:-1])
            word_ids, head, tail = word_ids[mask], head[mask], tail[mask]
        marker_ids = (head == 0) + 2 * (tail == 0)
        return cls(TokenBatch(sentences, word_ids, lengths, marker_ids), head, tail)

    @property
    def lengths(self) -> IntArray:
        return self.token_batch.lengths

    def compute_segment_lengths(self) -> IntArray:
        """(sentences, 3): tokens to the end of the first entity, of the second, and the rest."""
        starts = lengths_to_offsets(self.lengths)[:-1]
        head_end = np.add.reduceat(self.head_distances <= 0, starts)
        tail_end = np.add.reduceat(self.tail_distances <= 0, starts)
        first, second = np.minimum(head_end, tail_end), np.maximum(head_end, tail_end)
        return np.column_stack([first, second - first, self.lengths - second])
