import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from relabel_plugin.review.logistic import fit_logistic
from relabel_plugin.review.precision import Calibration, ScoredFacts


def test_fit_logistic_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    inputs, groups = rng.normal(size=(200, 3)), rng.integers(5, size=(200, 1))
    targets, weights = rng.random(200) < expit(inputs[:, 0] + groups[:, 0] - 2), rng.random(200)
    fit = fit_logistic(inputs, np.zeros(200), targets, weights, 10 * groups, np.array([0.5]))
    columns = np.hstack([inputs, 0.5 * np.eye(5)[groups[:, 0]]])
    expected = LogisticRegression(fit_intercept=False, tol=1e-8).fit(columns, targets, weights)
    actual = np.append(fit.coefficients, fit.group_offsets / 0.5)
    np.testing.assert_allclose(actual, expected.coef_[0], atol=5e-3)
    assert fit.group_ids.tolist() == [0, 10, 20, 30, 40]


def test_calibration_corrects_overconfident_scores():
    covered_count = reached_count = 0
    for rng in map(np.random.default_rng, range(20)):
        logits = -np.sort(-rng.normal(1, 2, 2000))
        is_true = rng.random(2000) < expit(0.8 * logits - 0.7)
        facts = ScoredFacts(logits, rng.integers(3, size=2000), np.ones(2000, bool))
        is_sampled = rng.random(2000) < 0.07
        calibration = Calibration(facts[is_sampled], is_true[is_sampled].astype(float), 3)
        facts, is_true = facts[~is_sampled], is_true[~is_sampled]
        estimate = calibration.estimate_precision(facts)
        covered_count += estimate.lower <= is_true.mean() <= estimate.upper < estimate.lower + 0.2
        count = calibration.select_count(facts, 0, 0.75)
        reached_count += count > 200 and is_true[:count].mean() >= 0.75
    assert covered_count >= 17 and reached_count >= 16
