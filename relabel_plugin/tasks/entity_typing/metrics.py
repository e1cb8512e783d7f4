"""Strict accuracy, macro F1 and micro F1 (Ling and Weld 2012)."""

from collections.abc import Mapping

import numpy as np

from relabel_plugin.formats.hierarchy import add_ancestors

TypePair = tuple[tuple[str, ...], str]  # a mention's gold types, and its predicted type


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
