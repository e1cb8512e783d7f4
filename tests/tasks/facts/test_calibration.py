import numpy as np
import pytest
from scipy.special import expit

from relabel_plugin.tasks.facts.calibration import compute_shift, fit_calibration


@pytest.mark.parametrize("coverage", [0.3, 0.6, 1.0])
def test_fit_calibration_recovers_probability_of_truth(coverage):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-1, 5, (20_000, 2))
    true_probs = expit(0.7 * log_odds + [0.5, -0.5])
    is_labeled = rng.random(log_odds.shape) < coverage * true_probs
    scale, offset = fit_calibration(log_odds, is_labeled, is_complete=coverage == 1).numpy()
    assert np.abs(expit(scale * log_odds + offset) - true_probs).max() < 0.06


def test_fit_calibration_keeps_scores_without_data():
    calibration = fit_calibration(np.full((3, 2), -20.0), np.zeros((3, 2), bool), False)
    assert calibration.tolist() == [[1, 1], [0, 0]]


def test_compute_shift_moves_best_f1_threshold_to_half():
    rng = np.random.default_rng(0)
    probs = expit(rng.normal(-4, 3, 200_000))
    is_true = rng.random(len(probs)) < probs

    def compute_f1(threshold):
        is_proposed = probs >= threshold
        return 2 * (is_proposed & is_true).sum() / (is_proposed.sum() + is_true.sum())

    best_f1 = max(map(compute_f1, np.linspace(0.05, 0.95, 19)))
    assert compute_f1(expit(-compute_shift(probs[is_true]))) > best_f1 - 0.005 > compute_f1(0.5)
