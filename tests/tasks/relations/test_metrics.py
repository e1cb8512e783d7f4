import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from relabel_plugin.tasks.curve import Curve


def test_curve_matches_reference_values():
    curve = Curve.from_scores(
        np.array([0.9, 0.8, 0.7, 0.1]), np.array([True, False, True, False]), fact_count=4
    )
    assert curve.precision.tolist() == pytest.approx([1, 1 / 2, 2 / 3, 1 / 2])
    assert curve.recall.tolist() == [0.25, 0.25, 0.5, 0.5]
    scores = curve.compute_metrics()
    assert scores["auc"] == pytest.approx(0.25 + 0.25 * (1 / 2 + 2 / 3) / 2)
    assert scores["max_f1"] == pytest.approx(4 / 7)
    assert scores["p@100"] == 0.5


@given(st.lists(st.booleans(), min_size=2, max_size=400).filter(any), st.integers(0, 99))
def test_auc_matches_scikit_learn(is_fact, seed):
    scores = np.random.default_rng(seed).permutation(len(is_fact)).astype(float)
    precision, recall, _ = sklearn_metrics.precision_recall_curve(is_fact, scores)
    curve = Curve.from_scores(scores, np.array(is_fact), sum(is_fact))
    expected = sklearn_metrics.auc(recall, precision)
    assert curve.compute_metrics()["auc"] == pytest.approx(expected)
    assert curve.drop_intermediate_points().compute_metrics()["auc"] == pytest.approx(expected)


@pytest.mark.parametrize("fact_count", [1, 17])
def test_auc_of_perfect_ranking_is_one(fact_count):
    curve = Curve.from_scores(-np.arange(40.0), np.arange(40) < fact_count, fact_count)
    assert curve.compute_metrics()["auc"] == pytest.approx(1)


def test_curve_ties_ignore_file_order():
    curve = Curve.from_scores(np.zeros(2000), np.arange(2000) < 1000, 1000)
    assert curve.compute_metrics()["auc"] == pytest.approx(0.5, abs=0.05)


def test_curve_without_facts_scores_zero():
    assert set(Curve.from_scores(np.ones(3), np.zeros(3, bool), 0).compute_metrics().values()) == {
        0.0
    }
