"""The precision of a project's new facts, and the facts that an export may contain."""

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.io.records import Record
from relabel_plugin.review.precision import MIN_SAMPLE_SIZE, Calibration, ScoredFacts
from relabel_plugin.workflows.project_review.model import FactModel, is_outdated
from relabel_plugin.workflows.project_review.selection import find_undecided_rows
from relabel_plugin.workflows.project_review.state import ReviewState

_CURVE_POINT_COUNT = 50


class PrecisionReport:
    """A snapshot of `state`, so that `calibrate`, which is slow, needs no lock.

    built_logits, is_listed: (facts,), as at the last build.
    trained_until: see `Rescorer`.
    """

    def __init__(
        self,
        state: ReviewState,
        built_logits: np.ndarray,
        is_listed: NDArray[np.bool_],
        trained_until: str | None,
    ) -> None:
        self._candidates, self._is_listed = state.candidates, is_listed
        self.observations = state.list_observations()
        rows = find_undecided_rows(state, built_logits)
        self.listed_indices = rows[is_listed[rows]]  # the undecided new facts of facts.csv
        sample = [
            (index, o.decision.label == o.proposed_label if o.decision else np.nan)
            for index, o in self.observations
            if o.origin == "sample" and index < self._candidates.fact_count
            if (decision := o.decision or (o.skip and o.skip.decision))
            if not is_outdated(decision, trained_until)
        ]
        self._sample_indices = np.array([index for index, _ in sample], np.int64)
        self._targets = np.array([target for _, target in sample], float)
        self.sample_size = int((~np.isnan(self._targets)).sum())

    def calibrate(self, model: FactModel) -> Calibration:
        indices = self._sample_indices
        sample = self._describe_facts(model.predict_held_out(indices), indices)
        return Calibration(sample, self._targets, len(self._candidates.relations))

    def score_facts(self, model: FactModel, indices: IntArray) -> ScoredFacts:
        return self._describe_facts(model.logits[indices] - model.shift, indices)

    def estimate_listed_precision(self, model: FactModel, calibration: Calibration) -> Record:
        """`precision` and `precision_by_relation` of `get_progress`."""
        facts = self.score_facts(model, self.listed_indices)
        sampled_relations = self._candidates.relation_ids[self._sample_indices]

        def describe(rows: np.ndarray, is_sampled: np.ndarray | bool) -> Record:
            sample_size = int((is_sampled & ~np.isnan(self._targets)).sum())
            estimate = calibration.estimate_precision(facts[rows])
            return estimate._asdict() | {"sample_size": sample_size}

        by_relation = {
            self._candidates.relations[i]: describe(facts.relation_ids == i, sampled_relations == i)
            for i in np.unique(facts.relation_ids)
        }
        overall = describe(facts.relation_ids >= 0, True) if by_relation else None
        return {"precision": overall, "precision_by_relation": by_relation}

    def has_estimate(self) -> bool:
        return self.sample_size >= MIN_SAMPLE_SIZE

    def _describe_facts(self, logits: np.ndarray, indices: IntArray) -> ScoredFacts:
        return ScoredFacts(logits, self._candidates.relation_ids[indices], self._is_listed[indices])


def rank_undecided_rows(state: ReviewState, model: FactModel) -> IntArray:
    rows = find_undecided_rows(state, model.logits)
    return rows[np.argsort(-model.logits[rows], kind="stable")]


def estimate_curve(
    calibration: Calibration, ranked: ScoredFacts, accepted_count: int
) -> list[Record]:
    """It ends at three times the expected number of correct facts."""
    if not (size := len(ranked.logits)):
        return []
    end = min(size, max(3 * calibration.estimate_precision(ranked).fraction * size, 10))
    counts = np.unique(np.linspace(1, end, _CURVE_POINT_COUNT).round().astype(np.int64))
    return [point._asdict() for point in calibration.estimate_curve(ranked, accepted_count, counts)]
