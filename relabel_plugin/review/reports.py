"""Learning from reports: decisions on examples that the reviewer chose.

People report errors and pass over what is right, so reports show where errors are, and not how
frequent they are there. Equation numbers refer to docs/error_model.md.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaincinv

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.features import FeatureReader, FloatArray
from relabel_plugin.review.gaussian_process import OBSERVATION, GaussianProcess
from relabel_plugin.review.spans import SpanClusters
from relabel_plugin.runs.example_arrays import OUTSIDE, ExampleArrays
from relabel_plugin.runs.settings import ErrorModelSettings

_MAX_CANDIDATE_COUNT = 16_384
_MAX_OBSERVED_COUNT = 1024


@dataclass(frozen=True)
class Proposals:
    """New labels for undecided examples that resemble the fixed ones, the most similar first."""

    indices: IntArray
    labels: IntArray
    accepted_count: int  # the first ones, which are applied; the queue asks about the others

    def get_accepted_labels(self, indices: IntArray) -> IntArray:
        """(indices,): -1 for an example without an accepted proposal."""
        accepted, labels = self.indices[: self.accepted_count], np.full(len(indices), -1)
        rows, order = np.flatnonzero(np.isin(indices, accepted)), np.argsort(accepted)
        labels[rows] = self.labels[order[accepted.searchsorted(indices[rows], sorter=order)]]
        return labels


@dataclass
class _Ranking:
    """Reported and undecided examples, by the held-out margin of a change. All are (examples,)."""

    indices: IntArray
    exported_labels: IntArray
    proposed_labels: IntArray
    reported_labels: IntArray  # -1 if undecided
    weights: FloatArray  # how many examples of the corpus each represents

    @property
    def is_undecided(self) -> NDArray[np.bool_]:
        return self.reported_labels < 0

    @property
    def is_confirmed(self) -> NDArray[np.bool_]:
        return self.reported_labels == self.exported_labels

    @property
    def is_fixed(self) -> NDArray[np.bool_]:
        return ~self.is_undecided & ~self.is_confirmed


def propose_changes(
    arrays: ExampleArrays,
    reader: FeatureReader,
    clusters: SpanClusters | None,
    permutation: IntArray,
    reports: np.ndarray,
) -> Proposals:
    """`reports` is an array of `OBSERVATION`. `permutation` has all examples with features."""
    reports = reports[arrays.labels[reports["index"]] >= 0]
    fixes = reports[reports["label"] != arrays.labels[reports["index"]]]
    if not len(fixes):
        return Proposals(permutation[:0], permutation[:0], 0)
    ranking = _rank_examples(arrays, reader, permutation, reports)
    report_rate = _estimate_report_rate(ranking, settings := arrays.settings)
    gains = _estimate_gains(ranking, report_rate, arrays.link_ids[ranking.indices], settings)
    budgets = np.full(len(gains), (1 - 2 * fixes["mistake_rate"]).sum())  # Eq. 11
    if report_rate <= settings.max_report_rate and _compute_auc(ranking) >= settings.min_auc:
        is_plausible = _compute_mean_predictions(arrays, ranking) >= settings.min_mean_prediction
        if len(np.unique(arrays.link_ids[fixes["index"]])) >= settings.min_fix_link_count:
            budgets[is_plausible] *= settings.extended_budget_ratio
        is_unconfirmed = _lacks_confirmations(ranking, settings)
        budgets[is_plausible & is_unconfirmed] = settings.extended_budget_ratio * len(reports)
    costs = np.cumsum(ranking.is_undecided * _compute_costs(arrays, clusters, ranking))
    end = int(gains.argmax()) + 1 if gains.max(initial=0) > 0 else 0
    end = np.flatnonzero((costs <= budgets)[:end]).max(initial=-1) + 1
    mask = ranking.is_undecided
    return Proposals(ranking.indices[mask], ranking.proposed_labels[mask], int(mask[:end].sum()))


def _rank_examples(
    arrays: ExampleArrays, reader: FeatureReader, permutation: IntArray, reports: np.ndarray
) -> _Ranking:
    """A process separates the fixes from the confirmations and from a random background.

    Only changes that have been reported are proposed.
    """
    settings = arrays.settings
    undecided = permutation[~np.isin(permutation, reports["index"])]
    undecided = undecided[arrays.labels[undecided] >= 0]
    fraction = min(_MAX_CANDIDATE_COUNT / (len(undecided) + len(reports)), 1)
    candidates = undecided[: round(fraction * len(undecided))]
    reports = reports[np.argsort(permutation[reports["index"]])[:_MAX_CANDIDATE_COUNT]]
    background = [
        (i, arrays.labels[i], settings.background_mistake_rate)
        for i in undecided[: settings.background_size]
    ]
    observations = np.append(reports[:_MAX_OBSERVED_COUNT], np.array(background, OBSERVATION))
    process = GaussianProcess(reader)
    process.fit(observations[np.argsort(permutation[observations["index"]])])

    is_reported = np.zeros((reader.class_count, reader.class_count), bool)
    is_reported[arrays.labels[reports["index"]], reports["label"]] = True
    np.fill_diagonal(is_reported, False)
    indices = np.append(reports["index"], candidates)
    reported = np.append(reports["label"], np.full(len(candidates), -1))
    mask = np.isin(arrays.labels[indices], np.flatnonzero(is_reported.any(1)))
    indices, reported, exported = indices[mask], reported[mask], arrays.labels[indices[mask]]
    logits = process.predict_held_out_logits(indices)
    margins = logits - logits[np.arange(len(indices)), exported, None]
    margins[~is_reported[exported]] = -np.inf
    order = np.argsort(-margins.max(1), kind="stable")[: np.isfinite(margins.max(1)).sum()]
    columns: tuple[np.ndarray, ...] = (
        indices,
        exported,
        margins.argmax(1),
        reported,
        np.where(reported < 0, 1 / fraction, 1),
    )
    return _Ranking(*(column[order] for column in columns))


def _estimate_report_rate(ranking: _Ranking, settings: ErrorModelSettings) -> float:
    """Equation 9: the fraction of errors that are reported, from the prefix with the most fixes."""
    fix_counts, totals = np.cumsum(ranking.is_fixed), np.cumsum(ranking.weights)
    lower_bounds = betaincinv(fix_counts.clip(1e-9), totals - fix_counts + 1, settings.anchor_tail)
    return min(lower_bounds.max(initial=1e-9) / settings.anchor_purity, 1)


def _estimate_gains(
    ranking: _Ranking, report_rate: float, link_ids: IntArray, settings: ErrorModelSettings
) -> FloatArray:
    """Equation 10: for each prefix, the gain of changing its undecided examples."""
    is_hit = ranking.reported_labels == ranking.proposed_labels
    undecided_counts = np.cumsum(ranking.weights * ranking.is_undecided)
    error_counts = np.minimum(np.cumsum(is_hit) * (1 / report_rate - 1), undecided_counts)
    gains = error_counts - settings.wrong_change_cost * (undecided_counts - error_counts)
    first_hits = np.flatnonzero(is_hit)[np.unique(link_ids[is_hit], return_index=True)[1]]
    return gains * (
        np.cumsum(np.bincount(first_hits, minlength=len(gains))) >= settings.min_hit_link_count
    )


def _compute_auc(ranking: _Ranking) -> float:
    """How often a fixed example precedes one that is not fixed and has the same exported label."""
    fractions = []
    for label in np.unique(ranking.exported_labels[ranking.is_fixed]):
        mask = ranking.exported_labels == label
        is_fixed = ranking.is_fixed[mask]
        other_counts = np.cumsum(ranking.weights[mask] * ~is_fixed)
        fractions += (1 - (other_counts[is_fixed] + 1) / (other_counts[-1] + 2)).tolist()
    return float(np.mean(fractions or 0))


def _compute_mean_predictions(arrays: ExampleArrays, ranking: _Ranking) -> FloatArray:
    """For each prefix, the run's probability of the labels proposed for its undecided examples."""
    is_counted = ranking.is_undecided & (ranking.proposed_labels < len(arrays.classes))
    probs = np.zeros(len(is_counted))
    probs[is_counted] = arrays.pred_probs[
        ranking.indices[is_counted], ranking.proposed_labels[is_counted]
    ]
    return np.cumsum(probs) / np.cumsum(ranking.is_undecided).clip(1)


def _lacks_confirmations(ranking: _Ranking, settings: ErrorModelSettings) -> NDArray[np.bool_]:
    """Whether each prefix has far fewer confirmations than it would if its labels were right."""
    labels, weights = ranking.exported_labels, ranking.weights
    rates = np.bincount(labels, ranking.is_confirmed)[labels] / np.bincount(labels, weights)[labels]
    counts = np.cumsum(ranking.is_confirmed)
    upper_bounds = gammaincinv(
        np.arange(counts.max(initial=0) + 1) + 1, 1 - settings.confirmation_tail
    )
    return upper_bounds[counts] <= settings.max_confirmed_fraction * np.cumsum(weights * rates)


def _compute_costs(
    arrays: ExampleArrays, clusters: SpanClusters | None, ranking: _Ranking
) -> FloatArray:
    """What each change adds to the errors if it is wrong. Losing an entity counts twice."""
    if clusters is None:
        return np.ones(len(ranking.indices))
    outside = arrays.classes.index(OUTSIDE)
    positions, overlapping = clusters.find_overlaps(ranking.indices)
    displaced = np.bincount(positions, arrays.labels[overlapping] != outside, len(ranking.indices))
    return 1.0 + 2 * displaced + (ranking.exported_labels != outside)
