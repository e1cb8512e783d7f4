"""NFETC's layers (Xu and Barbosa 2018; section 2.2 of Zhang et al. 2020)."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.nn.layers import Dropout, make_xavier_linear
from relabel_plugin.nn.packed_lstm import pack_sequences, run_packed_lstm, run_packed_lstm_on_tables
from relabel_plugin.nn.padding import Padding
from relabel_plugin.nn.precision import to_autocast_dtype
from relabel_plugin.nn.registry import Component
from relabel_plugin.nn.segments import Segments, to_device
from relabel_plugin.nn.stock import AllenNlpEncoder
from relabel_plugin.tasks.entity_typing.windows import Windows

_FORWARD_LSTM, _BACKWARD_LSTM = "rightward", "leftward"  # the state-dict keys
_MIN_PACKED_HIDDEN_SIZE = 128  # below it, the cost of a Python loop dominates


class MentionEncoder(nn.Module, Component, namespace="mention_encoders"):
    """`forward(words, windows)` maps (tokens, input_dim) word vectors to (mentions, output_dim).

    The constructor receives `input_dim`.
    """

    output_dim: int


class FlatLstm(nn.Module):
    """A unidirectional LSTM over concatenated sequences.

    torch's packed sequences do not use the fast CPU kernel, so it pads them into length buckets.
    A wide LSTM in float32 on a CPU is faster with `run_packed_lstm`.
    """

    def __init__(
        self, input_dim: int, hidden_size: int, input_dropout: float, output_dropout: float
    ) -> None:
        super().__init__()
        self.lstm = nn.LSTM(input_dim, hidden_size)
        self.input_dropout, self.output_dropout = Dropout(input_dropout), Dropout(output_dropout)
        # TensorFlow's initialization: Glorot over both matrices, and a forget bias of 1.
        bound = math.sqrt(6 / (input_dim + 5 * hidden_size))
        for name, parameter in self.lstm.named_parameters():
            if name.startswith("weight"):
                nn.init.uniform_(parameter, -bound, bound)
            else:
                nn.init.zeros_(parameter)
        nn.init.ones_(self.lstm.get_parameter("bias_ih_l0")[hidden_size : 2 * hidden_size])

    def forward(
        self, inputs: Tensor, lengths: IntArray, reverse: bool = False, last_only: bool = False
    ) -> Tensor:
        """The output at every token or, with `last_only`, at the end of each sequence."""
        token_indices = np.cumsum(lengths) - 1 if last_only else slice(None)
        run = self._run_packed if self.is_packed else self._run_padded
        return self.output_dropout(run(self.input_dropout(inputs), lengths, reverse, token_indices))

    @property
    def is_packed(self) -> bool:
        is_float32_cpu = next(self.parameters()).is_cpu and not torch.is_autocast_enabled("cpu")
        return is_float32_cpu and self.lstm.hidden_size >= _MIN_PACKED_HIDDEN_SIZE

    def run_on_tables(
        self, tables: list[Tensor], row_indices: IntArray, lengths: IntArray, reverse: bool = False
    ) -> Tensor:
        """`forward` without dropout or gradients; see `run_packed_lstm_on_tables`."""
        order, step_sizes = pack_sequences(lengths, reverse)
        outputs = run_packed_lstm_on_tables(self.lstm, tables, row_indices[order], step_sizes)
        return outputs.index_select(0, torch.from_numpy(order.argsort()))

    def _run_packed(
        self, inputs: Tensor, lengths: IntArray, reverse: bool, token_indices: IntArray | slice
    ) -> Tensor:
        order, step_sizes = pack_sequences(lengths, reverse)
        packed = inputs.index_select(0, torch.from_numpy(order))
        outputs = run_packed_lstm(self.lstm, packed, step_sizes)
        return outputs.index_select(0, torch.from_numpy(order.argsort()[token_indices]))

    def _run_padded(
        self, inputs: Tensor, lengths: IntArray, reverse: bool, token_indices: IntArray | slice
    ) -> Tensor:
        call_cost = 100 + self.lstm.hidden_size / 2
        padding = Padding.from_lengths(lengths, inputs.device, call_cost, 32, reverse)
        buckets = padding.pad(inputs)
        if inputs.is_cuda:  # autocast runs cuDNN's LSTM in float16, which needs loss scaling
            with torch.autocast("cuda", enabled=False):
                outputs = [self.lstm(bucket.float())[0] for bucket in buckets]
        else:
            outputs = [self.lstm(bucket)[0] for bucket in buckets]
        return padding.unpad(outputs, token_indices)


@MentionEncoder.register("bilstm_attention")
class BiLstmAttention(MentionEncoder):
    """The context encoder: attention over a BiLSTM of word and position embeddings."""

    def __init__(
        self,
        input_dim: int,
        hidden_size: int,
        position_dim: int,
        input_dropout: float = 0.0,
        output_dropout: float = 0.0,
        max_distance: int = 30,
        train_positions: bool = False,
        activation: Literal["tanh", "relu"] = "tanh",
    ) -> None:
        super().__init__()
        self._activation = getattr(torch, activation)
        self.output_dim = hidden_size
        self.max_distance = max_distance
        positions = torch.rand(2 * max_distance + 1, position_dim)
        self.positions = nn.Parameter(positions, requires_grad=train_positions)
        for name in (_FORWARD_LSTM, _BACKWARD_LSTM):
            lstm = FlatLstm(input_dim + position_dim, hidden_size, input_dropout, output_dropout)
            self.add_module(name, lstm)
        self.query = nn.Parameter(nn.init.xavier_uniform_(torch.empty(hidden_size, 1)))

    def forward(self, words: Tensor, windows: Windows) -> Tensor:
        distances = windows.distances.clip(-self.max_distance, self.max_distance)
        states = self._run_lstms(words, distances + self.max_distance, windows)
        states = self._activation(states)
        segments = Segments.from_lengths(windows.lengths, words.device)
        weights = segments.softmax((states @ self.query).float())  # (tokens, 1)
        return segments.sum(states.float() * weights)

    def _run_lstms(self, words: Tensor, position_indices: Tensor, windows: Windows) -> Tensor:
        """(tokens, hidden_size): the sum of both directions."""
        lstms: list[Any] = list(map(self.get_submodule, (_FORWARD_LSTM, _BACKWARD_LSTM)))
        is_inference = not (self.training or torch.is_grad_enabled())
        if is_inference and windows.static_word_ids is not None and lstms[0].is_packed:
            _, first_tokens, word_indices = np.unique(windows.static_word_ids.numpy(), True, True)
            tables = [words[torch.from_numpy(first_tokens)], self.positions]
            rows = np.column_stack([word_indices, position_indices.numpy()])
            runs = [partial(lstm.run_on_tables, tables, rows) for lstm in lstms]
        else:
            positions = self.positions.index_select(0, to_device(position_indices, words.device))
            inputs = torch.cat([to_autocast_dtype(words), to_autocast_dtype(positions)], 1)
            runs = [partial(lstm, inputs) for lstm in lstms]
        lengths = windows.lengths.numpy()
        return runs[0](lengths) + runs[1](lengths, reverse=True)


@MentionEncoder.register("mention_lstm")
class MentionLstm(MentionEncoder):
    """The last state of an LSTM over the mention and one token on each side."""

    def __init__(
        self,
        input_dim: int,
        hidden_size: int,
        input_dropout: float = 0.0,
        output_dropout: float = 0.0,
        max_length: int = 15,
    ) -> None:
        super().__init__()
        self.output_dim = hidden_size
        self.max_length = max_length
        self.lstm = FlatLstm(input_dim, hidden_size, input_dropout, output_dropout)

    def forward(self, words: Tensor, windows: Windows) -> Tensor:
        indices, lengths = windows.get_mention_tokens(1, self.max_length)
        inputs = words.index_select(0, to_device(indices.clip(min=0), words.device))
        inputs = inputs * to_device(indices[:, None] >= 0, words.device)  # zero outside the window
        return self.lstm(to_autocast_dtype(inputs), lengths.numpy(), last_only=True).float()


@MentionEncoder.register("mention_average")
class MentionAverage(MentionEncoder):
    """The mean of the mention's word vectors."""

    def __init__(self, input_dim: int, max_length: int = 13) -> None:
        super().__init__()
        self.output_dim = input_dim
        self.max_length = max_length

    def forward(self, words: Tensor, windows: Windows) -> Tensor:
        indices, lengths = windows.get_mention_tokens(0, self.max_length)
        inputs = words.index_select(0, to_device(indices, words.device))
        return Segments.from_lengths(lengths, words.device).mean(inputs)


@MentionEncoder.register("allennlp")
class AllenNlpMentionEncoder(AllenNlpEncoder, MentionEncoder):
    """Stock AllenNLP encoders over the mention's window."""

    ENTITY_COUNT = 1

    def forward(self, words: Tensor, windows: Windows) -> Tensor:
        return self.encode(words, windows.lengths, [windows.distances])


class Mlp(nn.Module):
    """The layers between the concatenated encodings and the classifier."""

    def __init__(
        self,
        input_dim: int,
        hidden_sizes: list[int],
        dropout: float = 0.0,
        rectify: bool = True,
        batch_norm: bool = True,
    ) -> None:
        super().__init__()
        make_norm = partial(nn.BatchNorm1d if batch_norm else nn.Identity, eps=1e-3)
        layers: list[nn.Module] = [nn.ReLU()] if rectify else []
        layers += [Dropout(dropout), make_norm(input_dim)]
        for size in hidden_sizes:
            layers += [make_xavier_linear(input_dim, size), make_norm(size)]
            layers += [nn.ReLU(), Dropout(dropout)]
            input_dim = size
        self.layers = nn.Sequential(*layers)
        self.output_dim = input_dim

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).float()
