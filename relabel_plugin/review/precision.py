"""The precision of a set of facts, calibrated on a random sample. See docs/error_model.md."""

from dataclasses import dataclass
from math import ceil, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.features import FloatArray
from relabel_plugin.review.logistic import fit_logistic

MIN_SAMPLE_SIZE = 5
_QUANTILES = 0.025, 0.5, 0.975
_RISK = 0.09  # the probability that a selection has less than its precision
_MIN_YIELD = 0.7  # a selection below this fraction of the expected one needs a larger sample
_DRAW_COUNT = 1000
_MAX_BLOCK_COUNT = 150
_MAX_ADDED_SAMPLE_SIZE = 10_000
_LOGIT_RANGE = -6, 5
# The prior deviations of the calibration's coefficients.
_INTERCEPT_DEVIATION, _SLOPE_DEVIATION, _HINGE_DEVIATION = 1.0, 0.25, 0.15
_LISTED_DEVIATION, _RELATION_DEVIATION = 0.5, 0.3


class PrecisionEstimate(NamedTuple):
    fraction: float
    lower: float  # of the 95% interval
    upper: float
    fact_count: int


@dataclass(frozen=True)
class ScoredFacts:
    """Each field has the shape (facts,). `facts[rows]` selects some."""

    logits: FloatArray  # computed without the fact's own decision
    relation_ids: IntArray
    is_listed: NDArray[np.bool_]  # in facts.csv, which affects the probability of being sampled

    def __getitem__(self, rows: np.ndarray) -> "ScoredFacts":
        return ScoredFacts(*(values[rows] for values in vars(self).values()))


def compute_min_sample_size(precision: float) -> int:
    """With fewer, a sample without errors would not show `precision` with 90% confidence."""
    return max(ceil(log(0.1) / log(precision)), 2 * MIN_SAMPLE_SIZE)


class Calibration:
    """Equation 16. A sampled fact that was passed over has the target NaN.

    Such a fact counts as wrong for lower bounds, and as right for upper ones.
    """

    def __init__(self, sample: ScoredFacts, targets: FloatArray, relation_count: int) -> None:
        self._relation_count, self._is_answered = relation_count, ~np.isnan(targets)
        self._sample_inputs, logits = self._make_inputs(sample)
        self._pessimistic, self._optimistic = (
            fit_logistic(self._sample_inputs, logits, np.nan_to_num(targets, nan=value))
            for value in (0, 1)
        )
        mask = self._is_answered
        self._central = fit_logistic(self._sample_inputs[mask], logits[mask], targets[mask])
        self.sample_size = int(mask.sum())

    def estimate_precision(self, facts: ScoredFacts) -> PrecisionEstimate:
        ranked = facts[np.argsort(-facts.logits)]
        return self.estimate_curve(ranked, 0, np.array([len(facts.logits)]))[0]

    def estimate_curve(
        self, ranked: ScoredFacts, accepted_count: int, counts: IntArray
    ) -> list[PrecisionEstimate]:
        """For each of `counts`: of the accepted facts, and that many of `ranked`."""
        fits = self._pessimistic, self._central, self._optimistic
        totals = accepted_count + counts
        bounds = [
            (accepted_count + self._count_correct(ranked, counts, *fit[:2], quantile)) / totals
            for fit, quantile in zip(fits, _QUANTILES, strict=True)
        ]
        lower, fraction, upper = np.sort(bounds, 0).round(4).tolist()
        return list(map(PrecisionEstimate, fraction, lower, upper, totals.tolist()))

    def select_count(
        self, ranked: ScoredFacts, accepted_count: int, precision: float, added_size: int = 0
    ) -> int:
        """How many of `ranked` may join the accepted facts without going below `precision`.

        added_size: predict the result for a sample with that many more facts.
        """
        mean, covariance = self._pessimistic[:2]
        identity, growth = np.eye(len(mean)), 1 + added_size / len(self._sample_inputs)
        covariance = np.linalg.inv(identity + growth * (np.linalg.inv(covariance) - identity))
        counts = np.arange(len(ranked.logits) + 1)
        correct = accepted_count + self._count_correct(ranked, counts, mean, covariance, _RISK)
        return int(np.flatnonzero(correct >= precision * (accepted_count + counts))[-1])

    def count_missing_samples(
        self, ranked: ScoredFacts, accepted_count: int, precision: float
    ) -> int:
        """The further sample size with which most of the facts that could be selected would be."""
        arguments = ranked, accepted_count, precision
        limit = accepted_count + self.select_count(*arguments, _MAX_ADDED_SAMPLE_SIZE)
        size = 0
        while accepted_count + self.select_count(*arguments, size) < _MIN_YIELD * limit:
            size = min(max(2 * size, 10), _MAX_ADDED_SAMPLE_SIZE)
        return size

    def _make_inputs(self, facts: ScoredFacts) -> tuple[FloatArray, FloatArray]:
        logits = facts.logits.clip(*_LOGIT_RANGE)
        columns = [
            np.full(len(logits), _INTERCEPT_DEVIATION),
            _SLOPE_DEVIATION * logits,
            _HINGE_DEVIATION * np.maximum(logits - 1, 0),
            _LISTED_DEVIATION * ~facts.is_listed,
            _RELATION_DEVIATION * np.eye(self._relation_count)[facts.relation_ids],
        ]
        return np.column_stack(columns), logits

    def _count_correct(
        self,
        ranked: ScoredFacts,
        counts: IntArray,
        mean: FloatArray,
        covariance: FloatArray,
        quantile: float,
    ) -> FloatArray:
        """A quantile of the number of correct facts among the first `counts` of `ranked`.

        A long list is cut into blocks of geometrically growing size, each with its mean input.
        """
        if not (size := len(ranked.logits)):
            return np.zeros(len(counts))
        ends = np.unique(np.geomspace(1, size, _MAX_BLOCK_COUNT).round().astype(np.int64))
        sizes = np.diff(ends, prepend=0)
        inputs, logits = (np.add.reduceat(x, ends - sizes) for x in self._make_inputs(ranked))
        rng = np.random.default_rng(0)
        draws = rng.multivariate_normal(mean, covariance, _DRAW_COUNT, method="cholesky")
        correct = rng.binomial(sizes, expit((logits + draws @ inputs.T) / sizes)).cumsum(1)
        return np.interp(
            counts, np.append(0, ends), np.append(0, np.quantile(correct, quantile, 0))
        )
