from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from relabel_plugin.tasks.entity_typing.scorer import (
    compute_typing_metrics,
    find_closest_candidate,
)


def test_typing_metrics_match_reference_values():
    scores = compute_typing_metrics({(("/a/b",), "/a"): 1, (("/c",), "/c"): 1})
    assert scores == pytest.approx({"strict_accuracy": 0.5, "macro_f1": 6 / 7, "micro_f1": 0.8})


def test_strict_accuracy_is_zero_for_two_gold_branches():
    scores = compute_typing_metrics({(("/a", "/b"), "/a"): 3})
    assert scores == pytest.approx({"strict_accuracy": 0, "macro_f1": 2 / 3, "micro_f1": 2 / 3})


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), min_size=1))
def test_flat_label_metrics_equal_accuracy(pairs):
    scores = compute_typing_metrics(Counter(((gold,), predicted) for gold, predicted in pairs))
    accuracy = sklearn_metrics.accuracy_score(*zip(*pairs, strict=True))
    assert list(scores.values()) == pytest.approx([accuracy] * 3)


def test_closest_candidate_shares_longest_path():
    assert find_closest_candidate(("/a/x", "/b"), "/b") == "/b"
    assert find_closest_candidate(("/a/x", "/b"), "/a/y") == "/a/x"
