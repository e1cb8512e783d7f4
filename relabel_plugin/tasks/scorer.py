"""The base class that computes a task's metrics."""

from abc import ABC, abstractmethod
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Split
from relabel_plugin.runs.run_directory import RunDirectory


class Scorer(ABC):
    """`outputs` are the concatenated results of `select_outputs` for the examples of `split`."""

    TUNES_ON_NOISY_LABELS = False  # whether a dev set from the training file also tunes decoding

    def __init__(self, network: Any) -> None:
        self.network = network

    def select_outputs(self, prediction: Any) -> Tensor:
        """(batch, ...): the part of a prediction that the metrics require."""
        return prediction.log_scores

    def get_predicted_classes(self, outputs: np.ndarray) -> IntArray:
        return outputs.argmax(1)

    @abstractmethod
    def compute_metrics(self, split: Split, outputs: np.ndarray) -> dict[str, float]: ...

    def tune_decoding(self, split: Split, outputs: np.ndarray) -> None:
        """Called in training with a dev set whose labels are correct, before its metrics."""
        return

    def predict_outputs(self, split: Split) -> np.ndarray:
        batches = self.network.predict_in_batches(split.corpus, split.example_indices)
        return torch.cat([self.select_outputs(p) for _, p in batches]).cpu().numpy()

    def evaluate_split(self, split: Split, outputs: np.ndarray) -> dict[str, float]:
        skipped_count = 0 if split.is_noisy else len(split.corpus.skipped_rows)
        return self.compute_metrics(split, outputs) | {"set_aside": skipped_count}

    def evaluate_test_split(
        self, split: Split, outputs: np.ndarray, run: RunDirectory
    ) -> dict[str, float]:
        """The metrics of a finished run. A task may add to them, and write files to `run`."""
        return self.evaluate_split(split, outputs)

    def count_label_pairs(self, split: Split, outputs: np.ndarray) -> Counter[tuple[str, str]]:
        """By (true, predicted) label. An example counts once for each of its true labels."""
        pairs = zip(split.example_indices, self.get_predicted_classes(outputs), strict=True)
        return Counter(
            (true_label, self.network.classes[class_index])
            for index, class_index in pairs
            for true_label in split.corpus.get_candidates(index)
        )

    def compute_class_metrics(self, split: Split, outputs: np.ndarray) -> list[dict]:
        """Precision, recall and F1 of each class, in descending order of support."""
        predicted = Counter(self.network.classes[i] for i in self.get_predicted_classes(outputs))
        support = split.corpus.count_labels(split.example_indices)
        pair_counts = self.count_label_pairs(split, outputs)
        return [
            {"label": x} | compute_f1_metrics(pair_counts[x, x], predicted[x], support[x])
            for x in sorted(support | predicted, key=lambda label: (-support[label], label))
        ]


def compute_f1_metrics(correct_count: int, predicted_count: int, support: int) -> dict[str, Any]:
    return {
        "support": support,
        "precision": correct_count / max(predicted_count, 1),
        "recall": correct_count / max(support, 1),
        "f1": 2 * correct_count / max(support + predicted_count, 1),
    }
