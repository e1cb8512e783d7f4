"""The tensors that describe the pairs of a batch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import (
    IntArray,
    TokenBatch,
    concatenate_ranges,
    lengths_to_offsets,
)
from relabel_plugin.nn.layers import make_host_rng
from relabel_plugin.nn.segments import Segments, to_device
from relabel_plugin.tasks.facts.corpus import PairCorpus

TYPE_COUNT = 32  # the first stands for any type that has no id
MARKER_COUNT = 2 + 4 * TYPE_COUNT  # see `_compute_marker_ids`
_ENTITY_BUCKET_COUNTS = (TYPE_COUNT, 8, 4, 4)  # type, mentions, rank, first sentence
_OCCURRENCE_BUCKET_COUNTS = (17, 7)  # the signed distance in tokens, and in sentences
ENTITY_FEATURE_COUNT, OCCURRENCE_FEATURE_COUNT = map(
    sum, (_ENTITY_BUCKET_COUNTS, _OCCURRENCE_BUCKET_COUNTS)
)
_CONTEXT_LENGTH = 3
_MAX_GAP_LENGTH = 24  # of the tokens between two mentions, the last so many represent them


class TokenRanges(NamedTuple):
    """The arguments of `embedding_bag`."""

    indices: Tensor
    offsets: Tensor

    @classmethod
    def from_bounds(cls, starts: IntArray, ends: IntArray, device: torch.device) -> "TokenRanges":
        lengths = np.maximum(ends - starts, 0)
        arrays = concatenate_ranges(starts, lengths), lengths_to_offsets(lengths)[:-1]
        return cls(*(to_device(array, device) for array in arrays))

    def compute_means(self, tokens: Tensor) -> Tensor:
        """From (tokens, dim) to (ranges, dim). The mean of an empty range is 0."""
        return torch.nn.functional.embedding_bag(self.indices, tokens, self.offsets)


class PairInputs(NamedTuple):
    """An occurrence is a mention of a pair's head with a mention of its tail."""

    mentions: TokenRanges
    contexts: TokenRanges  # by mention: the tokens before it
    entities: Segments  # of the mentions
    entity_features: Tensor  # (entities, 4), each below ENTITY_FEATURE_COUNT
    occurrences: Tensor  # (occurrences, 2) into the mentions
    occurrence_features: Tensor  # (occurrences, 2), each below OCCURRENCE_FEATURE_COUNT
    gaps: TokenRanges  # by occurrence
    pairs: Segments  # of the occurrences


def collate_pairs(
    corpus: PairCorpus,
    example_indices: IntArray,
    type_ids: Mapping[str, int],
    entity_dropout: float,
    device: torch.device,
) -> tuple[TokenBatch, PairInputs]:
    """The batch has each window once, with all its entities.

    entity_dropout: the probability of masking all mentions of an entity.
    """
    sentences, windows = corpus.sentences, np.unique(corpus.get_sentence_indices(example_indices))
    lengths = sentences.lengths[windows]
    word_ids = sentences.word_ids[concatenate_ranges(sentences.offsets[windows], lengths)]
    first_entities, ends = (np.searchsorted(corpus.entity_windows, windows + i) for i in (0, 1))
    entity_counts = ends - first_entities
    entities = concatenate_ranges(first_entities, entity_counts)
    mention_counts = corpus.mention_counts[entities]
    mentions = concatenate_ranges(corpus.mention_offsets[entities], mention_counts)
    bases = lengths_to_offsets(lengths)[:-1].repeat(entity_counts).repeat(mention_counts)
    spans = corpus.mention_tokens[mentions] + bases[:, None]  # in `word_ids`

    types = np.array([type_ids.get(corpus.entity_types[i] or "", 0) for i in entities.tolist()])
    is_capitalized = np.array([sentences.words[i][:1].isupper() for i in word_ids.tolist()])
    marker_ids = _compute_marker_ids(spans, types.repeat(mention_counts), is_capitalized)
    batch = TokenBatch(sentences, word_ids, lengths, marker_ids)
    if entity_dropout:
        is_masked = make_host_rng().random(len(entities)) < entity_dropout
        starts, ends = spans[is_masked.repeat(mention_counts)].T
        batch.token_dropout_mask = np.zeros(len(word_ids), bool)
        batch.token_dropout_mask[concatenate_ranges(starts, ends - starts)] = True

    entity_features = (
        types,
        (2 * np.log2(mention_counts)).astype(np.int64),
        entities - first_entities.repeat(entity_counts),
        corpus.mention_sentences[corpus.mention_offsets[entities]],
    )
    rows, counts = corpus.find_occurrences(example_indices, corpus.settings.max_occurrences)
    occurrences = np.searchsorted(mentions, rows)
    (head_starts, tail_starts), (head_ends, tail_ends) = spans[occurrences].T
    gap_starts, gap_ends = np.minimum(head_ends, tail_ends), np.maximum(head_starts, tail_starts)
    distances = np.sign(tail_starts - head_starts) * (np.maximum(gap_ends - gap_starts, 0) + 1)
    sentence_distances = np.diff(corpus.mention_sentences[rows])[:, 0]
    occurrence_features = _bucket_distances(distances, 8), _bucket_distances(sentence_distances, 3)
    context_starts = np.maximum(spans[:, 0] - _CONTEXT_LENGTH, bases)
    return batch, PairInputs(
        TokenRanges.from_bounds(spans[:, 0], spans[:, 1], device),
        TokenRanges.from_bounds(context_starts, spans[:, 0], device),
        Segments.from_lengths(mention_counts, device),
        to_device(_stack_buckets(entity_features, _ENTITY_BUCKET_COUNTS), device),
        to_device(occurrences, device),
        to_device(_stack_buckets(occurrence_features, _OCCURRENCE_BUCKET_COUNTS), device),
        TokenRanges.from_bounds(
            np.maximum(gap_starts, gap_ends - _MAX_GAP_LENGTH), gap_ends, device
        ),
        Segments.from_lengths(counts, device),
    )


def _compute_marker_ids(spans: IntArray, types: IntArray, is_capitalized: np.ndarray) -> IntArray:
    """(tokens,): the type of its mention, whether it starts one, and its case."""
    ids, lengths = np.zeros(len(is_capitalized), np.int64), spans[:, 1] - spans[:, 0]
    ids[concatenate_ranges(spans[:, 0], lengths)] = (2 * types + 1).repeat(lengths)
    ids[spans[:, 0]] = 2 * types + 2
    return 2 * ids + is_capitalized


def _bucket_distances(distances: IntArray, limit: int) -> IntArray:
    """On a logarithmic scale, from 0 to 2 * `limit`."""
    magnitudes = np.minimum(np.ceil(np.log2(np.abs(distances) + 1)), limit).astype(np.int64)
    return limit + np.sign(distances) * magnitudes


def _stack_buckets(columns: tuple[IntArray, ...], counts: tuple[int, ...]) -> IntArray:
    """Each column is clipped to its count, and gets its own range of ids."""
    sizes = np.array(counts)
    return np.column_stack(columns).clip(0, sizes - 1) + lengths_to_offsets(sizes)[:-1]
