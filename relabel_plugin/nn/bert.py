"""BERT on concatenated sequences. Only attention operates on padded buckets.

It has the state dict of Hugging Face's model, whose modules take several seconds to import.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import torch
from more_itertools import constrained_batches
from torch import Tensor, nn
from torch.nn import functional

from relabel_plugin.nn.int8 import MIN_INT8_DIM, Int8Linear, has_int8
from relabel_plugin.nn.layers import Dropout
from relabel_plugin.nn.padding import Padding

_ROW_MULTIPLE = 32  # so that shapes recur: oneDNN compiles and caches a kernel for each
_SIMD_WIDTH = 32  # bfloat16 values in an AVX-512 register
_INT8_ROWS_PER_THREAD = 1024  # so that the activations stay in the cache
_MIN_FUSED_ATTENTION_LENGTH = 96  # on a shorter sequence, plain products are faster

_Function = Callable[[Tensor], Tensor]
_Reduction = Callable[[Sequence[Tensor]], Tensor]


def is_plain_bert(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta")
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config.get("hidden_act") == "gelu"
        and not config.get("is_decoder")
    )


class Bert(nn.Module):
    """config: the complete Hugging Face config. The weights must be loaded afterwards."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.config = SimpleNamespace(**config)
        self.embeddings: Any = _Embeddings(self.config)
        layers = nn.ModuleList(_Layer(self.config) for _ in range(self.config.num_hidden_layers))
        self.encoder: Any = nn.ModuleDict({"layer": layers})
        self.allows_int8 = False  # set only while the weights do not change
        self._int8_layers: list[list[_Function]] = []

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_int8_layers": []}  # packed weights cannot be pickled

    def train(self, mode: bool = True) -> Self:
        if mode and self._int8_layers:  # a loaded model is being fine-tuned
            self.allows_int8, self._int8_layers = False, []
        return super().train(mode)

    def uses_int8(self, device: torch.device) -> bool:
        is_wide = self.config.hidden_size >= MIN_INT8_DIM
        return self.allows_int8 and is_wide and not self.training and has_int8(device)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings.word_embeddings

    def forward(
        self, inputs: Tensor, positions: Tensor, padding: Padding, combine_layers: _Reduction
    ) -> Tensor:
        """From (subwords, dim) embeddings to (subwords or more, output_dim).

        positions: (subwords,), from 0 in each sequence.
        combine_layers: maps the hidden states of all layers to the output, row by row.
        """
        if self.uses_int8(inputs.device):
            return self._encode_in_int8(inputs, positions, combine_layers)
        extra = (0, -len(inputs) % _ROW_MULTIPLE)
        positions = functional.pad(positions, extra)
        states = [self.embeddings(functional.pad(inputs, (0, 0, *extra)), positions)]
        rows = torch.arange(len(positions), device=inputs.device).clamp(max=len(inputs) - 1)
        masks = [~mask.T[:, None, None] for mask in padding.masks]
        for layer in self.encoder.layer:
            attend = partial(layer.attend_to_buckets, padding, masks, rows)
            states.append(layer(states[-1], attend, layer.list_dense_layers()))
        return combine_layers(states)

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def _encode_in_int8(
        self, inputs: Tensor, positions: Tensor, combine_layers: _Reduction
    ) -> Tensor:
        """Nothing is padded: quantization would amplify the rounding that padding changes."""
        if not self._int8_layers:
            self._int8_layers = [layer.quantize() for layer in self.encoder.layer]
        starts = (positions == 0).nonzero().squeeze(1)
        all_lengths = starts.diff(append=torch.tensor([len(inputs)])).tolist()
        max_rows = _INT8_ROWS_PER_THREAD * torch.get_num_threads()
        outputs, end = [], 0
        for lengths in constrained_batches(all_lengths, max_rows, get_len=int, strict=False):
            rows = slice(end, end := end + sum(lengths))
            states = [self.embeddings(inputs[rows], positions[rows])]
            for layer, (projection, *dense_layers) in zip(
                self.encoder.layer, self._int8_layers, strict=True
            ):
                attend = partial(layer.attend_to_sequences, projection, lengths)
                states.append(layer(states[-1], attend, dense_layers))
            outputs.append(combine_layers(states))
        return torch.cat(outputs)


class _Embeddings(nn.Module):
    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__()
        self.word_embeddings, self.position_embeddings, self.token_type_embeddings = (
            nn.Embedding.from_pretrained(torch.zeros(size, config.hidden_size), freeze=False)
            for size in (config.vocab_size, config.max_position_embeddings, config.type_vocab_size)
        )
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)
        self._first_position = 0 if config.model_type == "bert" else config.pad_token_id + 1

    def forward(self, inputs: Tensor, positions: Tensor) -> Tensor:
        position_ids = positions + self._first_position
        inputs = inputs + self.token_type_embeddings.weight[0]
        return self.dropout(self.LayerNorm(inputs + self.position_embeddings(position_ids)))


class _Layer(nn.Module):
    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__()
        dim, inner_dim = config.hidden_size, config.intermediate_size
        projections = nn.ModuleDict({key: _Linear(dim, dim) for key in ("query", "key", "value")})
        self.attention: Any = nn.ModuleDict({"self": projections, "output": _Output(dim, config)})
        self.intermediate = nn.ModuleDict({"dense": _Linear(dim, inner_dim)})
        self.output = _Output(inner_dim, config)
        self.dropout = Dropout(config.attention_probs_dropout_prob)
        self._head_count = config.num_attention_heads

    def forward(
        self, states: Tensor, attend: _Function, dense_layers: Sequence[_Function]
    ) -> Tensor:
        """`dense_layers` are those of `list_dense_layers`, or their quantized copies."""
        merge_heads, expand, contract = dense_layers
        states = self.attention["output"](merge_heads(attend(states)), states)
        return self.output(contract(_apply_gelu(expand(states))), states)

    def list_dense_layers(self) -> list[Any]:
        return [self.attention["output"].dense, self.intermediate["dense"], self.output.dense]

    def quantize(self) -> list[_Function]:
        """The projection to queries, keys and values, and then the dense layers."""
        projection = Int8Linear(list(self.attention["self"].values()))
        merge_heads, expand, contract = (Int8Linear([x]) for x in self.list_dense_layers())
        return [
            projection,
            partial(merge_heads, inplace=True),
            expand,
            partial(contract, inplace=True),
        ]

    def attend_to_sequences(
        self, projection: _Function, lengths: Sequence[int], states: Tensor
    ) -> Tensor:
        inputs = projection(states).view(len(states), 3, self._head_count, -1)
        sequences = inputs.permute(1, 2, 0, 3).split(lengths, 2)
        return torch.cat([_attend_to_sequence(x).transpose(0, 1) for x in sequences]).flatten(1)

    def attend_to_buckets(
        self, padding: Padding, masks: list[Tensor], row_indices: Tensor, states: Tensor
    ) -> Tensor:
        query, key, value = (padding.pad(f(states)) for f in self.attention["self"].values())
        return padding.unpad(list(map(self._attend, query, key, value, masks)), row_indices)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, is_padding: Tensor) -> Tensor:
        """From and to (steps, sequences, dim). `is_padding` is (sequences, 1, 1, steps)."""
        query, key, value = (  # (sequences, heads, steps, head_dim)
            x.unflatten(2, (self._head_count, -1)).permute(1, 2, 0, 3) for x in (query, key, value)
        )
        if not self.dropout.p:  # the fused kernel is faster on long sequences, without dropout
            outputs = functional.scaled_dot_product_attention(query, key, value, ~is_padding)
            return outputs.permute(2, 0, 1, 3).flatten(2)
        scores = (query @ key.mT).mul_(query.shape[3] ** -0.5).masked_fill_(is_padding, -torch.inf)
        # With whole SIMD vectors in every row, rounding does not depend on the bucket's length.
        step_count = scores.shape[3]
        scores = functional.pad(scores, (0, -step_count % _SIMD_WIDTH), value=-torch.inf)
        weights = scores.softmax(3)[..., :step_count]
        return (self.dropout(weights) @ value).permute(2, 0, 1, 3).flatten(2)


class _Output(nn.Module):
    def __init__(self, input_dim: int, config: SimpleNamespace) -> None:
        super().__init__()
        self.dense = _Linear(input_dim, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)

    def forward(self, dense_outputs: Tensor, residual: Tensor) -> Tensor:
        outputs = self.dropout(dense_outputs)
        is_reusable = not outputs.requires_grad and outputs.dtype == residual.dtype
        return self.LayerNorm(outputs.add_(residual) if is_reusable else outputs + residual)


class _Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """The weights are loaded afterwards."""


def _apply_gelu(inputs: Tensor) -> Tensor:
    return functional.gelu(inputs) if inputs.requires_grad else torch.ops.aten.gelu_(inputs)


def _attend_to_sequence(inputs: Tensor) -> Tensor:
    """From (3, heads, steps, head_dim) queries, keys and values to (heads, steps, head_dim)."""
    if inputs.shape[2] >= _MIN_FUSED_ATTENTION_LENGTH:
        return functional.scaled_dot_product_attention(*inputs.unsqueeze(1))[0]
    query, key, value = inputs
    return torch.bmm(torch.bmm(query, key.mT).mul_(query.shape[2] ** -0.5).softmax(2), value)
