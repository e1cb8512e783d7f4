"""The network that scores every pair of entities in a window, from one encoding of it."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, TokenBatch, concatenate_ranges
from relabel_plugin.corpus.base import Split
from relabel_plugin.errors import InputError, check_range
from relabel_plugin.formats.fact_records import NA
from relabel_plugin.io.files import read_json, write_json
from relabel_plugin.kb.schema import RelationSchema
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.feature_cache import Passages
from relabel_plugin.nn.network import Network, Prediction
from relabel_plugin.nn.registry import Factory
from relabel_plugin.tasks.facts.corpus import PairCorpus
from relabel_plugin.tasks.facts.encoder import PairEncoder
from relabel_plugin.tasks.facts.inputs import TYPE_COUNT, PairInputs, collate_pairs
from relabel_plugin.tasks.facts.settings import PairSettings

_TOKENS_PER_BATCH = 2048  # in inference
_CONTEXT_LENGTH = 4  # in `get_passages`, on each side of a mention


@dataclass
class PairPrediction(Prediction):
    """`log_scores` is 0 for NA, so that each other column is the log-odds of its relation.

    Except in training, they are calibrated.
    """

    raw_log_odds: Tensor = field(kw_only=True)  # (pairs, classes), before calibration
    occurrence_weights: Tensor = field(kw_only=True)  # (occurrences,), summing to 1 for each pair


class CorpusDescription(msgspec.Struct):
    """What prediction needs to form the pairs of a document as training did."""

    schema: dict[str, RelationSchema] = {}
    settings: PairSettings = PairSettings()
    entity_types: list[str] = []


@Network.register("entity_pairs")
class FactNetwork(Network):
    """Registered as "entity_pairs". A pair may have several relations.

    entity_dropout: the probability of masking all mentions of an entity in a training window.
    uncalibrated_labels: relations whose held-out labels are too incomplete to calibrate on.
    token_budget: without `trainer.num_epochs`, training reads about this many tokens in total.
    """

    TASK_NAME = "facts"
    INFERENCE_BATCH_SIZE = 4096
    COUNTS_BATCH_IN_GROUPS = True
    negative_label = NA
    is_relation: Tensor  # (classes,): False for NA
    calibration: Tensor  # (2, classes): the scale and the offset of each class's log-odds

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        hidden_size: int = 256,
        dropout: float = 0.1,
        entity_dropout: float = 0.3,
        token_budget: int = 480_000,
        precision: str = "auto",
        uncalibrated_labels: list[str] | None = None,
    ) -> None:
        check_range("model.entity_dropout", entity_dropout, 0, 1)
        if NA not in classes:
            raise InputError("every pair of entities has a fact, and training needs some without")
        words = embedder.build(directory=directory, training_words=training_words)
        super().__init__(classes, words, None, precision)
        self.encoder = PairEncoder(words.output_dim, hidden_size, dropout)
        self.classifier = nn.Linear(hidden_size, len(classes))
        nn.init.constant_(self.classifier.bias, -math.log(20 * len(classes)))  # facts are rare
        self.register_buffer("is_relation", torch.tensor([c != NA for c in classes]), False)
        self.register_buffer("calibration", torch.tensor([[1.0], [0.0]]).repeat(1, len(classes)))
        self.uncalibrated_labels = uncalibrated_labels or []
        self._entity_dropout, self._token_budget = entity_dropout, token_budget
        self._description_path = path = directory / "pairs.json"
        self.description = msgspec.convert(
            read_json(path) if path.exists() else {}, CorpusDescription
        )

    def fit_corpus(self, corpus: PairCorpus) -> None:
        counts = Counter(filter(None, corpus.entity_types))
        types = [name for name, _ in counts.most_common(TYPE_COUNT - 1)]
        self.description = CorpusDescription(corpus.schema, corpus.settings, types)
        write_json(self._description_path, self.description)

    def get_batch_group_ids(self, split: Split) -> IntArray:
        return split.corpus.get_sentence_indices(split.example_indices)

    def choose_epoch_count(self, split: Split) -> int:
        windows = np.unique(self.get_batch_group_ids(split))
        return min(
            math.ceil(self._token_budget / split.corpus.sentences.lengths[windows].sum()), 12
        )

    def collate(self, corpus: PairCorpus, example_indices: IntArray) -> tuple[Any, PairInputs]:
        type_ids = {name: i for i, name in enumerate(self.description.entity_types, 1)}
        dropout = self._entity_dropout if self.training else 0
        batch, pairs = collate_pairs(corpus, example_indices, type_ids, dropout, self.device)
        return self.embedder.collate(batch), pairs

    def forward(self, inputs: tuple[Any, PairInputs]) -> PairPrediction:
        words, pairs = inputs
        with self.make_autocast():
            tokens = self.embedder(words)
        features, weights = self.encoder(tokens.float(), pairs)
        log_odds = self.classifier(features)
        log_scores = (log_odds if self.training else self.calibrate(log_odds)) * self.is_relation
        extras = {"features": features, "raw_log_odds": log_odds, "occurrence_weights": weights}
        return PairPrediction(log_scores, functional.log_softmax(log_scores, 1), **extras)

    def calibrate(self, raw_log_odds: Tensor) -> Tensor:
        scale, offset = self.calibration.to(raw_log_odds.device)
        return scale * raw_log_odds + offset

    def compute_probabilities(self, raw_log_odds: Tensor | np.ndarray) -> np.ndarray:
        """(pairs, classes): that the window states each relation, with 0 for NA."""
        probs = self.calibrate(torch.as_tensor(raw_log_odds).cpu()).sigmoid()
        return (probs * self.is_relation.cpu()).numpy()

    @torch.no_grad()
    def predict_in_batches(
        self, corpus: PairCorpus, example_indices: IntArray
    ) -> Iterator[tuple[IntArray, PairPrediction]]:
        """No window is divided between batches, so each is encoded once."""
        self.eval()
        windows = corpus.get_sentence_indices(example_indices)
        token_counts = corpus.sentences.lengths[windows] * (np.diff(windows, prepend=-1) != 0)
        batch_ids = token_counts.cumsum() // _TOKENS_PER_BATCH
        for batch in np.split(example_indices, np.flatnonzero(np.diff(batch_ids)) + 1):
            if len(batch):
                yield batch, self.predict(corpus, batch)

    def get_passages(self, corpus: PairCorpus, passage_indices: IntArray) -> Passages:
        """For the label estimate: the pair's closest mentions, each with its neighbors."""
        mentions, sentences = corpus.find_occurrences(passage_indices, 1)[0], corpus.sentences
        owners = corpus.get_sentence_indices(passage_indices).repeat(2)
        starts, ends = corpus.mention_tokens[mentions.ravel()].T  # head and tail alternate
        firsts = np.maximum(starts - _CONTEXT_LENGTH, 0)
        lengths = np.minimum(ends + _CONTEXT_LENGTH, sentences.lengths[owners]) - firsts
        positions = concatenate_ranges(firsts, lengths)
        word_ids = sentences.word_ids[positions + sentences.offsets[owners].repeat(lengths)]
        parts = (positions >= starts.repeat(lengths)) * 1 + (positions >= ends.repeat(lengths))
        segments = parts + (3 * (np.arange(len(lengths)) % 2)).repeat(lengths)
        batch = TokenBatch(sentences, word_ids, lengths.reshape(-1, 2).sum(1), np.zeros_like(parts))
        return Passages(batch, segments == np.arange(6)[:, None])
