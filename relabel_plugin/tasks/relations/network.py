"""The networks for relation extraction."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Split
from relabel_plugin.errors import InputError
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.feature_extractor import FeatureExtractor, PooledEncoder
from relabel_plugin.nn.features import Passages
from relabel_plugin.nn.layers import Dropout, TokenDropout, make_host_rng, make_xavier_linear
from relabel_plugin.nn.network import Network, Prediction
from relabel_plugin.nn.registry import Factory
from relabel_plugin.nn.segments import Segments
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.relations.contexts import Contexts
from relabel_plugin.tasks.relations.corpus import BagCorpus
from relabel_plugin.tasks.relations.curves import plot_curves, write_curve
from relabel_plugin.tasks.relations.encoders import BagSelector, SentenceEncoder
from relabel_plugin.tasks.relations.metrics import Curve
from relabel_plugin.tasks.relations.records import NA_NAMES, find_na_label

logger = logging.getLogger(__name__)

_MAX_TOKENS_PER_CHUNK = 8192  # bounds the memory of inference for any bag size
_NEIGHBOR_COUNT = 3


class RelationNetwork(Network):
    """Scores each relation for a bag. A subclass encodes the sentences."""

    TASK_NAME = "relations"
    argument_types: Sequence[tuple[str, str, str]] = ()  # see `BagCorpus`; read from the archive

    def __init__(
        self,
        classes: list[str],
        embedder: Embedder,
        encoder: SentenceEncoder | PooledEncoder,
        selector: Factory[BagSelector],
        dropout: float,
        na_label: str | None,
        max_length: int,
        max_training_bag: int,
        masking: TokenDropout | None,
        precision: str,
    ) -> None:
        super().__init__(classes, embedder, masking, precision)
        self.na_label = find_na_label(classes, na_label)
        if self.na_label is None:
            if na_label is not None:
                raise InputError(f"na_label is {na_label!r}, which no training example has")
            logger.warning(
                f"Found no NA label ({', '.join(NA_NAMES)}), so every label counts as a relation. "
                "Set na_label to use another name"
            )
        self.encoder = encoder
        self.selector = selector.build(input_dim=self.encoder.output_dim, class_count=len(classes))
        self.dropout = Dropout(dropout)
        self.classifier = make_xavier_linear(self.encoder.output_dim, len(classes))
        self._max_length = max_length
        self._max_training_bag = max_training_bag

    def predict(self, corpus: BagCorpus, example_indices: IntArray) -> Prediction:
        log_scores, _ = self.score_bags(corpus, example_indices)
        return Prediction(log_scores, log_scores.log_softmax(1))

    def score_bags(self, corpus: BagCorpus, bag_indices: IntArray) -> tuple[Tensor, Tensor]:
        """The (bags, classes) log scores, and the (sentences, classes) weights in them."""
        if self.training:
            max_size = self._max_training_bag
            indices, sizes = corpus.sample_sentences(bag_indices, max_size, make_host_rng())
            chunks = [indices]
        else:
            indices, sizes = corpus.get_sentence_indices(bag_indices), corpus.bag_sizes[bag_indices]
            chunk_ids = np.cumsum(corpus.sentences.lengths[indices]) // _MAX_TOKENS_PER_CHUNK
            chunks = np.split(indices, np.flatnonzero(np.diff(chunk_ids)) + 1)
        sentences = self.dropout(torch.cat([self._encode_sentences(corpus, c) for c in chunks]))
        bags = Segments.from_lengths(sizes, self.device)
        return self.selector(sentences, self.classifier(sentences), bags)

    def get_passages(self, corpus: BagCorpus, passage_indices: IntArray) -> Passages:
        """The segments are each entity, its neighbors, the tokens between them, and all tokens."""
        contexts = Contexts.from_corpus(corpus, passage_indices, self._max_length)
        head, tail = contexts.head_distances, contexts.tail_distances
        neighbors = [(abs(d) <= _NEIGHBOR_COUNT) & (head * tail != 0) for d in (head, tail)]
        masks = [head == 0, tail == 0, *neighbors, head * tail < 0, np.ones(len(head), bool)]
        return Passages(contexts.token_batch, np.stack(masks))

    def compute_metric_inputs(self, prediction: Prediction) -> Tensor:
        return prediction.log_scores

    def get_predicted_classes(self, metric_inputs: np.ndarray) -> IntArray:
        return metric_inputs.argmax(1)

    def compute_metrics(self, split: Split, metric_inputs: np.ndarray) -> dict[str, float]:
        return self._compute_curve(split, metric_inputs).compute_metrics()

    def evaluate_test_split(
        self, split: Split, metric_inputs: np.ndarray, run: RunDirectory
    ) -> dict[str, float]:
        """Adds the precision-recall curve, and the One, Two and All settings of Table 2."""
        corpus, all_indices = split.corpus, split.example_indices
        assert isinstance(corpus, BagCorpus)
        curve = self._compute_curve(split, metric_inputs)
        write_curve(run.curve_path, curve)
        plot_curves(run.curve_plot_path, [(run.path.resolve().name, curve)])
        metrics = self.evaluate_split(split, metric_inputs)

        multi_sentence_indices = all_indices[corpus.bag_sizes[all_indices] > 1]
        if len(multi_sentence_indices):
            for setting, size in {"one": 1, "two": 2, "all": int(corpus.bag_sizes.max())}.items():
                indices, sizes = corpus.sample_sentences(
                    all_indices, size, np.random.default_rng(0)
                )
                sampled = replace(corpus, sentence_indices=indices, bag_sizes=sizes)
                subset = Split(sampled, multi_sentence_indices)
                curve = self._compute_curve(subset, self.predict_metric_inputs(subset))
                values = curve.compute_precision_at_ranks()
                metrics |= {f"{setting}_{name}": value for name, value in values.items()}
        return metrics

    def _encode_sentences(self, corpus: BagCorpus, sentence_indices: IntArray) -> Tensor:
        raise NotImplementedError

    def _compute_curve(self, split: Split, log_scores: np.ndarray) -> Curve:
        # The test file may use another of the NA names than the training file.
        na_labels = {self.na_label, *(name for name in NA_NAMES if name not in self.classes)}
        fact_sets = [set(labels) - na_labels for labels in split.corpus.label_sets]
        columns = [index for index, label in enumerate(self.classes) if label not in na_labels]
        is_fact = np.array([[self.classes[i] in facts for i in columns] for facts in fact_sets])
        set_ids = split.corpus.candidate_set_ids[split.example_indices]
        fact_count = int(np.array([len(facts) for facts in fact_sets])[set_ids].sum())
        return Curve.from_scores(log_scores[:, columns], is_fact[set_ids], fact_count)


@Network.register("bag_classifier")
class BagClassifier(RelationNetwork):
    """Scores each relation for a bag of sentences. Registered as "bag_classifier".

    na_label: the label for "no relation", if it is not one of `NA_NAMES`.
    max_length: longer sentences are reduced to the context of their entities.
    max_training_bag: in training, larger bags are resampled to this size at each step.
    """

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        encoder: Factory[SentenceEncoder],
        selector: Factory[BagSelector],
        dropout: float = 0.5,
        na_label: str | None = None,
        max_length: int = 200,
        max_training_bag: int = 500,
        masking: TokenDropout | None = None,
        precision: str = "auto",
    ) -> None:
        words = embedder.build(directory=directory, training_words=training_words)
        module = encoder.build(input_dim=words.output_dim)
        sizes = max_length, max_training_bag
        super().__init__(
            classes, words, module, selector, dropout, na_label, *sizes, masking, precision
        )

    def _encode_sentences(self, corpus: BagCorpus, sentence_indices: IntArray) -> Tensor:
        contexts = Contexts.from_corpus(corpus, sentence_indices, self._max_length)
        with self.make_autocast():
            return self.encoder(self.embed_tokens(contexts.token_batch), contexts)


@Network.register("pooled_relations")
class PooledRelationNetwork(RelationNetwork):
    """A perceptron on the fixed features of a frozen encoder. Registered as "pooled_relations".

    The other parameters are those of `BagClassifier`.
    """

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        encoder: Factory[PooledEncoder],
        selector: Factory[BagSelector],
        na_label: str | None = None,
        max_length: int = 60,
        max_training_bag: int = 50,
        precision: str = "auto",
    ) -> None:
        words = embedder.build(directory=directory, training_words=training_words)
        module, sizes = encoder.build(), (max_length, max_training_bag)
        super().__init__(classes, words, module, selector, 0.0, na_label, *sizes, None, precision)
        self.features = FeatureExtractor(self, module.feature_dim, directory)

    def _encode_sentences(self, corpus: BagCorpus, sentence_indices: IntArray) -> Tensor:
        features = self.features.get_features(corpus, sentence_indices)
        with self.make_autocast():
            return self.encoder(features)
