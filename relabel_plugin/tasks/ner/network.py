"""The network for NER."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray, select_disjoint
from relabel_plugin.corpus.base import Split
from relabel_plugin.errors import InputError, check_range
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.frozen_transformer import FrozenTransformerEmbedder
from relabel_plugin.nn.layers import make_host_rng
from relabel_plugin.nn.network import Network, Prediction
from relabel_plugin.nn.registry import Factory
from relabel_plugin.nn.segments import to_device
from relabel_plugin.nn.transformer import TransformerWordEmbedder
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.ner import metrics
from relabel_plugin.tasks.ner import ranges as span_ranges
from relabel_plugin.tasks.ner.corpus import SpanCorpus, TokenCorpus
from relabel_plugin.tasks.ner.encoders import MAX_SPAN_LENGTH, SpanInputs, SpanScorer
from relabel_plugin.tasks.ner.estimation import write_estimate
from relabel_plugin.tasks.ner.features import (
    MIN_FEATURE_DIM,
    TOKENS_PER_CHUNK,
    TokenFeatureExtractor,
    split_tokens,
)

logger = logging.getLogger(__name__)

_MIN_MAX_LENGTH = 8


@dataclass
class Entities:
    """Disjoint spans, in ascending order."""

    ranges: IntArray  # (entities, 2)
    class_indices: IntArray  # (entities,)
    scores: np.ndarray  # (entities,)


@dataclass
class TokenPrediction(Prediction):
    """For a `TokenCorpus`: each token's prediction is that of its entity, or its own."""

    tags: Tensor | None = (
        None  # (batch, 3): the start, end and class of an entity that starts there, or -1
    )


@Network.register("pooled_ner")
class SpanNetwork(Network):
    """Scores every span from the fixed features of its tokens. Registered as "pooled_ner".

    It trains on the corpus's spans, and on as many random spans as negatives.

    feature_dim: the number of principal components of a token.
    min_score: the total probability of the entity types from which a span is predicted.
    """

    TASK_NAME = "ner"
    INFERENCE_BATCH_SIZE = TOKENS_PER_CHUNK
    max_length: Tensor

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        feature_dim: int = 512,
        hidden_size: int = 256,
        input_dropout: float = 0.3,
        min_score: float = 0.5,
        precision: str = "auto",
    ) -> None:
        check_range("model.feature_dim", feature_dim, MIN_FEATURE_DIM)
        if issubclass(embedder.component_class, TransformerWordEmbedder):
            raise InputError(
                "NER does not fine-tune its encoder; use --pretrained, not --transformer"
            )
        words = embedder.build(directory=directory, training_words=training_words)
        super().__init__(classes, words.requires_grad_(False), None, precision, True)
        self.na_label = OUTSIDE
        self._outside_index, self._min_score = classes.index(OUTSIDE), min_score
        hashes_words = not isinstance(words, FrozenTransformerEmbedder)
        self.features = TokenFeatureExtractor(self, feature_dim, directory, hashes_words)
        self.scorer = SpanScorer(
            feature_dim, hidden_size, len(classes), self._outside_index, input_dropout
        )
        self.register_buffer("max_length", torch.tensor(_MIN_MAX_LENGTH))  # of a predicted span

    def estimate_labels(self, corpus: SpanCorpus, run: RunDirectory) -> None:
        lengths = np.diff(corpus.ranges[corpus.find_mentions()])
        max_length = int(np.clip(np.quantile(lengths, 0.99) + 2, _MIN_MAX_LENGTH, MAX_SPAN_LENGTH))
        self.max_length.fill_(max_length)
        if not run.noise_model_path.exists():
            logger.info("Searching for unmarked entities")
            read_features = partial(self.features.get_features, corpus)
            write_estimate(corpus, self.classes, read_features, max_length, run)

    def add_proposals(self, corpus: SpanCorpus, run: RunDirectory) -> SpanCorpus:
        return corpus.add_ranges(np.load(run.ranges_path)).sort_examples()

    def predict(self, corpus: SpanCorpus, example_indices: IntArray) -> Prediction:
        if isinstance(corpus, TokenCorpus):
            return self._predict_tokens(corpus, example_indices)
        ranges, count = corpus.ranges[example_indices], len(example_indices)
        if not self.training:
            log_probs = self._score_ranges(corpus, ranges)
            return Prediction(log_probs, log_probs)
        sampled = span_ranges.sample_ranges(
            corpus.sentences, count, int(self.max_length), make_host_rng()
        )
        sampled = sampled[~span_ranges.match_ranges(sampled, corpus.sorted_range_keys)]
        log_probs = self._score_ranges(corpus, np.vstack([ranges, sampled]))
        loss = -log_probs[count:, self._outside_index].sum() / count
        return Prediction(log_probs[:count], log_probs[:count], auxiliary_loss=loss)

    @torch.no_grad()
    def find_entities(self, corpus: SpanCorpus) -> Iterator[Entities]:
        """Those of all sentences, one chunk of sentences at a time."""
        self.eval()
        for tokens in split_tokens(corpus.sentences, np.arange(len(corpus.sentences.lengths))):
            yield self._decode_sentences(corpus, tokens)[0]

    def compute_metric_inputs(self, prediction: Prediction) -> Tensor:
        assert isinstance(prediction, TokenPrediction) and prediction.tags is not None
        return prediction.tags

    def compute_metrics(self, split: Split, metric_inputs: np.ndarray) -> dict[str, float]:
        scores = metrics.compute_span_metrics(self.count_label_pairs(split, metric_inputs))
        return {name: scores[name] for name in ("precision", "recall", "f1")}

    def compute_class_metrics(self, split: Split, metric_inputs: np.ndarray) -> list[dict]:
        counts = self.count_label_pairs(split, metric_inputs)
        labels = sorted({label for pair in counts for label in pair} - {OUTSIDE})
        rows: list[dict] = [{"label": x} | metrics.compute_span_metrics(counts, x) for x in labels]
        return sorted(rows, key=lambda row: -row["support"])

    def count_label_pairs(
        self, split: Split, metric_inputs: np.ndarray
    ) -> Counter[tuple[str, str]]:
        corpus = split.corpus
        assert isinstance(corpus, SpanCorpus)
        indices = np.intersect1d(corpus.find_mentions(), split.example_indices).tolist()
        gold = {tuple(corpus.ranges[i].tolist()): corpus.get_candidates(i) for i in indices}
        for index, set_id in enumerate(corpus.unaligned_set_ids):  # no prediction has such a span
            gold[-1, index] = corpus.label_sets[set_id]
        rows = metric_inputs[metric_inputs[:, 0] >= 0].tolist()
        return metrics.count_label_pairs(gold, {(s, e): self.classes[k] for s, e, k in rows})

    def _score_ranges(self, corpus: SpanCorpus, ranges: IntArray) -> Tensor:  # (spans, classes)
        with self.make_autocast():
            inputs = SpanInputs(
                corpus.sentences, ranges, partial(self.features.get_features, corpus)
            )
            return self.scorer(inputs)[0].log_softmax(1)

    def _decode_sentences(self, corpus: SpanCorpus, tokens: IntArray) -> tuple[Entities, Tensor]:
        """Also returns the (tokens, classes) log probabilities of `TokenPrediction`."""
        ranges = span_ranges.enumerate_ranges(corpus.sentences, tokens, int(self.max_length))
        log_probs = self._score_ranges(corpus, ranges)
        probs = log_probs.detach().exp().cpu().numpy()
        entity_probs = 1 - probs[:, self._outside_index]
        indices = np.flatnonzero(entity_probs > self._min_score)
        indices = indices[select_disjoint(ranges[indices], entity_probs[indices])]
        probs[:, self._outside_index] = -1
        entities = Entities(ranges[indices], probs[indices].argmax(1), probs[indices].max(1))
        rows, lengths = np.searchsorted(ranges[:, 0], tokens), np.diff(entities.ranges)[:, 0]
        covered = np.searchsorted(tokens, span_ranges.list_range_tokens(entities.ranges))
        rows[covered] = indices.repeat(lengths)
        return entities, log_probs[to_device(rows, self.device)]

    def _predict_tokens(self, corpus: SpanCorpus, token_indices: IntArray) -> TokenPrediction:
        lines = np.unique(corpus.sentence_indices[token_indices])
        tokens = np.concatenate(split_tokens(corpus.sentences, lines))
        entities, log_probs = self._decode_sentences(corpus, tokens)
        tags = np.full((len(tokens), 3), -1)
        positions = np.searchsorted(tokens, entities.ranges[:, 0])
        tags[positions] = np.column_stack([entities.ranges, entities.class_indices])
        rows = np.searchsorted(tokens, token_indices)
        log_probs = log_probs[to_device(rows, self.device)]
        return TokenPrediction(log_probs, log_probs, tags=torch.from_numpy(tags[rows]))
