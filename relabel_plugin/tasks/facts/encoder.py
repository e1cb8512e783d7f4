"""The layers that turn the token vectors of windows into a vector for each pair of entities."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from relabel_plugin.nn.layers import Dropout
from relabel_plugin.tasks.facts.inputs import (
    ENTITY_FEATURE_COUNT,
    OCCURRENCE_FEATURE_COUNT,
    PairInputs,
)


class PairEncoder(nn.Module):
    """Encodes each occurrence of a pair, and pools them with attention.

    The large projections apply to tokens and mentions, so an occurrence costs one small layer.
    """

    def __init__(self, input_dim: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        # A mention has an additive and a multiplicative part as a head, and both as a tail.
        self.mention_layer = nn.Linear(2 * input_dim, 4 * hidden_size)
        self.entity_layer = nn.Linear(input_dim, 4 * hidden_size)
        self.entity_embeddings = nn.Parameter(torch.zeros(ENTITY_FEATURE_COUNT, 4 * hidden_size))
        self.gap_layer = nn.Linear(input_dim, hidden_size)
        self.distance_embeddings = nn.Parameter(torch.zeros(OCCURRENCE_FEATURE_COUNT, hidden_size))
        self.hidden_layer = nn.Linear(hidden_size, hidden_size)
        self.attention = nn.Linear(hidden_size, 1)
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, inputs: PairInputs) -> tuple[Tensor, Tensor]:
        """From (tokens, input_dim) to (pairs, hidden_size), and the (occurrences,) weights."""
        tokens = functional.layer_norm(tokens, tokens.shape[1:])
        mentions = inputs.mentions.compute_means(tokens)
        entities = self.entity_layer(self.dropout(inputs.entities.mean(mentions)))
        entities = entities + _sum_embeddings(inputs.entity_features, self.entity_embeddings)
        mentions = torch.cat([mentions, inputs.contexts.compute_means(tokens)], 1)
        roles = self.mention_layer(self.dropout(mentions)) + inputs.entities.broadcast_to_rows(
            entities
        )
        (head_terms, head_factors), (tail_terms, tail_factors) = (
            role.index_select(0, indices).chunk(2, 1)
            for role, indices in zip(roles.chunk(2, 1), inputs.occurrences.T, strict=True)
        )
        states = head_terms + tail_terms + head_factors * tail_factors  # (occurrences, hidden_size)
        states = states + inputs.gaps.compute_means(self.gap_layer(tokens))
        states = states + _sum_embeddings(inputs.occurrence_features, self.distance_embeddings)
        states = functional.gelu(self.hidden_layer(self.dropout(functional.gelu(states))))
        weights = inputs.pairs.softmax(self.attention(states))
        return inputs.pairs.sum(weights * states), weights.squeeze(1)


def _sum_embeddings(ids: Tensor, embeddings: Tensor) -> Tensor:
    return functional.embedding_bag(ids, embeddings, mode="sum")
