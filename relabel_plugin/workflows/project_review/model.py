"""The probability of each candidate, given the decisions. See docs/error_model.md."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from relabel_plugin.inference.rescorer import Rescorer, compute_name_offset, infer_name_label
from relabel_plugin.review.evidence import DEFAULT_RELIABILITY
from relabel_plugin.review.features import FloatArray
from relabel_plugin.review.logistic import LogisticFit, fit_logistic
from relabel_plugin.review.reliability import estimate_confusion
from relabel_plugin.runs.review_file import QUEUE_ORIGINS, Decision
from relabel_plugin.workflows.project_review.candidates import Candidates
from relabel_plugin.workflows.project_review.state import Observation

_FOLD_COUNT = 10
_SHIFT_SAMPLE_SIZE = 20_000
_MIN_F1, _MIN_NEW_FRACTION = 0.3, 0.5  # they bound the shift
_EVIDENCE = np.dtype(
    [("index", np.int64), ("target", float), ("weight", float), ("is_selected", bool)]
)


class FactModel:
    """Its state is a function of the candidates and the observations, which are by index.

    trained_until: see `Rescorer`.
    max_count: of the observations that the regression uses; the others only fix their own labels.
    """

    def __init__(
        self,
        candidates: Candidates,
        observations: Sequence[tuple[int, Observation]],
        trained_until: str | None = None,
        max_count: int | None = None,
    ) -> None:
        self._candidates, self._settings = candidates, candidates.settings
        self._trained_until, self._max_count = trained_until, max_count
        facts = [pair for pair in observations if pair[0] < candidates.fact_count]
        self.is_disputed = np.zeros(len(candidates.is_valid), bool)  # by its annotation
        self.name_labels = self._count_name_labels(observations[len(facts) :])
        self._name_offsets = np.zeros(len(candidates.group_keys), np.float32)
        for name_id, counts in self.name_labels.items():
            self._name_offsets[name_id] = compute_name_offset(counts, self._settings)
        self._evidence = self._collect_decisions(facts)
        self._fit = self._fit_evidence(self._evidence)
        # (facts,): the log likelihood ratio of each fact's own annotation
        self._annotation_terms = np.zeros(candidates.fact_count, np.float32)
        if annotated := [pair for pair in facts if pair[1].annotation]:
            self._add_annotations(annotated)
        log_odds = self._predict(self._fit, slice(None))
        is_retrained = any(o.decision and is_outdated(o.decision, trained_until) for _, o in facts)
        self.shift = self._compute_shift(log_odds, is_retrained)
        self.logits = log_odds + self._annotation_terms + self.shift  # those of the scores

    @property
    def covariance(self) -> FloatArray:
        column_count = self._candidates.inputs.shape[1]
        return self._fit.covariance[:column_count, :column_count]

    def predict_held_out(self, indices: np.ndarray) -> FloatArray:
        """The log odds of decided facts, by cross-validation. They lack `shift`."""
        logits = np.empty(len(indices))
        for fold in range(min(_FOLD_COUNT, len(indices))):
            rows = indices[fold::_FOLD_COUNT]
            fit = self._fit_evidence(self._evidence[~np.isin(self._evidence["index"], rows)])
            logits[fold::_FOLD_COUNT] = self._predict(fit, rows) + self._annotation_terms[rows]
        return logits

    def get_name_label(self, name_id: int) -> str | None:
        return infer_name_label(self.name_labels.get(name_id, {}), self._settings)

    def make_rescorer(self) -> Rescorer:
        if not len(self._evidence) and not self.name_labels:
            return Rescorer(self._settings, self._trained_until)
        keys, offsets = self._candidates.group_keys, self._compute_group_offsets(self._fit)
        return Rescorer(
            self._settings,
            self._trained_until,
            self._candidates.encoder,
            self._fit.coefficients[: self._candidates.inputs.shape[1]].tolist(),
            self.shift,
            {keys[group]: float(offsets[group]) for group in np.flatnonzero(offsets)},
            {keys[name_id]: dict(counts) for name_id, counts in self.name_labels.items()},
        )

    def _count_name_labels(
        self, observations: Sequence[tuple[int, Observation]]
    ) -> dict[int, dict[str, float]]:
        """Only answers count: the mentions that a reviewer chose are mostly the wrong ones.

        An annotation that changes a label counts as far as people have confirmed such changes.
        """
        name_ids, fact_count = self._candidates.mention_name_ids, self._candidates.fact_count
        counts: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        changes, checks = [], defaultdict[str, list[bool]](list)
        for index, (proposed, origin, decision, _, annotation) in observations:
            name_id, label = int(name_ids[index - fact_count]), decision and decision.label
            if origin in QUEUE_ORIGINS:
                counts[name_id][label or proposed] += 1
            if annotation and annotation.label and annotation.label != proposed:
                self.is_disputed[index] = True
                if label is None:
                    changes.append((name_id, annotation.label))
                elif origin in QUEUE_ORIGINS:
                    checks[annotation.label].append(label == annotation.label)
        for name_id, label in changes:
            if (weight := 2 * (sum(checks[label]) + 1) / (len(checks[label]) + 2) - 1) > 0:
                counts[name_id][label] += weight
        return dict(counts)

    def _collect_decisions(self, observations: Sequence[tuple[int, Observation]]) -> np.ndarray:
        """The oldest first. An item that was passed over confirms the label that it had."""
        rows = []
        for index, (label, origin, decision, skip, _) in observations:
            if decision:
                is_stated = decision.label == label
            elif skip:
                decision, is_stated = skip.decision, (skip.score or 0) >= 0.5
            else:
                continue
            time, weight = (
                decision.time or "",
                2 * (decision.reliability or DEFAULT_RELIABILITY) - 1,
            )
            is_selected = origin not in QUEUE_ORIGINS or is_outdated(decision, self._trained_until)
            rows.append((time, (index, is_stated, weight, is_selected)))
        return np.array([row for _, row in sorted(rows)], _EVIDENCE)

    def _add_annotations(self, observations: Sequence[tuple[int, Observation]]) -> None:
        """Equation 15: each becomes an unbiased target, weighted by its information."""
        indices = np.array([index for index, _ in observations])
        annotated = np.array(
            [o.annotation and o.annotation.label == o.proposed_label for _, o in observations], int
        )
        decided = np.array(
            [o.decision.label == o.proposed_label if o.decision else -1 for _, o in observations],
            int,
        )
        probs = expit(self._predict(self._fit, indices)).clip(0.02, 0.98)
        confusion = estimate_confusion(np.column_stack([1 - probs, probs]), annotated, decided)
        self.is_disputed[indices] = annotated != (probs >= 0.5)
        false_rate, true_rate = confusion[:, 1]
        if (gap := true_rate - false_rate) < 0.01:  # no better than chance
            return
        self._annotation_terms[indices] = np.log(confusion[1] / confusion[0])[annotated]
        rates, rows = false_rate + gap * probs, np.zeros(len(indices), _EVIDENCE)
        rows["index"], rows["target"] = indices, (annotated - false_rate) / gap
        rows["weight"] = gap**2 * probs * (1 - probs) / (rates * (1 - rates))
        rows["weight"] *= self._settings.annotation_weight
        self._evidence = np.concatenate([rows[decided < 0], self._evidence])
        self._fit = self._fit_evidence(self._evidence)

    def _compute_shift(self, log_odds: FloatArray, is_retrained: bool) -> float:
        """Equation 14."""
        count = self._evidence["weight"][~self._evidence["is_selected"]].sum()
        rows = slice(None, None, len(log_odds) // _SHIFT_SAMPLE_SIZE + 1)
        all_probs = expit(log_odds[rows].astype(float))
        probs = -np.sort(-all_probs[self._candidates.is_new[rows]])
        base = 0.0
        if is_retrained:  # outdated decisions reorder the facts, and keep the number from 0.5
            fraction = (self._candidates.prior_logits[rows] < 0).mean()
            base = -float(np.quantile(log_odds[rows], fraction)) if 0 < fraction < 1 else 0.0
        if not (count and probs.sum()):
            return base
        best_f1 = (2 * probs.cumsum() / (np.arange(1, len(probs) + 1) + probs.sum())).max()
        new_fraction = max(probs.sum() / all_probs.sum(), _MIN_NEW_FRACTION)
        shift = -logit(max(best_f1, _MIN_F1) / 2) - np.log(new_fraction)
        return float(base + (shift - base) * count / (count + self._settings.shift_half_count))

    def _fit_evidence(self, evidence: np.ndarray) -> LogisticFit:
        """Decisions that a reviewer selected have their own intercept and slope."""
        evidence = evidence[-self._max_count :] if self._max_count else evidence
        candidates, indices = self._candidates, evidence["index"]
        logits, scale = candidates.prior_logits[indices], self._settings.selection_deviation
        selection = scale * evidence["is_selected"]
        return fit_logistic(
            np.column_stack([candidates.inputs[indices], selection, selection * logits]),
            logits,
            evidence["target"],
            evidence["weight"],
            candidates.group_ids[indices],
            np.array(self._settings.group_deviations),
        )

    def _compute_group_offsets(self, fit: LogisticFit) -> FloatArray:
        offsets = self._name_offsets.copy()
        offsets[fit.group_ids] += fit.group_offsets
        return offsets

    def _predict(self, fit: LogisticFit, rows: np.ndarray | slice) -> FloatArray:
        candidates, inputs = self._candidates, self._candidates.inputs[rows]
        terms = inputs @ fit.coefficients[: inputs.shape[1]].astype(np.float32)
        offsets = self._compute_group_offsets(fit)
        for group_ids in candidates.group_ids[rows].T:
            terms += offsets[group_ids]
        return candidates.prior_logits[rows] + terms


def is_outdated(decision: Decision, trained_until: str | None) -> bool:
    """Whether earlier networks chose its item, which makes it no random sample of today's facts."""
    return trained_until is not None and (decision.time or "") <= trained_until


def find_listed_facts(logits: FloatArray, min_score: float) -> np.ndarray:
    """Scores are rounded to four decimals before they are compared with `min_score`."""
    return logits >= logit(min_score - 5e-5)
