"""Small layers: dropout of values and of tokens, and the papers' linear layer."""

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import TokenBatch
from relabel_plugin.errors import check_range


def make_host_rng() -> np.random.Generator:
    """A fast NumPy generator that is seeded from torch's."""
    return np.random.Generator(np.random.SFC64(int(torch.randint(2**62, ()))))


class Dropout(nn.Dropout):
    """On a CPU, draws four 16-bit values per random number, where torch draws one."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and input.is_cpu):
            return super().forward(input)
        bit_generator = make_host_rng().bit_generator
        samples = bit_generator.random_raw(input.numel() // 4 + 1).view(np.uint16)[: input.numel()]
        mask = torch.from_numpy((samples >= int(self.p * 2**16)).view(np.uint8))
        return (input * mask.view(input.shape).to(input.dtype)).mul_(1 / (1 - self.p))


class TokenDropout(msgspec.Struct, forbid_unknown_fields=True):
    """A config's `model.masking`, which keeps a network from relying on single words or names."""

    words: float = 0.0  # the probability of masking a token
    names: float = 0.0  # the probability of masking the entities of a sequence

    def __post_init__(self) -> None:
        check_range("model.masking.words", self.words, 0, 1)
        check_range("model.masking.names", self.names, 0, 1)

    def sample_mask(self, batch: TokenBatch) -> NDArray[np.bool_]:  # (tokens,)
        rng, is_entity = make_host_rng(), batch.entity_marker_ids > 0
        masks_entities = np.repeat(rng.random(len(batch.lengths)) < self.names, batch.lengths)
        return (is_entity & masks_entities) | (rng.random(len(is_entity)) < self.words)


def replace_dropout_modules(network: nn.Module, probability: float | None = None) -> None:
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Dropout):
            network.set_submodule(name, Dropout(module.p if probability is None else probability))


def make_xavier_linear(input_dim: int, output_dim: int) -> nn.Linear:
    layer = nn.Linear(input_dim, output_dim)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
