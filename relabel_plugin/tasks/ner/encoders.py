"""The perceptron that scores spans from fixed token features."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, Sentences, lengths_to_offsets
from relabel_plugin.nn.layers import Dropout
from relabel_plugin.nn.precision import to_autocast_dtype
from relabel_plugin.nn.segments import to_device
from relabel_plugin.tasks.ner.ranges import find_sentence_indices, list_range_tokens

FeatureReader = Callable[[IntArray], Tensor]  # from ascending token indices to (tokens, dim)

MAX_SPAN_LENGTH = 32
_ROW_MULTIPLE = 64
_INITIAL_OUTSIDE_LOGIT = 3.0


class SpanInputs:
    """The features of the tokens that some spans need. Each is read once, however many share it."""

    def __init__(
        self, sentences: Sentences, ranges: IntArray, read_features: FeatureReader
    ) -> None:
        self.lengths = ranges[:, 1] - ranges[:, 0]
        starts, self.start_rows = np.unique(ranges[:, 0], return_inverse=True)
        lasts, self.end_rows = np.unique(ranges[:, 1] - 1, return_inverse=True)
        inner, self.inner_rows = np.unique(list_range_tokens(ranges), return_inverse=True)
        first_tokens = sentences.offsets[find_sentence_indices(sentences, starts)]
        limits = sentences.offsets[find_sentence_indices(sentences, lasts) + 1]
        previous = np.where(starts > first_tokens, starts - 1, -1)  # -1 is a vector of zeros
        following = np.where(lasts + 1 < limits, lasts + 1, -1)
        groups = np.column_stack([previous, starts]), np.column_stack([lasts, following]), inner
        tokens = np.unique(np.concatenate([[-1], previous, following, inner]))
        features = functional.pad(to_autocast_dtype(read_features(tokens[1:])), (0, 0, 1, 0))
        # (distinct starts, 2 * dim), (distinct ends, 2 * dim) and (distinct tokens, dim)
        self.start_features, self.end_features, self.inner_features = (
            _gather_rows(features, np.searchsorted(tokens, group)) for group in groups
        )

    def average_inner(self, values: Tensor) -> Tensor:
        """From (distinct tokens, dim) to each span's mean, (spans, dim)."""
        arrays = self.inner_rows, lengths_to_offsets(self.lengths)[:-1]
        rows, offsets = (to_device(array, values.device) for array in arrays)
        return functional.embedding_bag(rows, values, offsets)


def _gather_rows(features: Tensor, rows: IntArray) -> Tensor:
    """Padded with unused rows, because oneDNN compiles a kernel for each distinct shape."""
    rows = np.resize(rows, (len(rows) + -len(rows) % _ROW_MULTIPLE, *rows.shape[1:]))
    return features.index_select(0, to_device(rows.ravel(), features.device)).view(len(rows), -1)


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

    def forward(self, inputs: SpanInputs) -> Tensor:  # (heads, spans, classes), in float32
        def project(features: Tensor, weights: Tensor) -> Tensor:
            return (self.input_dropout(features) @ weights).float()

        hidden = inputs.average_inner(project(inputs.inner_features, self.inner_weights))
        for table, rows in (
            (project(inputs.start_features, self.start_weights), inputs.start_rows),
            (project(inputs.end_features, self.end_weights), inputs.end_rows),
            (self.length_bias, np.minimum(inputs.lengths, MAX_SPAN_LENGTH) - 1),
        ):
            hidden = hidden + table.index_select(0, to_device(rows, table.device))
        hidden = self.dropout(hidden.relu_()).unflatten(1, (len(self.output_bias), -1))
        with torch.autocast(hidden.device.type, enabled=False):
            return torch.baddbmm(self.output_bias, hidden.transpose(0, 1), self.output_weights)
