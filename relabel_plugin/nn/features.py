"""Fixed feature vectors of passages, computed without labels. See docs/method.md."""

import re
import zlib
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from relabel_plugin.corpus.arrays import (
    Sentences,
    TokenBatch,
    concatenate_ranges,
    lengths_to_offsets,
    make_id_map,
)
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.precision import make_autocast, to_autocast_dtype
from relabel_plugin.nn.segments import to_device

_SHAPE_DIM = 32
_WORD_HASH_DIM = 256
_WORD_HASH_COUNT = 3  # per word, so that few words collide in all of their hashes


@dataclass
class Passages:
    """Token sequences, each with the same number of segments, such as a mention and its sides."""

    token_batch: TokenBatch
    segment_masks: NDArray[np.bool_]  # (segments, tokens); segments may overlap or be empty


class SegmentPooler:
    """Concatenates the mean token vector of each segment.

    A token vector is the embedder's output, the hashed word shape and, with `hashes_words`, the
    hashed word and suffix.
    """

    def __init__(self, embedder: Embedder, precision: str, hashes_words: bool) -> None:
        self.embedder = embedder
        self.precision = precision
        self._hash_dim = _SHAPE_DIM + _WORD_HASH_DIM * hashes_words
        self._hashes_words = hashes_words
        self._hash_cache: WeakKeyDictionary[Sentences, np.ndarray] = WeakKeyDictionary()
        part_dims = [embedder.output_dim // embedder.PART_COUNT] * embedder.PART_COUNT
        self.part_dims = [*part_dims, _SHAPE_DIM, *[_WORD_HASH_DIM] * hashes_words]

    @torch.no_grad()
    def pool(self, passages: Passages, device: torch.device) -> Tensor:
        """(passages, segments * sum(part_dims))."""
        distinct, token_indices = _remove_duplicates(passages.token_batch)
        vectors = self.embed_tokens(distinct, device)
        starts, means = lengths_to_offsets(passages.token_batch.lengths)[:-1], []
        for mask in passages.segment_masks:
            arrays = token_indices[mask], lengths_to_offsets(mask)[starts]
            indices, offsets = (to_device(array, device) for array in arrays)
            means.append(functional.embedding_bag(indices, vectors, offsets))
        return torch.cat(means, 1)

    @torch.no_grad()
    def embed_tokens(self, batch: TokenBatch, device: torch.device) -> Tensor:
        """(tokens, sum(part_dims))."""
        with make_autocast(self.precision, device):
            vectors = self.embedder(batch).float()
        return torch.cat([vectors, self._hash_tokens(batch).to(device)], 1)

    def _hash_tokens(self, batch: TokenBatch) -> Tensor:  # (tokens, hash_dim)
        if (sentences := batch.sentences) not in self._hash_cache:
            hashes = [_hash_word(word, self._hashes_words) for word in sentences.words]
            self._hash_cache[sentences] = np.array(hashes, np.int16)
        columns = torch.from_numpy(self._hash_cache[sentences][batch.word_ids]).long()
        vectors = torch.zeros(len(columns), self._hash_dim)
        return vectors.scatter_add_(1, columns // 2, 1.0 - 2 * (columns % 2))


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
        """Rounded to float16, so that cached and computed features are equal."""
        with make_autocast(precision, inputs.device):
            centered = to_autocast_dtype(inputs - self.mean.to(inputs.device))
            self.matrix = self.matrix.to(centered)
            return (centered @ self.matrix).half().float()


def _remove_duplicates(batch: TokenBatch) -> tuple[TokenBatch, np.ndarray]:
    """The distinct sequences without entity markers, and each token's index in them."""
    starts, id_map = lengths_to_offsets(batch.lengths), make_id_map()
    sequences = np.split(batch.word_ids, starts[1:-1])
    sequence_ids = np.array([id_map[sequence.tobytes()] for sequence in sequences])
    first_indices = np.unique(sequence_ids, return_index=True)[1]
    lengths = batch.lengths[first_indices]
    word_ids = batch.word_ids[concatenate_ranges(starts[first_indices], lengths)]
    distinct = TokenBatch(batch.sentences, word_ids, lengths, np.zeros(len(word_ids), np.int64))
    return distinct, concatenate_ranges(lengths_to_offsets(lengths)[sequence_ids], batch.lengths)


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
