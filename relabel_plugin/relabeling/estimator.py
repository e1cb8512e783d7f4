"""The label estimate of a run: written before training, or when a review first needs it."""

import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.io.files import read_json
from relabel_plugin.nn.determinism import use_host_seed
from relabel_plugin.nn.embedders import Embedder, WordEmbedder
from relabel_plugin.nn.feature_cache import FeatureCache, PassageFeatureCache
from relabel_plugin.nn.features import FeatureEncoder
from relabel_plugin.nn.segments import Segments
from relabel_plugin.relabeling.labels import EXAMPLES_PER_CHUNK, LabelTable
from relabel_plugin.relabeling.noise_model import NoiseModel, NoiseSettings
from relabel_plugin.relabeling.noise_posterior import NoisePosterior
from relabel_plugin.relabeling.reviewed_labels import ReviewedLabels
from relabel_plugin.runs.decisions import Decisions
from relabel_plugin.runs.run_directory import RunDirectory


@dataclass
class LabelEstimate:
    """Both arrays are (examples, classes), and return float16 rows for an array of indices."""

    pred_probs: DiskArray | np.ndarray  # out-of-fold
    posterior: DiskArray | np.ndarray
    noise_model: NoiseModel | None  # `None` unless `NoiseEstimator` wrote the estimate
    is_informative: bool  # whether the predictions are associated with the given labels

    @classmethod
    def load(cls, run: RunDirectory) -> "LabelEstimate":
        values = read_json(run.noise_model_path)
        is_informative = values.pop("is_informative")
        tensors: dict[str, Any] = {name: torch.tensor(value) for name, value in values.items()}
        noise_model = NoiseModel(**tensors) if tensors else None
        arrays = DiskArray(run.pred_probs_path), DiskArray(run.posterior_path)
        return cls(*arrays, noise_model, is_informative)


class LabelEstimator(ABC):
    """Estimates each example's true class, from features that no label has influenced.

    network: in evaluation mode, with its initial weights and with `features` filled, if it has any.
    """

    SETTINGS_CLASS: ClassVar[type]  # a dataclass, which the run stores

    def __init__(self, network: Any, run: RunDirectory) -> None:
        self.network, self.run = network, run
        self.settings: Any = run.read_settings("estimator", self.SETTINGS_CLASS)

    @abstractmethod
    def write_estimate(
        self, labels: ReviewedLabels, train_indices: IntArray, round_count: int
    ) -> None:
        """Write `run.embeddings_path` and what `LabelEstimate` loads, the noise model last.

        They have a row for each example of `add_proposals`.
        """

    def add_proposals(self, corpus: Any) -> Corpus:
        """`corpus` with the examples that `write_estimate` has proposed, if its file omits any."""
        return corpus

    def is_deferrable(self) -> bool:
        """Whether a review can write the estimate later, with the network of the archive."""
        return False


class NoiseEstimator(LabelEstimator):
    """The default: a `NoisePosterior` on the mean features of each example's passages."""

    SETTINGS_CLASS = NoiseSettings

    def write_estimate(
        self, labels: ReviewedLabels, train_indices: IntArray, round_count: int
    ) -> None:
        network, run, corpus = self.network, self.run, labels.file_corpus
        features = network.features or self._build_features(corpus)

        @torch.no_grad()
        def get_features(example_indices: IntArray) -> Tensor:
            passage_indices, counts = corpus.get_passage_indices(example_indices)
            rows = features.get_features(corpus, passage_indices).cpu()
            return Segments.from_lengths(counts, rows.device).mean(rows)

        dim = min(self.settings.embedding_dim, features.dim)
        chunks = torch.arange(len(corpus)).split(EXAMPLES_PER_CHUNK)
        embeddings = (get_features(indices.numpy())[:, :dim].numpy() for indices in chunks)
        DiskArray.from_chunks(run.embeddings_path, (len(corpus), dim), embeddings)
        unreviewed = labels.make_unreviewed_corpus(network.classes, run)
        table = LabelTable(unreviewed, network.classes, torch.device("cpu"))
        group_ids = unreviewed.get_link_ids(), unreviewed.get_fold_group_ids()
        posterior = NoisePosterior(table, get_features, *group_ids, self.settings)
        posterior.fit(train_indices, round_count)
        posterior.write_estimate(run)
        if not network.features:
            shutil.rmtree(run.feature_cache_directory, ignore_errors=True)

    def is_deferrable(self) -> bool:
        """If the archive keeps the initial embedder, and loads without a user's package."""
        network = self.network
        classes = {*type(network).__bases__, *map(type, list(network.modules())[1:])}
        packages = {module_class.__module__.partition(".")[0] for module_class in classes}
        has_lexicon = type(network.embedder) is WordEmbedder and not network.features
        return has_lexicon and packages <= {"relabel_plugin", "torch"}

    def get_embedder(self, corpus: Corpus) -> Embedder:
        """The source of the features, if the network has none."""
        return self.network.embedder

    def _build_features(self, corpus: Corpus) -> FeatureCache:
        encoder = FeatureEncoder(
            self.get_embedder(corpus), self.network.precision, hashes_words=True
        )
        features = PassageFeatureCache(
            encoder, self.network.get_passages, self.settings.feature_dim
        )
        features.add_corpora([corpus], self.run.feature_cache_directory)
        return features


def write_deferred_estimate(network: Any, corpus: Corpus, run: RunDirectory) -> None:
    """`network` is loaded from an archive. Its embedder is reset, since it has seen the labels."""
    indices = np.arange(len(corpus))
    with use_host_seed(0):
        if type(network.embedder) is WordEmbedder:
            network.embedder.trained = None
        else:  # a fine-tuned encoder of 0.1, whose initial weights are lost
            words = corpus.sentences.count_words(corpus.get_sentence_indices(indices))
            network.embedder = WordEmbedder(run.feature_cache_directory, words)
        labels = ReviewedLabels(corpus, Decisions(corpus), {})
        NoiseEstimator(network.eval(), run).write_estimate(labels, indices, round_count=1)
