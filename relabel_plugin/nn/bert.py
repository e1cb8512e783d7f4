"""BERT on concatenated sequences. Only attention operates on padded buckets.

It has the state dict of Hugging Face's model, whose modules take several seconds to import.
"""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, concatenate_ranges
from relabel_plugin.nn.layers import Dropout
from relabel_plugin.nn.padding import Padding
from relabel_plugin.nn.segments import to_device

_ROW_MULTIPLE = 32  # so that shapes recur: oneDNN compiles and caches a kernel for each
_SIMD_WIDTH = 32  # bfloat16 values in an AVX-512 register
_BUCKET_COST = 200  # in padding positions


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

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings.word_embeddings

    def forward(self, inputs: Tensor, lengths: IntArray) -> list[Tensor]:
        """From (subwords, dim) embeddings to the hidden states, each (subwords or more, dim)."""
        extra_count = -len(inputs) % _ROW_MULTIPLE
        positions = np.pad(concatenate_ranges(np.zeros_like(lengths), lengths), (0, extra_count))
        states = [self.embeddings(functional.pad(inputs, (0, 0, 0, extra_count)), positions)]
        padding = Padding.from_lengths(lengths, _BUCKET_COST if inputs.is_cpu else math.inf, 4)
        row_indices = np.arange(len(positions)).clip(max=len(inputs) - 1)  # extra rows repeat
        masks = [to_device(~b.mask.T[:, None, None], inputs.device) for b in padding.buckets]
        for layer in self.encoder.layer:
            states.append(layer(states[-1], padding, masks, row_indices))
        return states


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

    def forward(self, inputs: Tensor, positions: IntArray) -> Tensor:
        position_ids = to_device(positions + self._first_position, inputs.device)
        inputs = inputs + self.token_type_embeddings.weight[0]
        return self.dropout(self.LayerNorm(inputs + self.position_embeddings(position_ids)))


class _Layer(nn.Module):
    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__()
        dim, inner_dim = config.hidden_size, config.intermediate_size
        projections = nn.ModuleDict({key: nn.Linear(dim, dim) for key in ("query", "key", "value")})
        self.attention: Any = nn.ModuleDict({"self": projections, "output": _Output(dim, config)})
        self.intermediate = nn.ModuleDict({"dense": nn.Linear(dim, inner_dim)})
        self.output = _Output(inner_dim, config)
        self.dropout = Dropout(config.attention_probs_dropout_prob)
        self._head_count = config.num_attention_heads

    def forward(
        self, states: Tensor, padding: Padding, masks: list[Tensor], row_indices: IntArray
    ) -> Tensor:
        query, key, value = (padding.pad(f(states)) for f in self.attention["self"].values())
        outputs = list(map(self._attend, query, key, value, masks))
        states = self.attention["output"](padding.unpad(outputs, row_indices), states)
        return self.output(functional.gelu(self.intermediate["dense"](states)), states)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, is_padding: Tensor) -> Tensor:
        """From and to (steps, sequences, dim). `is_padding` is (sequences, 1, 1, steps)."""
        query, key, value = (  # (sequences, heads, steps, head_dim)
            x.unflatten(2, (self._head_count, -1)).permute(1, 2, 0, 3) for x in (query, key, value)
        )
        scores = (query @ key.mT).mul_(query.shape[3] ** -0.5).masked_fill_(is_padding, -torch.inf)
        # With whole SIMD vectors in every row, rounding does not depend on the bucket's length.
        step_count = scores.shape[3]
        scores = functional.pad(scores, (0, -step_count % _SIMD_WIDTH), value=-torch.inf)
        weights = scores.softmax(3)[..., :step_count]
        return (self.dropout(weights) @ value).permute(2, 0, 1, 3).flatten(2)


class _Output(nn.Module):
    def __init__(self, input_dim: int, config: SimpleNamespace) -> None:
        super().__init__()
        self.dense = nn.Linear(input_dim, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)

    def forward(self, inputs: Tensor, residual: Tensor) -> Tensor:
        return self.LayerNorm(self.dropout(self.dense(inputs)) + residual)
