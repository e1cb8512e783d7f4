"""A convolution followed by max pooling, with a sparse backward pass."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from relabel_plugin.nn.segments import Segments


def convolve_and_pool(tokens: Tensor, weight: Tensor, segments: Segments) -> Tensor:
    """(segments, filters), in float32: the maxima of the windows' products with each filter.

    tokens: (rows, dim). Window i starts at row i, and windows beyond `segments` are ignored.
    weight: (filters, window * dim).
    """
    if torch.is_grad_enabled():
        return _PooledConvolution.apply(tokens, weight, segments)
    return segments.max(_convolve(tokens, weight)[: len(segments.segment_ids)])


class _PooledConvolution(torch.autograd.Function):
    """Only one window of a segment has a gradient for a filter, so both products are sparse."""

    @staticmethod
    def forward(context: Any, tokens: Tensor, weight: Tensor, segments: Segments) -> Tensor:
        features = _convolve(tokens, weight)[: len(segments.segment_ids)]
        maxima, row_indices = segments.find_maxima(features)
        context.save_for_backward(tokens, weight, row_indices)
        return maxima

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        tokens, weight, row_indices = context.saved_tensors
        windows = _stack_windows(tokens.float(), weight.shape[1])
        # (filters, segments). An empty segment has the index -1.
        gradient = (gradient * (row_indices >= 0)).T.contiguous()
        row_indices = row_indices.clamp(min=0).T.contiguous()
        weight_gradient = _sum_weighted_rows(windows, row_indices, gradient)

        sorted_indices, order = row_indices.flatten().sort(stable=True)
        all_rows = torch.arange(len(windows), dtype=torch.int32, device=tokens.device)
        offsets = torch.searchsorted(sorted_indices, all_rows, out_int32=True)
        filter_indices = order.int().div_(row_indices.shape[1], rounding_mode="trunc")
        values = gradient.flatten().index_select(0, order)
        window_gradient = _sum_weighted_rows(weight.float(), filter_indices, values, offsets)
        token_gradient = window_gradient.new_zeros(tokens.shape)
        for shift, part in enumerate(window_gradient.split(tokens.shape[1], 1)):
            token_gradient[shift : shift + len(part)] += part
        return token_gradient, weight_gradient, None


def _convolve(tokens: Tensor, weight: Tensor) -> Tensor:  # (windows, filters)
    if not tokens.is_cpu:  # cuDNN would round to TF32
        return functional.linear(_stack_windows(tokens, weight.shape[1]), weight)
    # As channels-last images, oneDNN reads both operands in place.
    image = tokens[None, None].permute(0, 3, 1, 2)
    kernel = weight.view(len(weight), 1, -1, tokens.shape[1]).permute(0, 3, 1, 2)
    return functional.conv2d(image, kernel)[0, :, 0].T


def _stack_windows(tokens: Tensor, size: int) -> Tensor:  # (windows, size)
    return tokens.flatten().unfold(0, size, tokens.shape[1]).contiguous()


def _sum_weighted_rows(
    table: Tensor, indices: Tensor, weights: Tensor, offsets: Tensor | None = None
) -> Tensor:
    return functional.embedding_bag(
        indices, table.detach(), offsets, mode="sum", per_sample_weights=weights
    )
