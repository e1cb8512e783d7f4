"""Turns a few decisions into a posterior for every label. See docs/error_model.md."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.annotations import AnnotationEvidence
from relabel_plugin.review.estimate import ErrorRateEstimate, HeldOutAnswers, estimate_error_rate
from relabel_plugin.review.evidence import collect_evidence, limit_answers
from relabel_plugin.review.features import FeatureReader, FloatArray
from relabel_plugin.review.gaussian_process import GaussianProcess
from relabel_plugin.review.pool import CandidatePool, draw_pool
from relabel_plugin.review.reports import Proposals, propose_changes
from relabel_plugin.review.spans import SpanClusters, resolve_overlaps
from relabel_plugin.review.thresholds import Thresholds, compute_thresholds, find_best_changes
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.review_file import Decision, Origin

_POOL_PERIOD = 1024  # decisions between two draws of the pool
_EXAMPLES_PER_CHUNK = 2048


class ErrorModel:
    """Its state is a function of `arrays`, `seed` and the decisions. It is not thread-safe.

    stored_count: the examples after these were added by a review, and have no features.
    annotations: if given, `arrays` are from its `adjust_arrays`.
    """

    def __init__(
        self,
        arrays: ExampleArrays,
        seed: int = 0,
        stored_count: int | None = None,
        annotations: AnnotationEvidence | None = None,
    ) -> None:
        self._annotations = annotations or AnnotationEvidence(arrays, {})
        self.arrays, self.classes, self._seed = arrays, list(arrays.classes), seed
        self._settings = arrays.settings
        self._reader = FeatureReader(arrays, stored_count)
        self._process = GaussianProcess(self._reader)
        self._clusters = None if arrays.ranges is None else SpanClusters(arrays.ranges)
        self._permutation = self._make_rng(0).permutation(stored_count or len(arrays.labels))
        self._pool: tuple[IntArray, CandidatePool] | None = None  # with the excluded examples
        self._proposals: tuple[np.ndarray, Proposals] | None = None  # with their reports
        self.set_decisions({})

    def declare_classes(self, classes: Sequence[str]) -> None:
        """`classes` are the model's, then any that the run lacked. It discards the decisions."""
        if len(classes) > len(self.classes):
            self.classes, self._reader.class_count = list(classes), len(classes)
            self._process, self._pool, self._proposals = GaussianProcess(self._reader), None, None
            self.set_decisions({})

    def set_decisions(
        self, decisions: Mapping[int, Decision], frozen_indices: ArrayLike = ()
    ) -> None:
        """`decisions` are by example index: all of them, the oldest first.

        frozen_indices: examples that keep their given labels, unless they are decided.
        The work for a prefix that is unchanged since the previous call is not repeated.
        """
        inputs = self.arrays, self.classes, self._clusters, len(self._permutation)
        self._evidence = collect_evidence(*inputs, decisions, np.asarray(frozen_indices, np.int64))
        self._process.fit(limit_answers(self._evidence.answers, self.arrays, self._permutation))
        self._thresholds: Thresholds | None = None

    def predict(self, indices: ArrayLike) -> tuple[IntArray, NDArray[np.float32]]:
        """Each example's label, and its posterior (indices, classes), which is one-hot if decided.

        The label is the decision, else a confident inference, else the exported label.
        """
        requested = np.asarray(indices, np.int64)
        indices = self._clusters.expand(requested) if self._clusters else requested
        labels = np.empty(len(indices), np.int64)
        posterior = np.empty((len(indices), len(self.classes)), np.float32)
        for start in range(0, len(indices), _EXAMPLES_PER_CHUNK):
            chunk = slice(start, start + _EXAMPLES_PER_CHUNK)
            logits = self._process.predict_logits(indices[chunk])
            labels[chunk], posterior[chunk] = self._infer_labels(indices[chunk], logits)
        is_settled = self._evidence.is_settled[indices]
        labels[is_settled] = self._evidence.settled_labels[indices[is_settled]]
        rows = np.flatnonzero(is_settled & (labels >= 0))
        posterior[rows] = labels[rows, None] == np.arange(len(self.classes))
        if self._clusters is None:
            return labels, posterior
        labels = resolve_overlaps(
            self.arrays, self._clusters, indices, labels, posterior, is_settled
        )
        rows = indices.searchsorted(requested)
        return labels[rows], posterior[rows]

    def get_change_source(self, index: int, label: int) -> str:
        """What gave an undecided example `label`, which is not its given one."""
        if self._evidence.is_settled[index]:
            return "overlap"
        if label == self._annotations.arrays.labels[index]:
            return "run"
        return "annotation" if label == self.arrays.labels[index] else "inferred"

    def select_examples(self, count: int, excluded: Collection[int] = ()) -> dict[int, Origin]:
        """Undecided examples outside `excluded`, the best use of a decision first.

        There are fewer than `count` only if no other example is left.
        """
        is_available, pool = ~self._evidence.is_settled, self._update_pool()
        is_available[list(excluded)] = False
        answer_count = int((~self._evidence.is_passed).sum())
        count = max(min(count, int(is_available.sum())), 0)
        slots = answer_count + len(excluded) + np.arange(count)
        selected, rng = np.full(count, -1), self._make_rng(1, answer_count + len(excluded))

        def fill_slots(mask: NDArray[np.bool_], indices: ArrayLike) -> None:
            values = np.asarray(indices, np.int64)[: mask.sum()]
            selected[np.flatnonzero(mask)[: len(values)]], is_available[values] = values, False

        is_sampled = (slots + 1) % self._settings.sample_period == 0
        fill_slots(is_sampled, pool.draw_sample(int(is_sampled.sum()), is_available, rng))
        is_sampled &= selected >= 0
        if (is_check := slots % self._settings.check_period == 0).any():
            fill_slots(is_check, self._find_open_proposals(is_available))
            withheld = self._get_thresholds().withheld_indices
            fill_slots(is_check & (selected < 0), rng.permutation(withheld[is_available[withheld]]))
        disputed = self._annotations.disputed_indices
        fill_slots(
            slots % self._settings.dispute_period == 1,
            rng.permutation(disputed[is_available[disputed]]),
        )
        fill_slots(selected < 0, pool.rank_examples(int((selected < 0).sum()), is_available, rng))
        if (selected < 0).any():  # the pool is used up
            fill_slots(selected < 0, np.flatnonzero(is_available))
        pairs = zip(selected.tolist(), is_sampled, strict=True)
        return {index: "sample" if flag else "queue" for index, flag in pairs}

    def estimate_error_rate(self) -> ErrorRateEstimate | None:
        """How many labels of `predict` are wrong; None until a sampled item is decided."""
        evidence, pool = self._evidence, self._update_pool()
        if not (evidence.is_sampled & ~evidence.is_passed).any():
            return None
        mask = np.isin(evidence.answers["index"], self._process.observations["index"])
        indices, decided = evidence.answers["index"][mask], evidence.answers["label"][mask]
        labels, posterior = self._infer_labels(
            indices, self._process.predict_held_out_logits(indices)
        )
        answers = HeldOutAnswers(
            error_probs=1 - posterior[np.arange(len(labels)), labels],
            is_wrong=labels != decided,
            is_sampled=evidence.is_sampled[mask],
            is_passed=evidence.is_passed[mask],
        )
        mask = ~evidence.is_settled[pool.indices]
        labels, posterior = self._infer_labels(pool.indices[mask], pool.logits[mask])
        error_probs = 1 - posterior[np.arange(len(labels)), labels]
        return estimate_error_rate(
            answers, error_probs, pool.weights[mask], len(self.arrays.labels), self._settings
        )

    def _make_rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *stream])

    def _infer_labels(self, indices: IntArray, logits: FloatArray) -> tuple[IntArray, FloatArray]:
        labels, posterior = (
            self._choose_labels(logits, indices),
            softmax(logits / self._settings.temperature, 1),
        )
        if not len(self._evidence.answers):  # the run's posterior stands
            stored = np.asarray(self.arrays.posterior[indices], np.float32)
            rows = np.flatnonzero(stored.sum(1) > 0.5)
            posterior[rows] = np.pad(stored[rows], ((0, 0), (0, logits.shape[1] - stored.shape[1])))
        proposed = self._get_proposals().get_accepted_labels(indices)
        rows = np.flatnonzero((proposed >= 0) & (labels == self.arrays.labels[indices]))
        rows = rows[~self._is_refuted(indices[rows], proposed[rows], logits[rows])]
        labels[rows] = proposed[rows]
        posterior[rows] *= 1 - self._settings.proposal_probability
        posterior[rows, labels[rows]] += self._settings.proposal_probability
        return labels, posterior

    def _choose_labels(self, logits: FloatArray, indices: IntArray) -> IntArray:
        """An exported label of -1, for a given label outside the classes, is kept."""
        exported = self.arrays.labels[indices]
        if not len(self._evidence.answers):
            return exported
        labels, margins = find_best_changes(logits, exported)
        is_changed = (margins > self._get_thresholds().margins[exported, labels]) & (exported >= 0)
        return np.where(is_changed, labels, exported)

    def _get_thresholds(self) -> Thresholds:
        if self._thresholds is None:
            pool = self._update_pool()
            self._thresholds = compute_thresholds(self._evidence, pool, self.arrays)
        return self._thresholds

    def _get_proposals(self) -> Proposals:
        reports = self._evidence.reports
        if self._proposals is None or not np.array_equal(reports, self._proposals[0]):
            inputs = self.arrays, self._reader, self._clusters, self._permutation
            self._proposals = reports, propose_changes(*inputs, reports)
        return self._proposals[1]

    def _is_refuted(
        self, indices: IntArray, labels: IntArray, logits: FloatArray
    ) -> NDArray[np.bool_]:
        """Whether the answers have made a change to `labels` less probable, and improbable."""
        rows, exported = np.arange(len(indices)), self.arrays.labels[indices]
        margins, prior_margins = (
            values[rows, labels] - values[rows, exported]
            for values in (logits, self._reader.read_prior_logits(indices))
        )
        return margins < np.minimum(prior_margins - self._settings.refutation_margin, 0)

    def _find_open_proposals(self, is_available: NDArray[np.bool_]) -> IntArray:
        """The first proposals that the answers have neither confirmed nor refuted."""
        proposals = self._get_proposals()
        rows = np.flatnonzero(is_available[proposals.indices[: self._settings.max_checked_count]])
        indices, labels = proposals.indices[rows], proposals.labels[rows]
        logits = self._process.predict_logits(indices)
        is_confirmed = self._choose_labels(logits, indices) == labels
        return indices[~is_confirmed & ~self._is_refuted(indices, labels, logits)]

    def _update_pool(self) -> CandidatePool:
        answered = self._evidence.answers["index"]
        excluded = answered[: len(answered) // _POOL_PERIOD * _POOL_PERIOD]
        if self._pool is None or not np.array_equal(excluded, self._pool[0]):
            added = np.arange(len(self._permutation), len(self.arrays.labels))
            rng = self._make_rng(2, len(excluded))
            drawn = draw_pool(self.arrays, np.append(excluded, added), rng)
            self._pool = excluded, CandidatePool(self._reader, *drawn)
        self._pool[1].update(self._process)
        return self._pool[1]
