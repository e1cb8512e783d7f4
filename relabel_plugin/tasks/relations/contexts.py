"""The tokens that the network encodes for a batch of sentences and their entity pairs."""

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
from relabel_plugin.tasks.relations.corpus import BagCorpus


@dataclass
class Contexts:
    """Concatenated sentences. The tensors are on the CPU, as torch's lengths are."""

    lengths: Tensor  # (sentences,)
    head_distances: Tensor  # (tokens,): the signed distance from the head
    tail_distances: Tensor  # (tokens,)
    # (sentences, 3): the tokens to the end of the first entity, of the second, and the rest
    segment_lengths: Tensor


def collate_contexts(
    corpus: BagCorpus, indices: IntArray, max_length: int
) -> tuple[TokenBatch, Contexts]:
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
    starts = lengths_to_offsets(lengths)[:-1]
    first, second = np.sort([np.add.reduceat(d <= 0, starts) for d in (head, tail)], 0)
    segment_lengths = np.column_stack([first, second - first, lengths - second])
    batch = TokenBatch(sentences, word_ids, lengths, (head == 0) + 2 * (tail == 0))
    return batch, Contexts(*map(torch.from_numpy, (lengths, head, tail, segment_lengths)))
