"""How many labels are still wrong: the model's error probabilities, calibrated on the answers.

Equation numbers refer to docs/error_model.md.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from relabel_plugin.review.features import FloatArray
from relabel_plugin.runs.settings import ErrorModelSettings

_PROBABILITY_RANGE = 1e-4, 0.8
_QUANTILES = 0.025, 0.5, 0.975
_DRAW_COUNT, _BIN_COUNT = 4000, 40


@dataclass(frozen=True)
class ErrorRateEstimate:
    """The fraction of all examples whose label is still wrong, with its 95% interval."""

    fraction: float
    lower: float
    upper: float
    sample_size: int


@dataclass(frozen=True)
class HeldOutAnswers:
    """The label that each item would have without its own answer. All are (answers,)."""

    error_probs: FloatArray
    is_wrong: NDArray[np.bool_]
    is_sampled: NDArray[np.bool_]
    is_passed: NDArray[np.bool_]  # its label is right for the lower end, and wrong for the upper


def estimate_error_rate(
    answers: HeldOutAnswers,
    error_probs: FloatArray,
    weights: FloatArray,
    example_count: int,
    settings: ErrorModelSettings = ErrorModelSettings(),  # noqa: B008
) -> ErrorRateEstimate:
    """Each of `error_probs` represents `weights` undecided examples."""
    counts, edges = np.histogram(_to_scores(error_probs), _BIN_COUNT, weights=weights)
    scores, rng = (edges[1:] + edges[:-1]) / 2, np.random.default_rng(0)

    def compute_quantiles(is_wrong: NDArray[np.bool_]) -> list[float]:
        draws = rng.multivariate_normal(*_fit_calibration(answers, is_wrong, settings), _DRAW_COUNT)
        probs = expit(draws[:, :1] + draws[:, 1:2] * scores)  # (draws, bins)
        total = round(float(counts.sum()))
        error_counts = rng.binomial(total, (probs @ counts / max(total, 1)).clip(0, 1))
        return (np.quantile(error_counts, _QUANTILES) / example_count).tolist()

    lower, fraction, upper = compute_quantiles(answers.is_wrong & ~answers.is_passed)
    if answers.is_passed.any():
        upper = max(upper, compute_quantiles(answers.is_wrong | answers.is_passed)[-1])
    sample_size = int((answers.is_sampled & ~answers.is_passed).sum())
    undecided_fraction = float(counts.sum()) / example_count
    ratio = (
        settings.upper_allowance_ratio + settings.depletion_weight * (1 - undecided_fraction) ** 2
    )
    upper = min(upper + ratio * fraction, undecided_fraction)
    return ErrorRateEstimate(fraction, max(lower - settings.lower_allowance, 0), upper, sample_size)


def _to_scores(error_probs: FloatArray) -> FloatArray:
    return logit(error_probs.astype(np.float64).clip(*_PROBABILITY_RANGE))


def _fit_calibration(
    answers: HeldOutAnswers, is_wrong: NDArray[np.bool_], settings: ErrorModelSettings
) -> tuple[FloatArray, FloatArray]:
    """Equation 12: the mean and the covariance of its parameters, by Laplace's approximation."""
    means, deviations = np.array([settings.calibration_means, settings.calibration_deviations])
    scores = _to_scores(answers.error_probs)
    inputs = np.array([np.ones_like(scores), scores, ~answers.is_sampled])  # (parameters, answers)

    def compute_loss(parameters: FloatArray) -> float:
        logits, residuals = parameters @ inputs, (parameters - means) / deviations
        return np.logaddexp(0, logits).sum() - logits[is_wrong].sum() + residuals @ residuals / 2

    mode = minimize(compute_loss, means).x
    probs = expit(mode @ inputs)
    precision = (inputs * probs * (1 - probs)) @ inputs.T + np.diag(deviations**-2)
    return mode, np.linalg.inv(precision)
