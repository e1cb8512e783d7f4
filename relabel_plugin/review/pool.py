"""The examples that the queue chooses from, ranked by the expected gain of a decision.

Equation numbers refer to docs/error_model.md.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, softmax

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.features import FeatureReader, FloatArray, compute_covariance
from relabel_plugin.review.gaussian_process import (
    MAX_OBSERVATIONS,
    OBSERVATION,
    GaussianProcess,
    compute_margin_deviation,
    compute_normal_density,
    count_common_rows,
    limit_precision,
)
from relabel_plugin.runs.example_arrays import ExampleArrays

POOL_SIZE = 10_000
_MAX_GREEDY_COUNT = 25


def compute_margins(logits: FloatArray) -> FloatArray:
    """(examples,): the largest logit minus the second largest."""
    others, largest_cells = logits.copy(), (np.arange(len(logits)), logits.argmax(1))
    others[largest_cells] = -np.inf
    return logits[largest_cells] - others.max(1)


def draw_pool(
    arrays: ExampleArrays, excluded: IntArray, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """At most POOL_SIZE examples by priority sampling, and how many examples each represents.

    Half of the sampling weight is uniform, and half is the probability of a wrong label.
    """
    eligible = np.asarray(arrays.labels) >= 0
    eligible[excluded] = False
    indices = np.flatnonzero(eligible)
    if len(indices) <= POOL_SIZE:
        return indices, np.ones(len(indices), np.float32)
    weights = 1.001 - arrays.posterior[indices, arrays.labels[indices]].astype(np.float32)
    weights += weights.mean()
    priorities = weights / (1 - rng.random(len(indices)))
    order = np.argpartition(-priorities, POOL_SIZE)
    drawn, threshold = np.sort(order[:POOL_SIZE]), priorities[order[POOL_SIZE]]
    return indices[drawn], np.maximum(threshold / weights[drawn], 1).astype(np.float32)


class CandidatePool:
    """The process's posterior on a bounded set of examples, updated incrementally."""

    def __init__(self, reader: FeatureReader, indices: IntArray, weights: FloatArray) -> None:
        self.indices, self.weights, self._settings = indices, weights, reader.settings
        self._features = reader.read_kernel_features(indices)
        self.logits = reader.read_prior_logits(indices)  # (pool, classes)
        self._variances = np.full(len(indices), reader.settings.prior_variance, np.float32)
        self._observations = np.empty(0, OBSERVATION)
        self._loadings = np.empty((MAX_OBSERVATIONS, len(indices)), np.float32)
        self._innovations = np.empty((MAX_OBSERVATIONS, reader.class_count), np.float32)

    def update(self, process: GaussianProcess) -> None:
        start = count_common_rows(self._observations, process.observations)
        self._accumulate_rows(slice(start, len(self._observations)), -1)
        rows = slice(start, len(process.observations))
        if rows.start < rows.stop:
            # Forward substitution: v_new = L⁻¹_new,new (k_new - L_new,old v_old)
            new_features = process.features[rows]
            cross = compute_covariance(process.features[:start], new_features, self._settings)
            factor = (process.inverse_factor[:start, :start] @ cross).T.astype(np.float32)
            residual = compute_covariance(new_features, self._features, self._settings)
            residual -= factor @ self._loadings[:start]
            self._loadings[rows] = process.inverse_factor[rows, rows].astype(np.float32) @ residual
            self._innovations[rows] = process.innovations[rows]
            self._accumulate_rows(rows, 1)
        self._observations = process.observations

    def draw_sample(
        self, count: int, is_available: NDArray[np.bool_], rng: np.random.Generator
    ) -> IntArray:
        """At most `count` random example indices, in proportion to the deviation of an error."""
        positions = np.flatnonzero(is_available[self.indices] if count else [])
        error_probs = 1 - softmax(self.logits[positions] / self._settings.temperature, 1).max(1)
        weights = self.weights[positions] * np.sqrt(
            error_probs + self._settings.min_sampling_probability
        )
        keys = rng.exponential(size=len(positions)) / weights
        return self.indices[positions[np.argsort(keys)[:count]]]

    def rank_examples(
        self, count: int, is_available: NDArray[np.bool_], rng: np.random.Generator
    ) -> list[int]:
        """At most `count` example indices, by decreasing gain (equation 7)."""
        available = is_available[self.indices]
        if not count or not available.any():
            return []
        deviations = compute_margin_deviation(self._variances, self._settings)
        z = np.minimum(compute_margins(self.logits) / deviations, 5)
        error_probs, densities = ndtr(-z), compute_normal_density(z)
        sensitivities = 2 * available * self.weights * densities / deviations**2
        precisions = (densities / deviations) ** 2 / (error_probs * (1 - error_probs))

        positions = np.flatnonzero(available)
        ranking = positions[np.argsort(z[positions], kind="stable")]
        keys = rng.exponential(size=len(z))[positions] / error_probs[positions] ** 2
        greedy_count = min(count, _MAX_GREEDY_COUNT)
        drawn = positions[np.argsort(keys)[: self._settings.shortlist_size + 2 * greedy_count]]
        shortlist = np.union1d(
            drawn, ranking[: self._settings.most_uncertain_count + 2 * greedy_count]
        )
        loadings = self._loadings[: len(self._observations)]
        covariance = compute_covariance(self._features[shortlist], self._features, self._settings)
        covariance -= loadings[:, shortlist].T @ loadings  # (shortlist, pool)

        selected: list[int] = []  # rows of `covariance`
        for _ in range(min(greedy_count, len(shortlist))):
            if selected:  # a decision on the previous example will reduce the covariance
                position, row = shortlist[selected[-1]], covariance[selected[-1]]
                precision = limit_precision(2 * precisions[position], row[position])
                covariance -= np.outer(precision * row[shortlist], row)
            indirect_gains = precisions[shortlist] * (np.square(covariance) @ sensitivities)
            gains = error_probs[shortlist] + self._settings.indirect_gain_weight * indirect_gains
            gains[selected] = -np.inf
            selected.append(int(gains.argmax()))
        remainder = ranking[~np.isin(ranking, shortlist[selected])]
        return self.indices[np.append(shortlist[selected], remainder)[:count]].tolist()

    def _accumulate_rows(self, rows: slice, sign: int) -> None:
        if len(loadings := self._loadings[rows]):
            self.logits += np.dot(loadings.T, sign * self._innovations[rows])
            self._variances -= sign * np.einsum("ij,ij->j", loadings, loadings)
