"""Computing a corpus's fixed features once, and the encoder that is trained on them."""

import hashlib
from pathlib import Path
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import IntArray, Sentences
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.io.files import write_atomically
from relabel_plugin.nn.features import Projection, SegmentPooler
from relabel_plugin.nn.layers import Dropout
from relabel_plugin.nn.network import Network
from relabel_plugin.nn.segments import Segments, to_device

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


class FeatureExtractor:
    """Maps passages to (passages, dim) features, with the current weights of a network's embedder.

    directory: the archived directory of a network that predicts from these features. Without it,
        the features serve only the label estimate.
    hashes_words: see `SegmentPooler`.
    """

    SAMPLE_CHUNK_COUNT = 32  # for fitting the projection
    WHITENING = 0.0

    def __init__(
        self, network: Network, dim: int, directory: Path | None = None, hashes_words: bool = False
    ) -> None:
        self.dim = dim
        self._network, self._directory = network, directory
        self._pooler = SegmentPooler(
            network.embedder, network.precision, hashes_words or directory is None
        )
        self._caches: WeakKeyDictionary[Sentences, tuple[DiskArray, IntArray]] = WeakKeyDictionary()
        if directory is not None and (directory / _PROJECTION_FILE).exists():
            self._projection = _load_projection(directory / _PROJECTION_FILE)

    def get_features(self, corpus: Corpus, passage_indices: IntArray) -> Tensor:
        if corpus.sentences not in self._caches:
            return self._project(self._pool(corpus, passage_indices))
        array, row_indices = self._caches[corpus.sentences]
        return to_device(array[row_indices[passage_indices]], self._network.device).float()

    def get_example_features(self, corpus: Corpus, example_indices: IntArray) -> Tensor:
        """(examples, dim), on the CPU: the mean over each example's passages."""
        passage_indices, counts = corpus.get_passage_indices(example_indices)
        features = self.get_features(corpus, passage_indices).cpu()
        return Segments.from_lengths(counts, features.device).mean(features)

    def build_caches(self, corpora: list[Corpus], cache_directory: Path) -> None:
        """Fit the projection to the first corpus, and store the features of all.

        File names are digests of the text and the embedder, so runs can share `cache_directory`.
        """
        text_digests = list(map(self._compute_text_digest, corpora))
        directory = cache_directory / self._compute_model_digest(text_digests[0])
        sample: dict[int, Tensor] = {}  # pooled chunks by index, so that none is encoded twice
        if not (path := directory / _PROJECTION_FILE).exists():
            chunks = self._split_rows(corpora[0])
            indices = np.unique(np.linspace(0, len(chunks) - 1, self.SAMPLE_CHUNK_COUNT).round())
            sample = {i: self._pool(corpora[0], chunks[i]) for i in map(int, indices)}
            fitted = Projection.fit(
                torch.cat([*sample.values()]), self._pooler.part_dims, self.dim, self.WHITENING
            )
            with write_atomically(path) as stream:
                torch.save(vars(fitted), stream)
        self._projection = _load_projection(path)
        if self._directory is not None and not (self._directory / path.name).exists():
            with write_atomically(self._directory / path.name) as stream:
                stream.write(path.read_bytes())
        for corpus, digest in zip(corpora, text_digests, strict=True):
            self._build_cache(corpus, directory / f"{digest}.npy", sample)

    def _build_cache(self, corpus: Corpus, path: Path, sample: dict[int, Tensor]) -> None:
        chunks = self._split_rows(corpus)
        row_indices = np.concatenate(chunks).argsort()
        if not path.exists():
            pooled = (
                sample.pop(index) if index in sample else self._pool(corpus, chunk)
                for index, chunk in enumerate(chunks)
            )
            features = (self._project(vectors).cpu().numpy() for vectors in pooled)
            DiskArray.from_chunks(path, (len(row_indices), self.dim), features)
        sample.clear()
        self._caches[corpus.sentences] = DiskArray(path), row_indices

    def _split_rows(self, corpus: Corpus) -> list[IntArray]:
        """Chunks of passage indices. Copies of a sentence are adjacent, and so encoded once."""
        sentence_ids = corpus.sentences.canonical_sentence_ids[
            corpus.get_passage_sentence_indices()
        ]
        order = np.argsort(sentence_ids, kind="stable")
        return np.split(order, range(_PASSAGES_PER_CHUNK, len(order), _PASSAGES_PER_CHUNK))

    def _list_digest_inputs(self, corpus: Corpus, row_indices: IntArray) -> list[np.ndarray]:
        passages = self._network.get_passages(corpus, row_indices)
        batch = passages.token_batch
        return [row_indices, batch.word_ids, batch.lengths, passages.segment_masks]

    def _pool(self, corpus: Corpus, row_indices: IntArray) -> Tensor:
        passages = self._network.get_passages(corpus, row_indices)
        return self._pooler.pool(passages, self._network.device)

    def _project(self, pooled: Tensor) -> Tensor:
        return self._projection.apply(pooled, self._pooler.precision)

    def _compute_text_digest(self, corpus: Corpus) -> str:
        digest = hashlib.sha256(msgspec.json.encode(corpus.sentences.words))
        for chunk in self._split_rows(corpus):
            for array in self._list_digest_inputs(corpus, chunk):
                digest.update(array.tobytes())
        return digest.hexdigest()[:32]

    def _compute_model_digest(self, text_digest: str) -> str:
        key = text_digest, self.dim, self._pooler.precision, self._network.embedder.compute_digest()
        return hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]


def _load_projection(path: Path) -> Projection:
    return Projection(**torch.load(path, "cpu", weights_only=True))
