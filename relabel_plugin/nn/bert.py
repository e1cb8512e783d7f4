"""BERT on concatenated sequences. Only attention operates on padded buckets.

It has the state dict of Hugging Face's model, whose modules take several seconds to import.
"""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from relabel_plugin.nn.layers import Dropout
from relabel_plugin.nn.padding import Padding

_ROW_MULTIPLE = 32  # so that shapes recur: oneDNN compiles and caches a kernel for each
_SIMD_WIDTH = 32  # bfloat16 values in an AVX-512 register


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

    def forward(self, inputs: Tensor, positions: Tensor, padding: Padding) -> list[Tensor]:
        """From (subwords, dim) embeddings to the hidden states, each (subwords or more, dim).

        positions: (subwords,), from 0 in each sequence.
        """
        extra = (0, -len(inputs) % _ROW_MULTIPLE)
        positions = functional.pad(positions, extra)
        states = [self.embeddings(functional.pad(inputs, (0, 0, *extra)), positions)]
        rows = torch.arange(len(positions), device=inputs.device).clamp(max=len(inputs) - 1)
        masks = [~mask.T[:, None, None] for mask in padding.masks]
        for layer in self.encoder.layer:
            states.append(layer(states[-1], padding, masks, rows))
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

    def forward(self, inputs: Tensor, positions: Tensor) -> Tensor:
        position_ids = positions + self._first_position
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
        self, states: Tensor, padding: Padding, masks: list[Tensor], row_indices: Tensor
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
        self.dense = nn.Linear(input_dim, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)

    def forward(self, inputs: Tensor, residual: Tensor) -> Tensor:
        return self.LayerNorm(self.dropout(self.dense(inputs)) + residual)
