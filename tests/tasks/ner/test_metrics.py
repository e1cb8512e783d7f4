import pytest

from relabel_plugin.tasks.ner.scorer import compute_span_metrics, count_label_pairs


def test_only_exact_span_and_type_count():
    gold = {(0, 2): ("a",), (3, 4): ("a",), (5, 6): ("b",), (7, 8): ("a", "b")}
    predicted = {(0, 1): "a", (3, 4): "a", (5, 6): "a", (7, 8): "b", (9, 10): "b"}
    counts = count_label_pairs(gold, predicted)
    expected = {"support": 4, "precision": 2 / 5, "recall": 2 / 4, "f1": 4 / 9}
    assert compute_span_metrics(counts) == pytest.approx(expected)
    expected = {"support": 2, "precision": 1 / 3, "recall": 1 / 2, "f1": 2 / 5}
    assert compute_span_metrics(counts, "a") == pytest.approx(expected)
