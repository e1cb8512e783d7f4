"""Strict accuracy, macro F1 and micro F1 (Ling and Weld 2012)."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Split
from relabel_plugin.formats.hierarchy import add_ancestors
from relabel_plugin.nn.network import Prediction
from relabel_plugin.tasks.scorer import Scorer

TypePair = tuple[tuple[str, ...], str]  # a mention's gold types, and its predicted type


class TypingScorer(Scorer):
    def select_outputs(self, prediction: Prediction) -> Tensor:  # (mentions, thresholds)
        return self.network.select_types(prediction)

    def get_predicted_classes(self, outputs: np.ndarray) -> IntArray:
        return outputs[:, int(self.network.threshold_index)]

    def compute_metrics(self, split: Split, outputs: np.ndarray) -> dict[str, float]:
        return self._score_classes(split, self.get_predicted_classes(outputs))

    def tune_decoding(self, split: Split, outputs: np.ndarray) -> None:
        accuracies = [self._score_classes(split, c)["strict_accuracy"] for c in outputs.T]
        self.network.threshold_index.fill_(int(np.argmax(accuracies)))

    def _score_classes(self, split: Split, class_indices: IntArray) -> dict[str, float]:
        set_ids = split.corpus.candidate_set_ids[split.example_indices].tolist()
        index_counts = Counter(zip(set_ids, class_indices.tolist(), strict=True))
        pair_counts: Counter[TypePair] = Counter()
        for (set_id, class_index), count in index_counts.items():
            gold, predicted = split.corpus.label_sets[set_id], self.network.classes[class_index]
            if split.is_noisy:
                gold = (find_closest_candidate(gold, predicted),)
            pair_counts[gold, predicted] += count
        return compute_typing_metrics(pair_counts)


def compute_typing_metrics(pair_counts: Mapping[TypePair, int]) -> dict[str, float]:
    """Each type counts together with its ancestors."""
    sizes = []
    for gold_types, predicted_type in pair_counts:
        gold_set, predicted_set = add_ancestors(gold_types), add_ancestors([predicted_type])
        sizes.append((len(gold_set), len(predicted_set), len(gold_set & predicted_set)))
    gold, predicted, correct = np.array(sizes).T
    counts = np.array(list(pair_counts.values()))

    def average(values: np.ndarray) -> float:
        return float(values @ counts / counts.sum())

    micro = average(correct) / average(predicted), average(correct) / average(gold)
    return {
        "strict_accuracy": average((correct == gold) & (correct == predicted)),
        "macro_f1": _compute_f1(average(correct / predicted), average(correct / gold)),
        "micro_f1": _compute_f1(*micro),
    }


def find_closest_candidate(candidates: tuple[str, ...], predicted_type: str) -> str:
    """The candidate to use as the gold type when any candidate counts as correct."""
    path = add_ancestors([predicted_type])
    return min(candidates, key=lambda candidate: len(path ^ add_ancestors([candidate])))


def _compute_f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision and recall else 0.0
