"""The networks for entity typing."""

from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Split
from relabel_plugin.corpus.mentions import MentionCorpus
from relabel_plugin.errors import InputError
from relabel_plugin.formats.hierarchy import build_hierarchy_matrix
from relabel_plugin.nn.embedders import Embedder, WordEmbedder
from relabel_plugin.nn.feature_extractor import FeatureExtractor, PooledEncoder
from relabel_plugin.nn.features import Passages
from relabel_plugin.nn.layers import TokenDropout, make_xavier_linear
from relabel_plugin.nn.network import MIN_PROBABILITY, Network, Prediction
from relabel_plugin.nn.registry import Factory
from relabel_plugin.nn.segments import to_device
from relabel_plugin.tasks.entity_typing import metrics
from relabel_plugin.tasks.entity_typing.backoff import BACKOFF_THRESHOLDS, TypeTree
from relabel_plugin.tasks.entity_typing.encoders import MentionEncoder, Mlp
from relabel_plugin.tasks.entity_typing.windows import Windows, get_block_ids, make_shared_passages

_PASSAGE_WINDOW_SIZES = (40, 40, 100)  # left, right and total; most sentences fit whole
_NEIGHBOR_COUNT = 4


class TypingNetwork(Network):
    """Predicts one type per mention.

    backoff: predict the deepest type that holds a threshold of the probability, in place of the
        most probable type. The threshold is 0.5 unless a dev set with correct labels selects it.
    """

    TASK_NAME = "typing"
    threshold_index: Tensor

    def __init__(
        self,
        classes: list[str],
        embedder: Embedder,
        masking: TokenDropout | None,
        precision: str,
        mixed_prediction: bool,
        backoff: bool,
    ) -> None:
        super().__init__(classes, embedder, masking, precision, mixed_prediction)
        self._tree = TypeTree(classes)
        self._thresholds = BACKOFF_THRESHOLDS if backoff and not self._tree.is_flat else (None,)
        default_index = min(1, len(self._thresholds) - 1)
        self.register_buffer("threshold_index", torch.tensor(default_index), persistent=backoff)

    def get_passages(self, corpus: MentionCorpus, passage_indices: IntArray) -> Passages:
        """The segments are the mention, its left and right neighbors, and the whole window."""
        windows = Windows.from_corpus(corpus, passage_indices, *_PASSAGE_WINDOW_SIZES)
        distances = windows.compute_distances()
        is_near = abs(distances) <= _NEIGHBOR_COUNT
        masks = [distances == 0, is_near & (distances < 0), is_near & (distances > 0)]
        return Passages(windows.token_batch, np.stack([*masks, np.ones_like(is_near)]))

    def get_ranking_scores(self, prediction: Prediction) -> Tensor:
        """(mentions, classes): the log scores whose argmax is the predicted type."""
        threshold = self._thresholds[int(self.threshold_index)]
        return self._tree.merge_subtypes(self._get_type_scores(prediction), threshold)

    def compute_metric_inputs(self, prediction: Prediction) -> Tensor:
        """(mentions, thresholds): the predicted class at each threshold."""
        scores = self._get_type_scores(prediction)
        return torch.stack([self._tree.select_types(scores, t) for t in self._thresholds], 1)

    def get_predicted_classes(self, metric_inputs: np.ndarray) -> IntArray:
        return metric_inputs[:, int(self.threshold_index)]

    def tune_decoding(self, split: Split, metric_inputs: np.ndarray) -> None:
        accuracies = [self._score_classes(split, c)["strict_accuracy"] for c in metric_inputs.T]
        self.threshold_index.fill_(int(np.argmax(accuracies)))

    def compute_metrics(self, split: Split, metric_inputs: np.ndarray) -> dict[str, float]:
        return self._score_classes(split, self.get_predicted_classes(metric_inputs))

    def _get_type_scores(self, prediction: Prediction) -> Tensor:
        return prediction.log_probs

    def _score_classes(self, split: Split, class_indices: IntArray) -> dict[str, float]:
        set_ids = split.corpus.candidate_set_ids[split.example_indices].tolist()
        index_counts = Counter(zip(set_ids, class_indices.tolist(), strict=True))
        pair_counts: Counter[metrics.TypePair] = Counter()
        for (set_id, class_index), count in index_counts.items():
            gold, predicted = split.corpus.label_sets[set_id], self.classes[class_index]
            if split.is_noisy:
                gold = (metrics.find_closest_candidate(gold, predicted),)
            pair_counts[gold, predicted] += count
        return metrics.compute_typing_metrics(pair_counts)


@Network.register("nfetc")
class Nfetc(TypingNetwork):
    """NFETC (Xu and Barbosa 2018), which predicts one type per mention. Registered as "nfetc".

    encoders: each encodes the mention or its context; their outputs are concatenated.
    hierarchy_weight: alpha, the fraction of an ancestor's probability that is added to a type.
    hierarchical_prediction: predict from those adjusted scores, as plain NFETC does.
    left_context, right_context, max_length: the window around a mention, in tokens.
    mixed_prediction: on a CPU, predict in the training `precision`, which speeds up large LSTMs.
    backoff: see `TypingNetwork`.
    share_sentences: embed each sentence once for all its mentions, without entity markers, and
        train on a sentence's mentions in one batch. It speeds up a contextual embedder.
    """

    hierarchy_matrix: Tensor | None

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        encoders: list[Factory[MentionEncoder]],
        mlp: Factory[Mlp],
        hierarchy_weight: float = 0.0,
        hierarchical_prediction: bool = False,
        left_context: int = 10,
        right_context: int = 9,
        max_length: int = 30,
        masking: TokenDropout | None = None,
        precision: str = "auto",
        mixed_prediction: bool = False,
        backoff: bool = False,
        share_sentences: bool = False,
    ) -> None:
        if max_length <= left_context:
            raise InputError(
                f"model.max_length ({max_length}) must be greater than "
                f"model.left_context ({left_context})"
            )
        words = embedder.build(directory=directory, training_words=training_words)
        super().__init__(classes, words, masking, precision, mixed_prediction, backoff)
        modules = [encoder.build(input_dim=words.output_dim) for encoder in encoders]
        self.encoders = nn.ModuleList(modules)
        self.mlp = mlp.build(input_dim=sum(encoder.output_dim for encoder in modules))
        self.classifier = make_xavier_linear(self.mlp.output_dim, len(classes))
        matrix = None
        if hierarchy_weight:
            matrix = torch.from_numpy(build_hierarchy_matrix(classes, hierarchy_weight))
        self.register_buffer("hierarchy_matrix", matrix, persistent=False)
        self._hierarchical_prediction = hierarchical_prediction
        self._window_sizes = (left_context, right_context, max_length)
        self._share_sentences = share_sentences

    def get_batch_group_ids(self, split: Split) -> IntArray | None:
        assert isinstance(split.corpus, MentionCorpus)
        return get_block_ids(split.corpus, split.example_indices) if self._share_sentences else None

    def predict(self, corpus: MentionCorpus, example_indices: IntArray) -> Prediction:
        windows = Windows.from_corpus(corpus, example_indices, *self._window_sizes)
        with self.make_autocast():
            words = self._embed_windows(corpus, example_indices, windows)  # (tokens, embedding_dim)
            encodings = torch.cat([encoder(words, windows) for encoder in self.encoders], 1)
            features = self.mlp(encodings)
        log_probs = self.classifier(features).log_softmax(1)  # Eq. 1
        log_scores = compute_hierarchical_scores(log_probs, self.hierarchy_matrix)
        return Prediction(log_scores, log_probs, features=features)

    def _embed_windows(self, corpus: MentionCorpus, indices: IntArray, windows: Windows) -> Tensor:
        if not self._share_sentences:
            is_lookup = type(self.embedder) is WordEmbedder  # a subclass may add context
            windows.token_batch.has_static_vectors = is_lookup and not self.training
            return self.embed_tokens(windows.token_batch)
        batch, token_indices = make_shared_passages(corpus, indices, windows, self._window_sizes[2])
        if self.training and self._token_dropout is not None:
            batch.token_dropout_mask = self._token_dropout.sample_mask(batch)
        batch.entity_marker_ids[:] = 0  # or a prediction would depend on the other mentions
        return self.embedder(batch).index_select(0, to_device(token_indices, self.device))

    def _get_type_scores(self, prediction: Prediction) -> Tensor:
        return prediction.log_scores if self._hierarchical_prediction else prediction.log_probs


@Network.register("pooled_typing")
class PooledTypingNetwork(TypingNetwork):
    """A perceptron on the fixed features of a frozen encoder. Registered as "pooled_typing"."""

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        encoder: Factory[PooledEncoder],
        backoff: bool = True,
        precision: str = "auto",
    ) -> None:
        words = embedder.build(directory=directory, training_words=training_words)
        super().__init__(classes, words, None, precision, False, backoff)
        self.encoder = encoder.build()
        self.features = FeatureExtractor(self, self.encoder.feature_dim, directory)
        self.classifier = make_xavier_linear(self.encoder.output_dim, len(classes))

    def predict(self, corpus: MentionCorpus, example_indices: IntArray) -> Prediction:
        features = self.features.get_features(corpus, example_indices)
        with self.make_autocast():
            encodings = self.encoder(features)
        log_probs = self.classifier(encodings).log_softmax(1)
        return Prediction(log_probs, log_probs, features=encodings)


def compute_hierarchical_scores(log_probs: Tensor, hierarchy_matrix: Tensor | None) -> Tensor:
    """log q, where q adds to each type a fraction of its ancestors' mass, without normalizing."""
    probs = log_probs.exp()
    scores = probs if hierarchy_matrix is None else probs @ hierarchy_matrix
    return scores.clamp(MIN_PROBABILITY, 1).log()
