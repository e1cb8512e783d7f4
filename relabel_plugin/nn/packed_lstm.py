"""An LSTM over concatenated sequences, for float32 on a CPU.

Unlike oneDNN's kernel, it computes no padding and no gradient for frozen inputs.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import IntArray, concatenate_ranges, lengths_to_offsets


def pack_sequences(lengths: IntArray, reverse: bool) -> tuple[IntArray, list[int]]:
    """The token indices by step, then by descending sequence length, and each step's size."""
    order = np.argsort(-lengths, kind="stable")
    step_sizes = (lengths[:, None] > np.arange(lengths.max())).sum(0)
    sequences = order[concatenate_ranges(np.zeros_like(step_sizes), step_sizes)]
    steps = np.arange(len(step_sizes)).repeat(step_sizes)
    positions = lengths[sequences] - 1 - steps if reverse else steps
    return lengths_to_offsets(lengths)[sequences] + positions, step_sizes.tolist()


def run_packed_lstm(lstm: nn.LSTM, inputs: Tensor, step_sizes: list[int]) -> Tensor:
    """From (tokens, input_size) to (tokens, hidden_size), in the order of `pack_sequences`."""
    input_weight, hidden_weight, input_bias, hidden_bias = lstm.parameters()
    bias = input_bias + hidden_bias
    if torch.is_grad_enabled():
        return _PackedLstm.apply(inputs, input_weight, hidden_weight, bias, step_sizes)
    input_terms = _project_steps(inputs, input_weight, bias, step_sizes)
    return torch.cat([step.output for step in _iter_steps(input_terms, hidden_weight)])


@torch.no_grad()
def run_packed_lstm_on_tables(
    lstm: nn.LSTM, tables: list[Tensor], row_indices: IntArray, step_sizes: list[int]
) -> Tensor:
    """For inputs that concatenate a row of each table. It projects each row once, not each token.

    row_indices: (tokens, tables), in the order of `pack_sequences`.
    """
    input_weight, hidden_weight, input_bias, hidden_bias = lstm.parameters()
    weights = input_weight.split([table.shape[1] for table in tables], 1)
    projections = [table @ weight.T for table, weight in zip(tables, weights, strict=True)]
    projections[-1] += input_bias + hidden_bias
    offsets = lengths_to_offsets(np.array(list(map(len, tables))))[:-1]
    sum_rows = partial(nn.functional.embedding_bag, weight=torch.cat(projections), mode="sum")
    input_terms = map(sum_rows, torch.from_numpy(row_indices + offsets).split(step_sizes))
    return torch.cat([step.output for step in _iter_steps(input_terms, hidden_weight)])


class _Step(NamedTuple):
    gates: Tensor  # (sequences, 4 * hidden_size): input, forget, candidate and output, activated
    cell: Tensor
    activation: Tensor  # tanh(cell)
    output: Tensor


def _project_steps(
    inputs: Tensor, weight: Tensor, bias: Tensor, step_sizes: list[int]
) -> Iterator[Tensor]:
    return (bias.addmm(part, weight.T) for part in inputs.split(step_sizes))


def _iter_steps(input_terms: Iterable[Tensor], hidden_weight: Tensor) -> Iterator[_Step]:
    """input_terms: each step's projected inputs, with the bias. They are overwritten."""
    previous = None
    for gates in input_terms:
        size = len(gates)
        if previous is not None:
            gates.addmm_(previous.output[:size], hidden_weight.T)
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
        candidate.mul_(2)  # tanh(x) = 2 sigmoid(2x) - 1, and one contiguous pass is faster
        gates.sigmoid_()
        cell = input_gate * candidate.mul_(2).sub_(1)
        if previous is not None:
            cell.addcmul_(forget_gate, previous.cell[:size])
        activation = cell.mul(2).sigmoid_().mul_(2).sub_(1)
        yield (previous := _Step(gates, cell, activation, activation * output_gate))


class _PackedLstm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        inputs, input_weight, hidden_weight, bias, step_sizes = arguments
        context.save_for_backward(inputs, input_weight, hidden_weight, bias)
        input_terms = _project_steps(inputs, input_weight, bias, step_sizes)
        context.steps = list(_iter_steps(input_terms, hidden_weight))
        return torch.cat([step.output for step in context.steps])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """`d_x` is the gradient of x. The steps are consumed, so it can be called only once."""
        inputs, input_weight, hidden_weight, _ = context.saved_tensors
        steps = vars(context).pop("steps")
        sizes = [len(step.cell) for step in steps]
        d_input_weight, d_hidden_weight, d_bias = map(torch.zeros_like, context.saved_tensors[1:])
        d_inputs, d_outputs = [], gradient.clone().split(sizes)
        d_cells = torch.zeros_like(steps[0].cell)
        for step_inputs, d_output in zip(inputs.split(sizes)[::-1], d_outputs[::-1], strict=True):
            step, size = steps.pop(), len(d_output)
            previous_cell = steps[-1].cell[:size] if steps else 0.0
            d_gates = _backpropagate_gates(step, previous_cell, d_output, d_cells[:size])
            d_input_weight.addmm_(d_gates.T, step_inputs)
            d_bias += d_gates.sum(0)
            if context.needs_input_grad[0]:
                d_inputs.append(d_gates @ input_weight)
            if steps:
                d_hidden_weight.addmm_(d_gates.T, steps[-1].output[:size])
                d_outputs[len(steps) - 1][:size].addmm_(d_gates, hidden_weight)
        d_input = torch.cat(d_inputs[::-1]) if d_inputs else None
        return d_input, d_input_weight, d_hidden_weight, d_bias, None


def _backpropagate_gates(
    step: _Step, previous_cell: Tensor | float, d_output: Tensor, d_cell: Tensor
) -> Tensor:
    """The gradient before the activations. `d_cell` becomes that of the previous cell."""
    d_sigmoid, d_tanh = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
    input_gate, forget_gate, candidate, output_gate = step.gates.chunk(4, 1)
    d_gates = torch.empty_like(step.gates)
    parts = d_gates.chunk(4, 1)
    d_cell.addcmul_(d_tanh(d_output, step.activation), output_gate)
    d_sigmoid(d_cell * candidate, input_gate, grad_input=parts[0])
    d_sigmoid(d_cell * previous_cell, forget_gate, grad_input=parts[1])
    d_tanh(d_cell * input_gate, candidate, grad_input=parts[2])
    d_sigmoid(d_output * step.activation, output_gate, grad_input=parts[3])
    d_cell.mul_(forget_gate)
    return d_gates
