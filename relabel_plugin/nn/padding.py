"""Length bucketing, for layers that require padded input."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray, concatenate_ranges, lengths_to_offsets
from relabel_plugin.nn.segments import to_device


@dataclass
class PaddedBucket:
    token_indices: IntArray  # (steps, sequences) into the flat tokens; padding repeats a token
    mask: np.ndarray  # (steps, sequences): False at padding


@dataclass
class Padding:
    """Concatenated sequences, regrouped into a few buckets of similar length."""

    buckets: list[PaddedBucket]
    padded_positions: IntArray  # (tokens,) into the flattened and concatenated buckets

    @classmethod
    def from_lengths(
        cls, lengths: IntArray, call_cost: float, multiple: int, reverse: bool = False
    ) -> "Padding":
        """Split a bucket if that removes more than `call_cost` padding positions.

        Every bucket but the last holds a multiple of `multiple` sequences, so kernel shapes recur.
        """
        starts, order = lengths_to_offsets(lengths), np.argsort(lengths, kind="stable")
        bases, strides = np.empty_like(lengths), np.empty_like(lengths)
        buckets, offset = [], 0
        for group in _split_by_length(order, lengths, call_cost, multiple):
            length = lengths[group]
            steps = np.arange(length[-1])[:, None]
            positions = np.minimum(steps, length - 1)
            token_indices = starts[group] + (length - 1 - positions if reverse else positions)
            buckets.append(PaddedBucket(token_indices, steps < length))
            bases[group], strides[group] = offset + np.arange(len(group)), len(group)
            offset += token_indices.size
        step = concatenate_ranges(np.zeros_like(lengths), lengths)
        if reverse:
            step = np.repeat(lengths, lengths) - 1 - step
        return cls(buckets, np.repeat(bases, lengths) + step * np.repeat(strides, lengths))

    def pad(self, flat: Tensor) -> list[Tensor]:
        """From (tokens, ...) to one (steps, sequences, ...) tensor per bucket."""
        indices = [bucket.token_indices for bucket in self.buckets]
        padded = flat.index_select(0, to_device(np.concatenate(indices, None), flat.device))
        parts = padded.split([index.size for index in indices])
        return [part.unflatten(0, index.shape) for part, index in zip(parts, indices, strict=True)]

    def unpad(self, padded: list[Tensor], token_indices: IntArray | slice = slice(None)) -> Tensor:
        """The inverse of `pad`, restricted to `token_indices`."""
        flat = torch.cat([part.flatten(0, 1) for part in padded])
        return flat.index_select(0, to_device(self.padded_positions[token_indices], flat.device))


def _split_by_length(
    order: IntArray, lengths: IntArray, call_cost: float, multiple: int
) -> list[IntArray]:
    split_points = np.arange(multiple, len(order), multiple)
    savings = split_points * (lengths[order[-1]] - lengths[order[split_points - 1]])
    if not len(split_points) or savings.max() <= call_cost:
        return [order]
    parts = np.split(order, [split_points[savings.argmax()]])
    return [group for p in parts for group in _split_by_length(p, lengths, call_cost, multiple)]
