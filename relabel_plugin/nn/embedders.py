"""The `Embedder` base class, and static word vectors."""

import logging
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import IntArray, Sentences, TokenBatch
from relabel_plugin.corpus.lexicon import Lexicon
from relabel_plugin.corpus.vectors import WordVectors, read_vectors
from relabel_plugin.errors import InputError
from relabel_plugin.nn.registry import Component
from relabel_plugin.nn.segments import to_device

logger = logging.getLogger(__name__)


class Embedder(nn.Module, Component, namespace="embedders"):
    """`forward` maps the result of `collate` to a (tokens, output_dim) tensor.

    The constructor may declare:

    directory: for files that must be archived with the weights.
    training_words: the training set's word counts, or `None` when an archive is being loaded.
    """

    DEFAULT_TYPE = "words"
    part_count = 1  # the output is this many vectors of equal dimension, concatenated
    is_fine_tuned = False  # whether it is trained through a `FeatureCache`, which it then bypasses
    output_dim: int
    device_marker: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("device_marker", torch.zeros(1), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.device_marker.device

    def collate(self, batch: TokenBatch) -> Any:
        """The tensors of `batch`, on `device`. By default `forward` receives `batch` itself."""
        return batch

    def allow_int8(self) -> None:
        """Called if the network's `precision` is "auto"."""

    def compute_digest(self) -> str | None:
        """Identifies the weights of a frozen embedder, so that runs can share its features."""
        return None


class WordInputs(NamedTuple):
    indices: Tensor  # (tokens,) into the lexicon
    is_trained: Tensor | None  # (tokens, 1); `None` unless trained and frozen rows are mixed
    is_kept: Tensor | None  # (tokens, 1): False where a token is masked


@Embedder.register("words")
class WordEmbedder(Embedder):
    """Static word vectors. Registered as "words". Checkpoints hold only the trainable rows.

    pretrained_file: a vector file or spaCy pipeline; without one, vectors are trained from scratch.
    trainable: whether to fine-tune pretrained vectors.
    most_frequent: the number of leading vectors to keep, besides those of the training words.
    min_count: the training frequency from which a word without a pretrained vector gets one.
    dim: the dimension without `pretrained_file`.
    """

    initial_vectors: Tensor

    def __init__(
        self,
        directory: Path,
        training_words: dict[str, int] | None,
        pretrained_file: str | None = None,
        trainable: bool = False,
        most_frequent: int = 300_000,
        min_count: int = 2,
        dim: int = 50,
    ) -> None:
        super().__init__()
        path, rng = directory / "lexicon.npz", np.random.default_rng(torch.initial_seed())
        if path.exists() or training_words is None:
            lexicon = Lexicon.load(path)
        else:
            vectors = WordVectors([], np.empty((0, dim), np.float16), {})
            if pretrained_file is not None:
                vectors = read_vectors(pretrained_file, training_words, most_frequent)
                lexicon = Lexicon.build_frozen(vectors, rng)
                _check_coverage(pretrained_file, lexicon, training_words)
            if trainable or pretrained_file is None:
                lexicon = Lexicon.build_trainable(vectors, rng, training_words, min_count)
            lexicon.save(path)
        self.lexicon = lexicon
        self.output_dim = lexicon.vectors.shape[1]
        self.register_buffer("initial_vectors", torch.from_numpy(lexicon.vectors), persistent=False)
        trainable_vectors = self.initial_vectors[: lexicon.trainable_count].float()
        self.trained = nn.Parameter(trainable_vectors) if len(trainable_vectors) else None
        self._index_cache: WeakKeyDictionary[Sentences, IntArray] = WeakKeyDictionary()

    def collate(self, batch: TokenBatch) -> WordInputs:
        if (sentences := batch.sentences) not in self._index_cache:
            self._index_cache[sentences] = self.lexicon.get_embedding_indices(sentences.words)
        indices, mask = self._index_cache[sentences][batch.word_ids], batch.token_dropout_mask
        is_trained = indices[:, None] < self.lexicon.trainable_count
        is_mixed = self.trained is not None and not is_trained.all()
        return WordInputs(
            to_device(indices, self.device),
            to_device(is_trained, self.device) if is_mixed else None,
            None if mask is None else to_device(~mask[:, None], self.device),
        )

    def forward(self, inputs: WordInputs) -> Tensor:  # (tokens, output_dim)
        indices, is_trained, is_kept = inputs
        table = self.initial_vectors if self.trained is None else self.trained
        vectors = table.index_select(0, indices.clamp(max=len(table) - 1)).float()
        if is_trained is not None:
            vectors = vectors.where(
                is_trained, self.initial_vectors.index_select(0, indices).float()
            )
        return vectors if is_kept is None else vectors * is_kept


def _check_coverage(path: str, lexicon: Lexicon, training_words: dict[str, int]) -> None:
    coverage = lexicon.compute_coverage(training_words)
    if not coverage:
        raise InputError(f"{path}: the file has a vector for none of the training words")
    logger.log(
        logging.INFO if coverage > 0.5 else logging.WARNING,
        f"{path}: {len(lexicon.words):,} vectors of dimension {lexicon.vectors.shape[1]} "
        f"cover {coverage:.1%} of the training tokens",
    )
