"""Spans as (spans, 2) ranges of the token indices of a whole corpus."""

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray, Sentences, concatenate_ranges

_LENGTH_EXPONENT = -0.8  # of the distribution of sampled spans


def encode_ranges(ranges: IntArray) -> IntArray:
    """(spans,): keys that sort by start, then by end."""
    return (ranges[:, 0] << 20) + ranges[:, 1] - ranges[:, 0]


def list_range_tokens(ranges: IntArray) -> IntArray:
    """The concatenated token indices of all ranges."""
    return concatenate_ranges(ranges[:, 0], ranges[:, 1] - ranges[:, 0])


def enumerate_ranges(sentences: Sentences, starts: IntArray, max_length: int) -> IntArray:
    """Every span that begins at one of `starts` and lies within a sentence, by start and end."""
    limits = sentences.offsets[sentences.find_sentence_indices(starts) + 1]
    counts = np.minimum(limits - starts, max_length)
    return np.column_stack([starts.repeat(counts), concatenate_ranges(starts + 1, counts)])


def sample_ranges(
    sentences: Sentences, starts: IntArray, max_length: int, rng: np.random.Generator
) -> IntArray:
    """A span of random length from each of `starts`, if it fits. Short ones are more probable."""
    weights = np.arange(1, max_length + 1) ** _LENGTH_EXPONENT
    ends = starts + 1 + rng.choice(max_length, len(starts), p=weights / weights.sum())
    limits = sentences.offsets[sentences.find_sentence_indices(starts) + 1]
    return np.column_stack([starts, ends])[ends <= limits]


def match_ranges(ranges: IntArray, sorted_keys: IntArray) -> NDArray[np.bool_]:
    """(spans,): whether each range is among `sorted_keys`, which are from `encode_ranges`."""
    keys = encode_ranges(ranges)
    return np.searchsorted(sorted_keys, keys, "right") > np.searchsorted(sorted_keys, keys)
