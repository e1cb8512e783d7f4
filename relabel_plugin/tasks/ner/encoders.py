"""The perceptron that scores spans from token features."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, Sentences, lengths_to_offsets
from relabel_plugin.nn.layers import Dropout
from relabel_plugin.nn.precision import to_autocast_dtype
from relabel_plugin.nn.segments import to_device
from relabel_plugin.tasks.ner.ranges import list_range_tokens

MAX_SPAN_LENGTH = 32
_ROW_MULTIPLE = 64  # oneDNN compiles a kernel for each distinct shape
_INITIAL_OUTSIDE_LOGIT = 3.0


class Spans(NamedTuple):
    """Indices into the features of some tokens, from 1. The index 0 is a vector of zeros."""

    starts: Tensor  # (distinct starts, 2): the previous and the first token
    ends: Tensor  # (distinct ends, 2): the last and the following token
    inner: Tensor  # (distinct tokens in spans,)
    start_rows: Tensor  # (spans,) into `starts`
    end_rows: Tensor  # (spans,) into `ends`
    inner_rows: Tensor  # the tokens of all spans, into `inner`
    inner_offsets: Tensor  # (spans,) into `inner_rows`
    lengths: Tensor  # (spans,)

    def gather_features(self, features: Tensor) -> list[Tensor]:
        """From (tokens, dim) to the concatenated features of `starts`, `ends` and `inner`."""
        table = functional.pad(to_autocast_dtype(features), (0, 0, 1, 0))
        return [table.index_select(0, rows.flatten()).view(len(rows), -1) for rows in self[:3]]

    def average_inner(self, values: Tensor) -> Tensor:
        """From a row for each of `inner` to each span's mean, (spans, dim)."""
        return functional.embedding_bag(self.inner_rows, values, self.inner_offsets)


def collate_spans(
    sentences: Sentences, ranges: IntArray, device: torch.device
) -> tuple[IntArray, Spans]:
    """The ascending indices of the tokens that the spans need, each once, and `Spans` into them."""
    lengths = ranges[:, 1] - ranges[:, 0]
    starts, start_rows = np.unique(ranges[:, 0], return_inverse=True)
    lasts, end_rows = np.unique(ranges[:, 1] - 1, return_inverse=True)
    inner, inner_rows = np.unique(list_range_tokens(ranges), return_inverse=True)
    first_tokens = sentences.offsets[sentences.find_sentence_indices(starts)]
    limits = sentences.offsets[sentences.find_sentence_indices(lasts) + 1]
    previous = np.where(starts > first_tokens, starts - 1, -1)
    following = np.where(lasts + 1 < limits, lasts + 1, -1)
    tokens = np.unique(np.concatenate([[-1], previous, following, inner]))
    groups = np.column_stack([previous, starts]), np.column_stack([lasts, following]), inner
    padded = (np.resize(g, (len(g) + -len(g) % _ROW_MULTIPLE, *g.shape[1:])) for g in groups)
    rows = start_rows, end_rows, inner_rows, lengths_to_offsets(lengths)[:-1], lengths
    return tokens[1:], Spans(
        *(to_device(x, device) for x in (*map(tokens.searchsorted, padded), *rows))
    )


class SpanScorer(nn.Module):
    """One hidden layer on a span's first, last and mean token, its two neighbors and its length.

    The layer is applied to tokens before they are gathered, so a span costs no matrix product.
    `head_count` independent perceptrons are computed together.
    """

    def __init__(
        self,
        input_dim: int,
        hidden_size: int,
        class_count: int,
        outside_index: int,
        input_dropout: float,
        head_count: int = 1,
    ) -> None:
        super().__init__()

        def make_weights(*shape: int, scale: float = 0.5 / (5 * input_dim) ** 0.5) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape) * scale)

        size = head_count * hidden_size
        self.start_weights = make_weights(2 * input_dim, size)
        self.end_weights = make_weights(2 * input_dim, size)
        self.inner_weights = make_weights(input_dim, size)
        self.length_bias = nn.Parameter(torch.zeros(MAX_SPAN_LENGTH, size))
        self.output_weights = make_weights(
            head_count, hidden_size, class_count, scale=hidden_size**-0.5
        )
        is_outside = torch.arange(class_count).expand(head_count, 1, -1) == outside_index
        self.output_bias = nn.Parameter(is_outside * _INITIAL_OUTSIDE_LOGIT)
        self.input_dropout, self.dropout = Dropout(input_dropout), Dropout(0.1)

    def forward(self, inputs: tuple[Tensor, Spans]) -> Tensor:
        """From (tokens, input_dim) features and their spans to (heads, spans, classes) logits."""
        features, spans = inputs
        starts, ends, inner = spans.gather_features(features)
        inner = (self.input_dropout(inner) @ self.inner_weights).float()
        starts = (self.input_dropout(starts) @ self.start_weights).float()
        ends = (self.input_dropout(ends) @ self.end_weights).float()
        hidden = spans.average_inner(inner) + starts.index_select(0, spans.start_rows)
        hidden += ends.index_select(0, spans.end_rows)
        hidden += self.length_bias.index_select(0, spans.lengths.clamp(max=MAX_SPAN_LENGTH) - 1)
        hidden = self.dropout(hidden.relu_()).unflatten(1, (len(self.output_bias), -1))
        with torch.autocast(hidden.device.type, enabled=False):
            return torch.baddbmm(self.output_bias, hidden.transpose(0, 1), self.output_weights)
