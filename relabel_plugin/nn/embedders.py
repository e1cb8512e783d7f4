"""The `Embedder` base class, and static word vectors."""

import logging
from pathlib import Path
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
    """Maps a `TokenBatch` to a (tokens, output_dim) tensor. The constructor may declare:

    directory: for files that must be archived with the weights.
    training_words: the training set's word counts, or `None` when an archive is being loaded.
    """

    DEFAULT_TYPE = "words"
    PART_COUNT = 1  # the output is this many vectors of equal dimension, concatenated
    output_dim: int

    def compute_digest(self) -> str | None:
        """Identifies the weights of a frozen embedder, so that runs can share its features."""
        return None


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

    def forward(self, batch: TokenBatch) -> Tensor:  # (tokens, output_dim)
        vectors = self._look_up_vectors(batch)
        if batch.token_dropout_mask is None:
            return vectors
        return vectors * to_device(~batch.token_dropout_mask[:, None], vectors.device)

    def _look_up_vectors(self, batch: TokenBatch) -> Tensor:
        if (sentences := batch.sentences) not in self._index_cache:
            self._index_cache[sentences] = self.lexicon.get_embedding_indices(sentences.words)
        host_indices = self._index_cache[sentences][batch.word_ids]
        indices = to_device(host_indices, self.initial_vectors.device)
        if self.trained is None:
            return self.initial_vectors.index_select(0, indices).float()
        max_trained_index = len(self.trained) - 1
        if host_indices.max() <= max_trained_index:
            return self.trained.index_select(0, indices)
        return torch.where(
            (indices <= max_trained_index).unsqueeze(1),
            self.trained.index_select(0, indices.clamp(max=max_trained_index)),
            self.initial_vectors.index_select(0, indices).float(),
        )


def _check_coverage(path: str, lexicon: Lexicon, training_words: dict[str, int]) -> None:
    coverage = lexicon.compute_coverage(training_words)
    if not coverage:
        raise InputError(f"{path}: the file has a vector for none of the training words")
    logger.log(
        logging.INFO if coverage > 0.5 else logging.WARNING,
        f"{path}: {len(lexicon.words):,} vectors of dimension {lexicon.vectors.shape[1]} "
        f"cover {coverage:.1%} of the training tokens",
    )
