"""Precision, recall and F1 by exact span and type."""

from collections import Counter
from collections.abc import Mapping

from relabel_plugin.runs.example_arrays import OUTSIDE

Span = tuple[int, int]


def count_label_pairs(
    gold: Mapping[Span, tuple[str, ...]], predicted: Mapping[Span, str]
) -> Counter[tuple[str, str]]:
    """By (true, predicted) label, where O stands for no span. Any of several true labels counts."""
    counts = Counter((OUTSIDE, label) for span, label in predicted.items() if span not in gold)
    for span, labels in gold.items():
        label = predicted.get(span, OUTSIDE)
        counts[label if label in labels else labels[0], label] += 1
    return counts


def compute_span_metrics(
    pair_counts: Mapping[tuple[str, str], int], label: str | None = None
) -> dict[str, float]:
    """Of one label or, by default, micro-averaged."""
    support = predicted_count = correct_count = 0
    for (true, predicted), count in pair_counts.items():
        is_true, is_predicted = (x != OUTSIDE and label in (None, x) for x in (true, predicted))
        support += count * is_true
        predicted_count += count * is_predicted
        correct_count += count * (is_true and true == predicted)
    return {
        "support": support,
        "precision": correct_count / max(predicted_count, 1),
        "recall": correct_count / max(support, 1),
        "f1": 2 * correct_count / max(support + predicted_count, 1),
    }
