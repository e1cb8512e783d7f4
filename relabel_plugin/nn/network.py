"""The base class of the tasks' networks: plain torch, shared by training and inference."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

import relabel_plugin.nn.frozen_transformer  # noqa: F401  (registers the transformer embedders)
from relabel_plugin.corpus.arrays import IntArray, TokenBatch
from relabel_plugin.corpus.base import Split
from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.io.files import read_json
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.features import Passages
from relabel_plugin.nn.layers import TokenDropout
from relabel_plugin.nn.precision import PRECISIONS, make_autocast
from relabel_plugin.nn.registry import Component, Factory
from relabel_plugin.runs.run_directory import RunDirectory

FORMAT_VERSION = 1  # of archives and checkpoints
MIN_PROBABILITY = 1e-10


@dataclass
class Prediction:
    """A network's output for a batch. It is computed without any label."""

    log_scores: Tensor  # (batch, classes): the input of losses; not necessarily normalized
    log_probs: Tensor  # (batch, classes): normalized
    auxiliary_loss: Tensor | None = None  # added to the relabeler's loss
    features: Tensor | None = None  # (batch, dim): the classifier's input; only for the loss


class Network(nn.Module, Component, namespace="networks"):
    """A task implements `predict` and its metrics. The relabeler computes the training loss."""

    TASK_NAME: ClassVar[str]
    INFERENCE_BATCH_SIZE = 512
    format_version: Tensor

    def __init__(
        self,
        classes: list[str],
        embedder: Embedder,
        masking: TokenDropout | None,
        precision: str,
        mixed_prediction: bool = False,
    ) -> None:
        super().__init__()
        self.classes = classes
        self.na_label: str | None = None
        self.embedder = embedder
        self._token_dropout = masking
        self.precision = check_choice("precision", precision, PRECISIONS)
        self._mixed_prediction = mixed_prediction
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))
        self.register_load_state_dict_pre_hook(_check_format_version)

    def predict(self, corpus: Any, example_indices: IntArray) -> Prediction:
        raise NotImplementedError

    def get_passages(self, corpus: Any, passage_indices: IntArray) -> Passages:
        """The input of the fixed features. `Corpus.get_passage_indices` defines the indices."""
        raise NotImplementedError

    def get_batch_group_ids(self, split: Split) -> IntArray | None:
        """(examples of `split`,): equal for examples that are cheaper to compute in one batch."""
        return None

    def estimate_labels(self, corpus: Any, run: RunDirectory) -> None:
        """If the task has an `OUTSIDE_LABEL`: propose omitted examples, and store the estimate."""
        raise NotImplementedError

    def add_proposals(self, corpus: Any, run: RunDirectory) -> Any:
        """`corpus` with the examples of `estimate_labels`, in the order of the estimate."""
        raise NotImplementedError

    def tune_decoding(self, split: Split, metric_inputs: np.ndarray) -> None:
        """Called in training with a dev set whose labels are correct, before its metrics."""

    def compute_metric_inputs(self, prediction: Prediction) -> Tensor:
        """(batch, ...): the part of a prediction that `compute_metrics` requires."""
        raise NotImplementedError

    def compute_metrics(self, split: Split, metric_inputs: np.ndarray) -> dict[str, float]:
        raise NotImplementedError

    def get_predicted_classes(self, metric_inputs: np.ndarray) -> IntArray:
        raise NotImplementedError

    def evaluate_test_split(
        self, split: Split, metric_inputs: np.ndarray, run: RunDirectory
    ) -> dict[str, float]:
        """The metrics of a finished run. A task may add to them, and write files to `run`."""
        return self.evaluate_split(split, metric_inputs)

    def evaluate_split(self, split: Split, metric_inputs: np.ndarray) -> dict[str, float]:
        skipped_count = 0 if split.is_noisy else len(split.corpus.skipped_rows)
        return self.compute_metrics(split, metric_inputs) | {"set_aside": skipped_count}

    @property
    def device(self) -> torch.device:
        return self.format_version.device

    def make_autocast(self) -> torch.autocast:
        is_mixed = self.training or (self._mixed_prediction and self.device.type == "cpu")
        return make_autocast(self.precision if is_mixed else "float32", self.device)

    def embed_tokens(self, batch: TokenBatch) -> Tensor:  # (tokens, embedder.output_dim)
        if self.training and self._token_dropout is not None:
            batch.token_dropout_mask = self._token_dropout.sample_mask(batch)
        return self.embedder(batch)

    @torch.no_grad()
    def predict_in_batches(
        self, corpus: Any, example_indices: IntArray
    ) -> Iterator[tuple[IntArray, Prediction]]:
        """Switches to evaluation mode, and runs in this process only."""
        self.eval()
        for start in range(0, len(example_indices), self.INFERENCE_BATCH_SIZE):
            batch = example_indices[start : start + self.INFERENCE_BATCH_SIZE]
            yield batch, self.predict(corpus, batch)

    def predict_metric_inputs(self, split: Split) -> np.ndarray:
        batches = self.predict_in_batches(split.corpus, split.example_indices)
        return torch.cat([self.compute_metric_inputs(p) for _, p in batches]).cpu().numpy()

    def count_label_pairs(
        self, split: Split, metric_inputs: np.ndarray
    ) -> Counter[tuple[str, str]]:
        """By (true, predicted) label. An example counts once for each of its true labels."""
        class_indices = self.get_predicted_classes(metric_inputs).tolist()
        return Counter(
            (true_label, self.classes[class_index])
            for index, class_index in zip(
                split.example_indices.tolist(), class_indices, strict=True
            )
            for true_label in split.corpus.get_candidates(index)
        )

    def compute_class_metrics(self, split: Split, metric_inputs: np.ndarray) -> list[dict]:
        """Precision, recall and F1 of each class, in descending order of support."""
        predictions = [self.classes[i] for i in self.get_predicted_classes(metric_inputs).tolist()]
        gold_sets = map(split.corpus.get_candidates, split.example_indices.tolist())
        support, predicted = split.corpus.count_labels(split.example_indices), Counter(predictions)
        correct = Counter(p for p, gold in zip(predictions, gold_sets, strict=True) if p in gold)
        return [
            {
                "label": label,
                "support": support[label],
                "precision": correct[label] / max(predicted[label], 1),
                "recall": correct[label] / max(support[label], 1),
                "f1": 2 * correct[label] / (support[label] + predicted[label]),
            }
            for label in sorted(support | predicted, key=lambda label: (-support[label], label))
        ]


def parse_network_config(config: dict[str, Any], run: RunDirectory) -> Factory[Network]:
    """Keys that `config` omits take the values stored in `run`, else the constructors' defaults."""
    if run.network_config_path.exists():
        config = _merge_configs(read_json(run.network_config_path)["model"], config)
    return Factory.from_config(Network, config, "model")


def _merge_configs(stored: Any, config: Any) -> Any:
    if isinstance(config, dict) and "by_data" in config:  # `allennlp train` stores it unresolved
        return stored
    if isinstance(stored, dict) and isinstance(config, dict):
        if config.get("type") in (None, stored.get("type")):
            return stored | {key: _merge_configs(stored.get(key), config[key]) for key in config}
    elif isinstance(stored, list) and isinstance(config, list) and len(stored) == len(config):
        return list(map(_merge_configs, stored, config))
    elif isinstance(stored, dict) and config == stored.get("type", ()):
        return stored
    return config


def _check_format_version(_: Network, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    version = int(state.get(f"{prefix}format_version", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise InputError(
            f"the model was saved in format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade relabel_plugin"
        )
