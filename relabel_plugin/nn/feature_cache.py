"""The cache around a `FeatureEncoder`, and the perceptron that is trained on its features."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import (
    IntArray,
    Sentences,
    TokenBatch,
    concatenate_ranges,
    lengths_to_offsets,
    make_id_map,
)
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.io.files import write_atomically
from relabel_plugin.io.progress import make_progress_bar
from relabel_plugin.nn.features import FeatureEncoder, FeatureInputs, Projection
from relabel_plugin.nn.layers import Dropout
from relabel_plugin.nn.segments import to_device

_PASSAGES_PER_CHUNK = 256
_PROJECTION_FILE = "projection.th"


class PooledEncoder(nn.Sequential):
    """One hidden layer on the first `feature_dim` principal components of the pooled vectors."""

    def __init__(
        self, feature_dim: int, hidden_size: int, input_dropout: float, dropout: float
    ) -> None:
        hidden_layer = nn.Linear(feature_dim, hidden_size)
        super().__init__(Dropout(input_dropout), hidden_layer, nn.ReLU(), Dropout(dropout))
        self.feature_dim, self.output_dim = feature_dim, hidden_size

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).float()


class FeatureCache:
    """Wraps `encoder`: for a cached corpus, `collate` returns the (rows, dim) features themselves.

    A subclass defines a corpus's rows.

    directory: where the projection is archived, if a network predicts from these features.
    """

    SAMPLE_CHUNK_COUNT = 32  # for fitting the projection
    WHITENING = 0.0

    def __init__(self, encoder: FeatureEncoder, dim: int, directory: Path | None = None) -> None:
        self.encoder, self.dim, self._directory = encoder, dim, directory
        self._arrays: WeakKeyDictionary[Sentences, tuple[DiskArray, IntArray]] = WeakKeyDictionary()
        if directory is not None and (directory / _PROJECTION_FILE).exists():
            self._load_projection(directory / _PROJECTION_FILE)

    def __call__(self, inputs: FeatureInputs | Tensor) -> Tensor:  # (rows, dim)
        return inputs if isinstance(inputs, Tensor) else self.encoder(inputs)

    def collate(self, corpus: Any, row_indices: IntArray) -> FeatureInputs | Tensor:
        if corpus.sentences not in self._arrays:
            return self._collate_text(corpus, row_indices)
        array, positions = self._arrays[corpus.sentences]
        return to_device(array[positions[row_indices]], self.encoder.embedder.device).float()

    def get_features(self, corpus: Any, row_indices: IntArray) -> Tensor:
        return self(self.collate(corpus, row_indices))

    @torch.no_grad()
    def add_corpora(self, corpora: list[Corpus], cache_directory: Path) -> None:
        """Fit the projection to the first corpus, and store the features of all.

        File names are digests of the text and the embedder, so runs can share `cache_directory`.
        """
        encoder, digests = self.encoder, list(map(self._compute_text_digest, corpora))
        key = digests[0], self.dim, encoder.precision, encoder.embedder.compute_digest()
        directory = cache_directory / hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]
        sample: dict[int, Tensor] = {}  # pooled chunks by index, so that none is encoded twice
        if not (path := directory / _PROJECTION_FILE).exists():
            chunks = self._split_rows(corpora[0])
            indices = np.unique(np.linspace(0, len(chunks) - 1, self.SAMPLE_CHUNK_COUNT).round())
            bar = make_progress_bar(indices.astype(int).tolist(), "Encoding a sample", unit="chunk")
            sample = {index: self._pool_rows(corpora[0], chunks[index]) for index in bar}
            fitted = Projection.fit(
                torch.cat([*sample.values()]), encoder.part_dims, self.dim, self.WHITENING
            )
            with write_atomically(path) as stream:
                torch.save(vars(fitted), stream)
        self._load_projection(path)
        if self._directory is not None and not (self._directory / path.name).exists():
            with write_atomically(self._directory / path.name) as stream:
                stream.write(path.read_bytes())
        for corpus, digest in zip(corpora, digests, strict=True):
            self._add_corpus(corpus, directory / f"{digest}.npy", sample)

    def clear(self) -> None:
        """From now on features are computed, as fine-tuning requires. The projection is kept."""
        self._arrays.clear()

    def _add_corpus(self, corpus: Corpus, path: Path, sample: dict[int, Tensor]) -> None:
        chunks, encoder = self._split_rows(corpus), self.encoder
        positions = np.concatenate(chunks).argsort()
        if not path.exists():
            pooled = (
                sample.pop(index) if index in sample else self._pool_rows(corpus, chunk)
                for index, chunk in enumerate(make_progress_bar(chunks, "Encoding", unit="chunk"))
            )
            rows = (encoder.projection.apply(x, encoder.precision).cpu().numpy() for x in pooled)
            DiskArray.from_chunks(path, (len(positions), self.dim), rows)
        sample.clear()
        self._arrays[corpus.sentences] = DiskArray(path), positions

    def _pool_rows(self, corpus: Corpus, row_indices: IntArray) -> Tensor:
        return self.encoder.pool(self._collate_text(corpus, row_indices))

    def _load_projection(self, path: Path) -> None:
        self.encoder.projection = Projection(**torch.load(path, "cpu", weights_only=True))

    def _compute_text_digest(self, corpus: Corpus) -> str:
        digest = hashlib.sha256(msgspec.json.encode(corpus.sentences.words))
        for chunk in self._split_rows(corpus):
            for array in self._list_digest_inputs(corpus, chunk):
                digest.update(array.tobytes())
        return digest.hexdigest()[:32]

    def _split_rows(self, corpus: Corpus) -> list[IntArray]:
        """All row indices, in the chunks in which they are encoded."""
        raise NotImplementedError

    def _collate_text(self, corpus: Corpus, row_indices: IntArray) -> FeatureInputs:
        raise NotImplementedError

    def _list_digest_inputs(self, corpus: Corpus, row_indices: IntArray) -> list[np.ndarray]:
        raise NotImplementedError


@dataclass
class Passages:
    """Token sequences, each with the same number of segments, such as a mention and its sides."""

    token_batch: TokenBatch
    segment_masks: NDArray[np.bool_]  # (segments, tokens); segments may overlap or be empty


class PassageFeatureCache(FeatureCache):
    """Its rows are the passages of a corpus. `get_passages` is that of a `Network`."""

    def __init__(
        self,
        encoder: FeatureEncoder,
        get_passages: Callable[[Any, IntArray], Passages],
        dim: int,
        directory: Path | None = None,
    ) -> None:
        super().__init__(encoder, dim, directory)
        self._get_passages = get_passages

    def _split_rows(self, corpus: Corpus) -> list[IntArray]:
        """Copies of a sentence are adjacent, and so encoded once."""
        ids = corpus.sentences.canonical_sentence_ids[corpus.get_passage_sentence_indices()]
        order = np.argsort(ids, kind="stable")
        return np.split(order, range(_PASSAGES_PER_CHUNK, len(order), _PASSAGES_PER_CHUNK))

    def _collate_text(self, corpus: Corpus, row_indices: IntArray) -> FeatureInputs:
        passages = self._get_passages(corpus, row_indices)
        distinct, token_indices = _remove_duplicates(passages.token_batch)
        starts, masks = (
            lengths_to_offsets(passages.token_batch.lengths)[:-1],
            passages.segment_masks,
        )
        segments = [(token_indices[mask], lengths_to_offsets(mask)[starts]) for mask in masks]
        return self.encoder.collate(distinct, segments)

    def _list_digest_inputs(self, corpus: Corpus, row_indices: IntArray) -> list[np.ndarray]:
        passages = self._get_passages(corpus, row_indices)
        batch = passages.token_batch
        return [row_indices, batch.word_ids, batch.lengths, passages.segment_masks]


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
