"""Precision, recall and F1 by exact span and type."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from torch import Tensor

from relabel_plugin.corpus.base import Split
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.tasks.ner.corpus import SpanCorpus
from relabel_plugin.tasks.ner.network import TokenPrediction
from relabel_plugin.tasks.scorer import Scorer, compute_f1_metrics

Span = tuple[int, int]


class NerScorer(Scorer):
    def select_outputs(self, prediction: TokenPrediction) -> Tensor:
        return prediction.entities

    def compute_metrics(self, split: Split, outputs: np.ndarray) -> dict[str, float]:
        scores = compute_span_metrics(self.count_label_pairs(split, outputs))
        return {name: scores[name] for name in ("precision", "recall", "f1")}

    def compute_class_metrics(self, split: Split, outputs: np.ndarray) -> list[dict]:
        counts = self.count_label_pairs(split, outputs)
        labels = sorted({label for pair in counts for label in pair} - {OUTSIDE})
        rows: list[dict] = [{"label": x} | compute_span_metrics(counts, x) for x in labels]
        return sorted(rows, key=lambda row: -row["support"])

    def count_label_pairs(self, split: Split, outputs: np.ndarray) -> Counter[tuple[str, str]]:
        corpus, classes = split.corpus, self.network.classes
        assert isinstance(corpus, SpanCorpus)
        indices = np.intersect1d(corpus.find_mentions(), split.example_indices).tolist()
        gold = {tuple(corpus.ranges[i].tolist()): corpus.get_candidates(i) for i in indices}
        for index, set_id in enumerate(corpus.unaligned_set_ids):  # no prediction has such a span
            gold[-1, index] = corpus.label_sets[set_id]
        rows = outputs[outputs[:, 0] >= 0].tolist()
        return count_label_pairs(gold, {(start, end): classes[k] for start, end, k in rows})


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
    return compute_f1_metrics(correct_count, predicted_count, support)
