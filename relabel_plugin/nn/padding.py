"""Length bucketing, for layers that require padded input."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray, concatenate_ranges, lengths_to_offsets
from relabel_plugin.nn.segments import to_device


@dataclass
class Padding:
    """Concatenated sequences, regrouped into a few buckets of similar length."""

    masks: list[Tensor]  # for each bucket, (steps, sequences): False at padding
    token_indices: Tensor  # of the flattened and concatenated buckets; padding repeats a token
    padded_positions: Tensor  # (tokens,) into the flattened and concatenated buckets

    @classmethod
    def from_lengths(
        cls,
        lengths: IntArray,
        device: torch.device,
        call_cost: float,
        multiple: int,
        reverse: bool = False,
    ) -> "Padding":
        """On a CPU, split a bucket if that removes more than `call_cost` padding positions.

        Every bucket but the last holds a multiple of `multiple` sequences, so kernel shapes recur.
        """
        starts, order = lengths_to_offsets(lengths), np.argsort(lengths, kind="stable")
        bases, strides = np.empty_like(lengths), np.empty_like(lengths)
        masks, indices, offset = [], [], 0
        call_cost = call_cost if device.type == "cpu" else np.inf
        for group in _split_by_length(order, lengths, call_cost, multiple):
            length = lengths[group]
            steps = np.arange(length[-1])[:, None]
            positions = np.minimum(steps, length - 1)
            indices.append(starts[group] + (length - 1 - positions if reverse else positions))
            masks.append(to_device(steps < length, device))
            bases[group], strides[group] = offset + np.arange(len(group)), len(group)
            offset += positions.size
        step = concatenate_ranges(np.zeros_like(lengths), lengths)
        if reverse:
            step = np.repeat(lengths, lengths) - 1 - step
        positions = np.repeat(bases, lengths) + step * np.repeat(strides, lengths)
        return cls(
            masks, *(to_device(a, device) for a in (np.concatenate(indices, None), positions))
        )

    def pad(self, flat: Tensor) -> list[Tensor]:
        """From (tokens, ...) to one (steps, sequences, ...) tensor per bucket."""
        parts = flat.index_select(0, self.token_indices).split([m.numel() for m in self.masks])
        return [part.unflatten(0, mask.shape) for part, mask in zip(parts, self.masks, strict=True)]

    def unpad(
        self, padded: list[Tensor], token_indices: Tensor | IntArray | slice = slice(None)
    ) -> Tensor:
        """The inverse of `pad`, restricted to `token_indices`."""
        flat = torch.cat([part.flatten(0, 1) for part in padded])
        return flat.index_select(0, self.padded_positions[token_indices])


def _split_by_length(
    order: IntArray, lengths: IntArray, call_cost: float, multiple: int
) -> list[IntArray]:
    split_points = np.arange(multiple, len(order), multiple)
    savings = split_points * (lengths[order[-1]] - lengths[order[split_points - 1]])
    if not len(split_points) or savings.max() <= call_cost:
        return [order]
    parts = np.split(order, [split_points[savings.argmax()]])
    return [group for p in parts for group in _split_by_length(p, lengths, call_cost, multiple)]
