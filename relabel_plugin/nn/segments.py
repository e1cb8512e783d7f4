"""Reductions over consecutive segments of rows, which replace padding and masks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Indices are computed on the host and copied without synchronizing a CUDA device."""
    return torch.as_tensor(array).to(device, non_blocking=device.type == "cuda")


@dataclass
class Segments:
    """Row i of a (rows, dim) tensor belongs to segment `segment_ids[i]`."""

    segment_ids: Tensor
    count: int

    @classmethod
    def from_lengths(cls, lengths: IntArray | Tensor, device: torch.device) -> "Segments":
        return cls(
            to_device(torch.repeat_interleave(torch.as_tensor(lengths)), device), len(lengths)
        )

    def broadcast_to_rows(self, segment_values: Tensor) -> Tensor:
        return segment_values.index_select(0, self.segment_ids)

    def sum(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.count, values.shape[1]).index_add_(0, self.segment_ids, values)

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.sum(values.new_ones(len(values), 1)).clamp(min=1)

    def softmax(self, values: Tensor) -> Tensor:
        """Over the rows of each segment, separately for each column."""
        weights = (values - self.broadcast_to_rows(self._reduce_max(values.detach()))).exp()
        return weights / self.broadcast_to_rows(self.sum(weights))

    def max(self, values: Tensor) -> Tensor:
        """In float32, with 0 for an empty segment. Of tied rows, the last gets the gradient."""
        if not values.requires_grad:
            return self._reduce_max(values.float())
        # The backward pass of `gather` is much cheaper than that of torch's segment reductions.
        row_indices = self.find_maxima(values)[1].long()
        return values.gather(0, row_indices.clamp(min=0)).float() * (row_indices >= 0)

    def find_maxima(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """`max` without a gradient, and the int32 row of each value; -1 for an empty segment."""
        values = values.detach().float()
        maxima = self._reduce_max(values)
        row_numbers = torch.arange(1, len(values) + 1, device=values.device).float().unsqueeze(1)
        is_max = self.broadcast_to_rows(maxima).eq_(values)
        return maxima, self._reduce_max(is_max.mul_(row_numbers)).int().sub_(1)

    def _reduce_max(self, values: Tensor) -> Tensor:
        index = self.segment_ids.unsqueeze(1).expand_as(values)
        output = values.new_zeros(self.count, values.shape[1])
        return output.scatter_reduce_(0, index, values, "amax", include_self=False)
