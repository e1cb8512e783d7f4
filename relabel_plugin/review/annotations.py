"""A language model's labels as evidence about every example. See docs/annotation.md.

They adjust the run's arrays, from which the error model then starts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from more_itertools import map_reduce
from scipy.special import softmax

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.features import FeatureReader, FloatArray
from relabel_plugin.review.gaussian_process import MAX_OBSERVATIONS, OBSERVATION, GaussianProcess
from relabel_plugin.review.reliability import estimate_confusion
from relabel_plugin.review.spans import SpanClusters, resolve_overlaps
from relabel_plugin.review.thresholds import find_best_changes
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.review_file import QUEUE_ORIGINS, Decision

_EXAMPLES_PER_CHUNK = 2048


@dataclass
class _Annotator:
    """The usable annotations of one language model with one prompt."""

    observations: np.ndarray  # of `OBSERVATION`
    is_control: np.ndarray  # (annotations,)
    answer_probs: FloatArray  # (examples, classes): its answer, or a prediction of it


class AnnotationEvidence:
    """`annotations` are by example index, the oldest first. Construction is a full pass."""

    def __init__(
        self,
        arrays: ExampleArrays,
        annotations: Mapping[int, Decision],
        stored_count: int | None = None,
    ) -> None:
        self.arrays, self._stored_count = arrays, stored_count
        self._settings = arrays.settings.annotations
        self._class_indices: dict[str | None, int] = {x: i for i, x in enumerate(arrays.classes)}
        usable = [
            (index, annotation)
            for index, annotation in annotations.items()
            if annotation.label in self._class_indices and index < (stored_count or np.inf)
        ]
        groups = map_reduce(usable, lambda pair: (pair[1].language_model, pair[1].prompt_digest))
        if groups:
            self._reader = FeatureReader(arrays, stored_count)
        self._annotators = [self._predict_answers(dict(group)) for group in groups.values()]
        # The annotated examples on which the language model and the run disagree.
        self.disputed_indices = np.array(
            [i for i, a in usable if self._class_indices[a.label] != arrays.labels[i]], np.int64
        )
        self._annotated_indices = {index for index, _ in usable}
        self.usable_count = len(usable)
        self._adjusted: tuple[dict[int, int], ExampleArrays] | None = None

    def adjust_arrays(self, decisions: Mapping[int, Decision]) -> ExampleArrays:
        """`decisions` are those of people, the oldest first.

        The result is the same object until their number on annotated examples has grown by half.
        """
        if not self._annotators:
            return self.arrays
        overlap = [
            (index, self._class_indices[d.label])
            for index, d in decisions.items()
            if index in self._annotated_indices
            and d.label in self._class_indices
            and d.origin in QUEUE_ORIGINS  # reports would be mostly the model's mistakes
        ]
        count = 0
        while (next_count := count + max(count // 2, 4)) <= len(overlap):
            count = next_count
        decided = dict(overlap[:count])
        if self._adjusted is None or self._adjusted[0] != decided:
            self._adjusted = decided, self._compute_arrays(decided)
        return self._adjusted[1]

    def _split_indices(self) -> list[IntArray]:
        indices = np.arange(self._stored_count or len(self.arrays.labels))
        return np.array_split(indices, len(indices) // _EXAMPLES_PER_CHUNK + 1)

    def _predict_answers(self, annotations: Mapping[int, Decision]) -> _Annotator:
        indices, class_count = list(annotations), len(self.arrays.classes)
        probs = np.array([a.label_probability for a in annotations.values()], float)
        probs = np.nan_to_num(probs, nan=1.0)  # `None` has become NaN
        observations = np.empty(len(indices), OBSERVATION)
        observations["index"] = indices
        observations["label"] = [self._class_indices[a.label] for a in annotations.values()]
        observations["mistake_rate"] = 1 - (1 - self._settings.mistake_rate) * probs
        process = GaussianProcess(self._reader)
        process.fit(observations[:MAX_OBSERVATIONS])
        answer_probs = np.empty(self.arrays.posterior.shape, np.float16)
        for chunk in self._split_indices():
            answer_probs[chunk] = softmax(
                process.predict_logits(chunk) / self._reader.settings.temperature, 1
            )
        answer_probs[indices] = (1 - probs[:, None]) / class_count
        answer_probs[indices, observations["label"]] += probs
        is_control = np.array([a.origin == "sample" for a in annotations.values()])
        return _Annotator(observations, is_control, answer_probs)

    def _estimate_confusion(self, annotator: _Annotator, decided: Mapping[int, int]) -> FloatArray:
        indices, settings = annotator.observations["index"], self._settings
        prior_probs = softmax(
            self._reader.read_prior_logits(indices) / self._reader.settings.temperature, 1
        )
        labels = np.array([decided.get(index, -1) for index in indices.tolist()])
        weights = np.where(annotator.is_control, 1, settings.uncertain_weight)
        weights[labels >= 0] = settings.decided_weight
        return estimate_confusion(prior_probs, annotator.observations["label"], labels, weights)

    def _compute_arrays(self, decided: Mapping[int, int]) -> ExampleArrays:
        """Annotators tend to share their errors, so their log-likelihoods are averaged."""
        old, settings = self.arrays, self._settings
        new = replace(old, labels=np.array(old.labels))
        new.pred_probs, new.posterior = np.array(old.pred_probs), np.array(old.posterior)
        reader = FeatureReader(new, self._stored_count)
        confusions = [self._estimate_confusion(a, decided) for a in self._annotators]
        counts = [len(annotator.observations) for annotator in self._annotators]
        for chunk in self._split_indices():
            log_likelihoods = [
                np.log(annotator.answer_probs[chunk].astype(np.float32) @ confusion.T)
                for annotator, confusion in zip(self._annotators, confusions, strict=True)
            ]
            offsets = settings.likelihood_exponent * np.average(log_likelihoods, 0, counts)
            for probs, smoothing in (
                (new.posterior, settings.posterior_smoothing / len(old.classes)),
                (new.pred_probs, settings.prediction_smoothing),
            ):
                probs[chunk] = _shift_probabilities(probs[chunk], offsets, smoothing)
            exported = old.labels[chunk]
            labels, margins = find_best_changes(reader.read_prior_logits(chunk), exported)
            is_changed = (margins > settings.min_margin) & (exported >= 0)
            new.labels[chunk] = np.where(is_changed, labels, exported)
        if old.ranges is not None:
            indices, is_settled = np.arange(len(old.labels)), np.zeros(len(old.labels), bool)
            new.labels = resolve_overlaps(
                old, SpanClusters(old.ranges), indices, new.labels, new.posterior, is_settled
            )
        return new


def _shift_probabilities(probs: FloatArray, offsets: FloatArray, smoothing: float) -> FloatArray:
    """Adds `offsets` to the smoothed log probabilities. Equal offsets leave `probs` unchanged."""
    shifted = softmax(np.log(probs.astype(np.float32) + smoothing) + offsets, 1)
    shifted = np.maximum(shifted * (1 + smoothing * probs.shape[1]) - smoothing, 0)
    return shifted / shifted.sum(1, keepdims=True)
