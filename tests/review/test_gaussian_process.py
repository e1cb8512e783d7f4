import numpy as np
import pytest
from scipy.stats import norm

from relabel_plugin.review.features import FeatureReader, KernelFeatures, compute_covariance
from relabel_plugin.review.gaussian_process import OBSERVATION, GaussianProcess, match_moments
from relabel_plugin.runs.settings import ErrorModelSettings
from tests.review.synthetic_arrays import make_arrays

SETTINGS = ErrorModelSettings()


def test_covariance_matches_equation_2():
    features = KernelFeatures(
        embeddings=np.array([[1, 0], [0.6, 0.8], [0.6, 0.8], [0.6, 0.8]]),
        candidate_set_ids=np.array([0, 0, 0, 1]),
        link_ids=np.array([0, 0, 1, 2]),
    )
    similarity = np.exp(-1.7 * 0.4)
    same_label = 16 * similarity + 3 + 20 * similarity
    expected = [SETTINGS.prior_variance, same_label + 1, same_label, 16 * similarity]
    assert compute_covariance(features[:1], features, SETTINGS)[0] == pytest.approx(expected)


def test_feature_reader_gives_constant_variance_for_degenerate_rows():
    arrays, _, _ = make_arrays(20)
    arrays.embeddings[:] = 1
    features = FeatureReader(arrays).read_kernel_features(np.arange(20))
    assert compute_covariance(features, features, SETTINGS).diagonal() == pytest.approx(
        SETTINGS.prior_variance
    )


@pytest.mark.parametrize("label", [0, 1])
def test_match_moments_agrees_with_numerical_integration(label):
    logits, variance = np.array([1.0, -2.0]), 4.0
    grid = np.linspace(-16, 16, 401)
    first, second = np.meshgrid(logits[0] + grid, logits[1] + grid)
    margin = (first - second) * (1 - 2 * label)
    density = norm.pdf(first, logits[0], 2) * norm.pdf(second, logits[1], 2)
    weights = density * (0.01 + 0.98 * norm.cdf(margin / 1.5**0.5))
    means = [np.average(values, weights=weights) for values in (first, second)]
    margin_variance = np.cov(margin.ravel(), aweights=weights.ravel(), ddof=0)

    gradient, precision = match_moments(logits, variance, label, 0.02, SETTINGS)
    assert logits + variance * gradient == pytest.approx(means)
    assert 2 * (variance - variance**2 * precision) == pytest.approx(margin_variance)


def run_dense_filter(reader, observations, example_count):
    """Filtering on the full covariance. Also returns the equivalent targets and noise variances."""
    indices = np.arange(example_count)
    features, prior = reader.read_kernel_features(indices), reader.read_prior_logits(indices)
    covariance, logits = (
        compute_covariance(features, features, SETTINGS).astype(float),
        prior.astype(float),
    )
    targets, noise_variances = [], []
    for index, label, mistake_rate in observations.tolist():
        column = covariance[index].copy()
        gradient, precision = match_moments(
            logits[index], column[index], label, mistake_rate, SETTINGS
        )
        targets.append(logits[index] - prior[index] + gradient / precision)
        noise_variances.append(1 / precision - column[index])
        logits += np.outer(column, gradient)
        covariance -= precision * np.outer(column, column)
    return logits, np.array(targets), np.array(noise_variances)


def test_process_matches_dense_filter_and_naive_leave_one_out():
    arrays, true_labels, _ = make_arrays(200, random_error_rate=0.1)
    reader, observed = FeatureReader(arrays), np.arange(150)  # more than one block
    observations = np.array(
        [(i, true_labels[i], 0.02 + 0.1 * (i % 2)) for i in observed], OBSERVATION
    )
    process = GaussianProcess(reader)
    process.fit(observations)
    logits, targets, noise_variances = run_dense_filter(reader, observations, 200)
    assert process.predict_logits(np.arange(200)) == pytest.approx(logits, abs=0.01)

    covariance = compute_covariance(process.features, process.features, SETTINGS) + np.diag(
        noise_variances
    )
    held_out = process.predict_held_out_logits(np.array([140, 170, 3]))
    assert held_out[1] == pytest.approx(logits[170], abs=0.01)
    for index, actual in (140, held_out[0]), (3, held_out[2]):
        others = np.delete(observed, index)
        coefficients = np.linalg.solve(covariance[np.ix_(others, others)], targets[others])
        prior = reader.read_prior_logits(np.array([index]))[0]
        assert actual == pytest.approx(prior + covariance[index, others] @ coefficients, abs=0.01)
