"""The feature encoder: an embedder, segment means and a fixed projection. See docs/method.md."""

import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, Sentences, TokenBatch
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.precision import make_autocast, to_autocast_dtype
from relabel_plugin.nn.segments import to_device

_SHAPE_DIM = 32
_WORD_HASH_DIM = 256
_WORD_HASH_COUNT = 3  # per word, so that few words collide in all of their hashes


class FeatureInputs(NamedTuple):
    words: Any  # the embedder's input
    hashes: Tensor  # (tokens, hashes per word); see `_hash_word`
    segments: list[tuple[Tensor, Tensor]]  # each has token indices, and each row's offset in them


class FeatureEncoder:
    """Concatenates the mean token vector of each of a row's segments, and projects the result.

    A token vector is the embedder's output, the hashed word shape and, with `hashes_words`, the
    hashed word and suffix. It is not a `Module`, because the network owns `embedder`.
    """

    projection: "Projection"

    def __init__(self, embedder: Embedder, precision: str, hashes_words: bool) -> None:
        self.embedder = embedder
        self.precision = precision
        self._hash_dim = _SHAPE_DIM + _WORD_HASH_DIM * hashes_words
        self._hashes_words = hashes_words
        self._hash_cache: WeakKeyDictionary[Sentences, np.ndarray] = WeakKeyDictionary()
        part_dims = [embedder.output_dim // embedder.part_count] * embedder.part_count
        self.part_dims = [*part_dims, _SHAPE_DIM, *[_WORD_HASH_DIM] * hashes_words]

    def __call__(self, inputs: FeatureInputs) -> Tensor:  # (rows, projected dim)
        return self.projection.apply(self.pool(inputs), self.precision)

    def collate(
        self, batch: TokenBatch, segments: Iterable[tuple[IntArray, IntArray]]
    ) -> FeatureInputs:
        if (sentences := batch.sentences) not in self._hash_cache:
            hashes = [_hash_word(word, self._hashes_words) for word in sentences.words]
            self._hash_cache[sentences] = np.array(hashes, np.int16)
        device = self.embedder.device
        return FeatureInputs(
            self.embedder.collate(batch),
            to_device(self._hash_cache[sentences][batch.word_ids], device).long(),
            [(to_device(rows, device), to_device(offsets, device)) for rows, offsets in segments],
        )

    def pool(self, inputs: FeatureInputs) -> Tensor:
        """(rows, segments * sum(part_dims))."""
        needs_gradient = torch.is_grad_enabled() and self.embedder.is_fine_tuned
        hashes = inputs.hashes
        with torch.set_grad_enabled(needs_gradient), make_autocast(self.precision, hashes.device):
            words = self.embedder(inputs.words).float()
        hashed = words.new_zeros(len(hashes), self._hash_dim)
        hashed.scatter_add_(1, hashes // 2, 1.0 - 2 * (hashes % 2))
        means = [
            functional.embedding_bag(rows, vectors, starts)
            for rows, starts in inputs.segments
            for vectors in (words, hashed)
        ]
        return torch.cat(means, 1)


@dataclass
class Projection:
    """An affine map to the leading principal components, in descending order of variance."""

    mean: Tensor  # (input_dim,)
    matrix: Tensor  # (input_dim, output_dim)

    @classmethod
    def fit(
        cls, sample: Tensor, part_dims: list[int], output_dim: int, whitening: float = 0.0
    ) -> "Projection":
        """Each part of each segment is first scaled to a total variance of sqrt(its dimension).

        The output has a mean variance of 1. Components beyond the rank of `sample` are 0.
        Each component is divided by its standard deviation to the power of `whitening`.
        """
        mean = sample.mean(0)
        centered = sample - mean
        parts = centered.square().mean(0).split(part_dims * (len(mean) // sum(part_dims)))
        variances = torch.cat([(part.sum() / len(part) ** 0.5).expand(len(part)) for part in parts])
        scales = variances.rsqrt().where(variances > 1e-8, 0)
        centered *= scales

        rank, generator = min(output_dim, *sample.shape), torch.Generator().manual_seed(0)
        basis = torch.randn(len(sample), rank, generator=generator).to(sample.device)
        with make_autocast("auto", sample.device):  # a randomized range finder, with one iteration
            operand = to_autocast_dtype(centered)
            basis = torch.linalg.qr((operand.T @ basis).float()).Q
            basis = torch.linalg.qr((operand.T @ (operand @ basis)).float()).Q
            coordinates = (operand @ basis).float()
        eigenvalues, rotation = torch.linalg.eigh((coordinates.T @ coordinates).double())
        factors = (eigenvalues + 1e-4 * eigenvalues.mean() + 1e-12).abs() ** (-whitening / 2)
        eigenvalues, rotation = eigenvalues * factors**2, rotation * factors
        deviation = (eigenvalues.sum() / len(sample) / output_dim).sqrt().clamp(min=1e-2).float()
        matrix = scales.unsqueeze(1) * basis @ rotation.flip(1).float() / deviation
        return cls(mean.cpu(), functional.pad(matrix, (0, output_dim - rank)).half().cpu())

    def apply(self, inputs: Tensor, precision: str) -> Tensor:
        """Without a gradient it rounds to float16, so cached and computed features are equal."""
        with make_autocast(precision, inputs.device):
            centered = to_autocast_dtype(inputs - self.mean.to(inputs.device))
            self.matrix = self.matrix.to(centered)
            outputs = centered @ self.matrix
        return (outputs if outputs.requires_grad else outputs.half()).float()


def _hash_word(word: str, hashes_words: bool) -> list[int]:
    """Each value is twice a column index, plus 1 for a negative sign. Archives depend on them."""
    symbols = (
        "A" if c.isupper() else "0" if c.isdigit() else "a" if c.isalpha() else c for c in word
    )
    shape = re.sub(r"(.)\1\1+", r"\1\1", "".join(symbols))
    values = [_hash_text(shape) % (2 * _SHAPE_DIM)]
    if hashes_words:
        word_hash, radix = _hash_text(word.lower()), 2 * _WORD_HASH_DIM
        hashes = [word_hash // radix**i for i in range(_WORD_HASH_COUNT)]
        hashes.append(_hash_text(f"-{word[-3:].lower()}"))
        values += [2 * _SHAPE_DIM + value % radix for value in hashes]
    return values


def _hash_text(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
