"""Gaussian process classification by assumed density filtering, one decision at a time.

The classes share one covariance. Equation numbers refer to docs/error_model.md.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.features import FeatureReader, FloatArray, compute_covariance
from relabel_plugin.runs.settings import ErrorModelSettings

OBSERVATION = np.dtype([("index", np.int64), ("label", np.int64), ("mistake_rate", np.float64)])
MAX_OBSERVATIONS = 2048
_BLOCK_SIZE = 128
_MIN_PRECISION = 1e-4
_MAX_VARIANCE_REDUCTION = 0.95


def compute_margin_deviation(variance: FloatArray, settings: ErrorModelSettings) -> FloatArray:
    """The standard deviation of the difference of two logits that each have `variance`."""
    return np.sqrt(2 * variance + settings.noise_variance)


def compute_normal_density(values: FloatArray) -> FloatArray:
    return np.exp(-np.square(values) / 2) / (2 * np.pi) ** 0.5


def limit_precision(precision: float, variance: float) -> float:
    """Keeps the variance positive after an update by equation 5."""
    return min(max(precision, _MIN_PRECISION), _MAX_VARIANCE_REDUCTION / variance)


def count_common_rows(left: np.ndarray, right: np.ndarray) -> int:
    """The length of the longest common prefix of two arrays of `OBSERVATION`."""
    length = min(len(left), len(right))
    return int(np.append(left[:length] != right[:length], True).argmax())


def match_moments(
    logits: FloatArray,
    variance: float,
    label: int,
    mistake_rate: float,
    settings: ErrorModelSettings,
) -> tuple[FloatArray, float]:
    """Equation 4: the gradient (classes,) of a decision's log-likelihood, and its curvature."""
    others = np.where(np.arange(len(logits)) == label, -np.inf, logits)
    if np.isinf(logits[label]) or np.isinf(others).all():  # a forbidden class, or the only one
        return np.zeros(len(logits)), _MIN_PRECISION
    log_total = np.logaddexp.reduce(others)
    deviation = compute_margin_deviation(np.asarray(variance), settings)
    z = (logits[label] - log_total) / deviation
    likelihood = mistake_rate / len(logits) + (1 - mistake_rate) * ndtr(z)
    slope = (1 - mistake_rate) * compute_normal_density(z) / (likelihood * deviation)
    gradient = -slope * np.exp(others - log_total)
    gradient[label] = slope
    return gradient, limit_precision(2 * slope * (slope + z / deviation), variance)


class GaussianProcess:
    """Each observation is replaced by a Gaussian one, with a target and a noise variance.

    With L the Cholesky factor of their covariance, an example whose covariances with them are k
    has the loadings v = L⁻¹k, the logit offsets vᵀ`innovations` and the variance
    `prior_variance` - vᵀv. An observation only appends a row to each array, so undo is truncation.
    """

    def __init__(self, reader: FeatureReader) -> None:
        self._reader, self._settings = reader, reader.settings
        self.observations = np.empty(0, OBSERVATION)
        self.features = reader.read_kernel_features(self.observations["index"])
        self.innovations = np.zeros((MAX_OBSERVATIONS, reader.class_count))
        self._targets = np.zeros_like(self.innovations)
        self._inverse_factor = np.zeros((MAX_OBSERVATIONS, MAX_OBSERVATIONS))  # L⁻¹
        self._coefficients = np.zeros_like(self.innovations)  # L⁻ᵀ innovations

    @property
    def inverse_factor(self) -> FloatArray:
        """(observations, observations), lower triangular."""
        return self._inverse_factor[: len(self.observations), : len(self.observations)]

    def fit(self, observations: np.ndarray) -> None:
        """Keeps the prefix that `observations` shares with those of the previous call."""
        count = count_common_rows(self.observations, observations)
        self._accumulate_coefficients(count, -1)
        self._coefficients[count:] = 0
        self.observations, self.features = observations[:count], self.features[:count]
        for start in range(count, len(observations), _BLOCK_SIZE):
            self._append_observations(observations[start : start + _BLOCK_SIZE])

    def predict_logits(self, indices: IntArray) -> FloatArray:
        """The posterior mean: (indices, classes)."""
        logits = self._reader.read_prior_logits(indices)
        if len(self.observations):
            features = self._reader.read_kernel_features(indices)
            covariance = compute_covariance(features, self.features, self._settings)
            logits += covariance @ self._coefficients[: len(self.observations)].astype(np.float32)
        return logits

    def predict_held_out_logits(self, indices: IntArray) -> FloatArray:
        """Equation 8: as `predict_logits`, but each example's own observation is left out."""
        logits = self.predict_logits(indices)
        _, rows, observed = np.intersect1d(indices, self.observations["index"], return_indices=True)
        precisions = np.square(self.inverse_factor[:, observed]).sum(0)
        offsets = self._targets[observed] - self._coefficients[observed] / precisions[:, None]
        logits[rows] = self._reader.read_prior_logits(indices[rows]) + offsets
        return logits

    def _accumulate_coefficients(self, start: int, sign: int) -> None:
        """Adds or removes the terms of the observations from `start` on."""
        end = len(self.observations)
        terms = np.dot(self._inverse_factor[start:end, :end].T, self.innovations[start:end])
        self._coefficients[:end] += sign * terms

    def _append_observations(self, observations: np.ndarray) -> None:
        """Equation 5. The earlier observations are conditioned on once for the whole block."""
        settings = self._settings
        start, end = len(self.observations), len(self.observations) + len(observations)
        features = self._reader.read_kernel_features(observations["index"])
        prior_logits = self._reader.read_prior_logits(observations["index"])
        loadings = self.inverse_factor @ compute_covariance(self.features, features, settings)
        offsets = loadings.T @ self.innovations[:start]  # (new, classes)
        covariance = compute_covariance(features, features, settings) - loadings.T @ loadings
        factor = np.zeros_like(covariance)  # the new diagonal block of L
        for row, (_, label, mistake_rate) in enumerate(observations.tolist()):
            logits = prior_logits[row] + offsets[row]
            gradient, precision = match_moments(
                logits, covariance[row, row], label, mistake_rate, settings
            )
            self._targets[start + row] = offsets[row] + gradient / precision
            self.innovations[start + row] = gradient / precision**0.5
            column = covariance[row:, row] * precision**0.5
            offsets[row:] += np.outer(column, self.innovations[start + row])
            covariance[row:, row:] -= np.outer(column, column)
            factor[row:, row] = column
            factor[row, row] = precision**-0.5
        right_side = np.hstack([-loadings.T @ self.inverse_factor, np.eye(len(observations))])
        self._inverse_factor[start:end, :end] = solve_triangular(factor, right_side, lower=True)
        self.observations = np.concatenate([self.observations, observations])
        self.features = self.features.concatenate(features)
        self._accumulate_coefficients(start, 1)
