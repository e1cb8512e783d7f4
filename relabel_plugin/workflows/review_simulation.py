"""A review that is answered from the true labels, beside simpler ways to spend its decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.plots import plot_lines
from relabel_plugin.review.error_model import ErrorModel
from relabel_plugin.review.estimate import ErrorRateEstimate
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.review_file import Decision, Origin
from relabel_plugin.workflows.gold_labels import GoldLabels, get_gold_labels

_CHECKPOINT_COUNT = 16
_STRATEGY_TITLES = {
    "error_model": "error model",
    "random_items": "random items, learning",
    "most_suspicious": "most suspicious, no learning",
    "self_confidence": "lowest out-of-fold probability, no learning",
}


@dataclass(frozen=True)
class ReviewCurves:
    example_count: int
    decision_counts: list[int]
    error_counts: dict[str, list[int]]  # by strategy: the wrong labels at each decision count
    estimates: list[ErrorRateEstimate | None]  # of the error model, at each decision count


class ReviewSimulation:
    """`corpus` is the training file of the run that stored `arrays`.

    mistake_rate: the fraction of answers that are replaced by another class, drawn uniformly.
    """

    def __init__(
        self,
        arrays: ExampleArrays,
        corpus: Corpus,
        gold_labels: GoldLabels,
        seed: int = 0,
        mistake_rate: float = 0.0,
    ) -> None:
        self._arrays, self._seed = arrays, seed
        indices = range(len(corpus))
        gold_sets = [get_gold_labels(gold_labels, corpus.serialize_example(i)) for i in indices]
        classes = [*arrays.classes, *sorted(set().union(*gold_sets).difference(arrays.classes))]
        class_ids = {label: class_id for class_id, label in enumerate(classes)}
        # (examples, classes + 1). The last column scores the label -1, which keeps the given ones.
        self._is_correct = np.zeros((len(corpus), len(classes) + 1), bool)
        for index, gold in enumerate(gold_sets):
            self._is_correct[index, [class_ids[label] for label in gold]] = True
            self._is_correct[index, -1] = not gold.isdisjoint(corpus.get_candidates(index))

        rng, self._classes = np.random.default_rng([seed, 100]), classes
        is_mistaken = rng.random(len(corpus)) < mistake_rate
        shifts = is_mistaken * rng.integers(1, max(len(classes), 2), len(corpus))
        self._answers = (self._choose_answers() + shifts) % len(classes)
        self._random_order = rng.permutation(len(corpus))

    def run_strategies(self, decision_count: int) -> ReviewCurves:
        """Every strategy starts from the labels that the run exported."""
        arrays, example_count = self._arrays, len(self._answers)
        checkpoints = np.linspace(0, min(decision_count, example_count), _CHECKPOINT_COUNT)
        counts = np.unique(checkpoints.round().astype(int)).tolist()
        queue_errors, estimates = self.run_error_model(counts)
        error_counts = {
            "error_model": queue_errors,
            "random_items": self.run_random_items(counts),
            "most_suspicious": self.run_ranking(self._rank_examples(arrays.posterior), counts),
            "self_confidence": self.run_ranking(self._rank_examples(arrays.pred_probs), counts),
        }
        return ReviewCurves(example_count, counts, error_counts, estimates)

    def run_error_model(
        self, decision_counts: Sequence[int], batch_size: int = 1
    ) -> tuple[list[int], list[ErrorRateEstimate | None]]:
        """The error count and its estimate at each of the ascending `decision_counts`."""
        model, error_counts, estimates = self._make_model(), [], []
        decisions: dict[int, Decision] = {}
        for count in decision_counts:
            while origins := model.select_examples(min(batch_size, count - len(decisions))):
                decisions |= self._make_decisions(origins)
                model.set_decisions(decisions)
            error_counts.append(self._count_model_errors(model))
            estimates.append(model.estimate_error_rate())
        return error_counts, estimates

    def run_random_items(self, decision_counts: Sequence[int]) -> list[int]:
        model, error_counts = self._make_model(), []
        for count in decision_counts:
            origins: dict[int, Origin] = dict.fromkeys(
                self._random_order[:count].tolist(), "sample"
            )
            model.set_decisions(self._make_decisions(origins))
            error_counts.append(self._count_model_errors(model))
        return error_counts

    def run_ranking(self, order: IntArray, decision_counts: Sequence[int]) -> list[int]:
        """Each decision changes only its own label."""
        labels, error_counts = np.array(self._arrays.labels), []
        for count in decision_counts:
            labels[order[:count]] = self._answers[order[:count]]
            error_counts.append(self._count_errors(labels))
        return error_counts

    def count_given_errors(self, indices: IntArray) -> int:
        """How many of these examples have no correct candidate."""
        return int((~self._is_correct[indices, -1]).sum())

    def _choose_answers(self) -> IntArray:
        """Of several correct classes: the exported one, else a given one, else an unknown one."""
        arrays = self._arrays
        is_known = arrays.label_sets[arrays.known_set_ids]
        is_given = arrays.label_sets[arrays.candidate_set_ids]
        preferences = 4 * self._is_correct[:, :-1].astype(np.int8)
        preferences[:, : len(arrays.classes)] += 2 * is_given.astype(np.int8) - is_known
        keeps_label = self._find_correct_labels(arrays.labels) & (arrays.labels >= 0)
        return np.where(keeps_label, arrays.labels, preferences.argmax(1))

    def _rank_examples(self, probs: NDArray[np.floating]) -> IntArray:
        """By descending probability of the classes other than the exported one."""
        is_other = np.arange(probs.shape[1]) != self._arrays.labels[:, None]
        return np.argsort(-np.sum(probs, 1, np.float32, where=is_other), kind="stable")

    def _make_model(self) -> ErrorModel:
        model = ErrorModel(self._arrays, self._seed)
        model.declare_classes(self._classes)
        return model

    def _make_decisions(self, origins: Mapping[int, Origin]) -> dict[int, Decision]:
        return {i: Decision(self._classes[self._answers[i]], o) for i, o in origins.items()}

    def _find_correct_labels(self, labels: IntArray) -> NDArray[np.bool_]:
        return self._is_correct[np.arange(len(labels)), labels]

    def _count_errors(self, labels: IntArray) -> int:
        return int((~self._find_correct_labels(labels)).sum())

    def _count_model_errors(self, model: ErrorModel) -> int:
        return self._count_errors(model.predict(np.arange(len(self._answers)))[0])


def plot_review_curves(path: PathLike, curves: Sequence[ReviewCurves]) -> None:
    """The mean of `curves`, which are of one corpus."""
    lines = [
        (title, curves[0].decision_counts, np.mean([c.error_counts[name] for c in curves], 0))
        for name, title in _STRATEGY_TITLES.items()
    ]
    plot_lines(path, lines, xlabel="Simulated decisions", ylabel="Wrong labels left", ylim=0)


def get_final_error_rates(curves: ReviewCurves) -> Mapping[str, float]:
    """The fraction of wrong labels before the review, and after it by strategy."""
    counts = {name: values[-1] for name, values in curves.error_counts.items()}
    counts = {"no_review": curves.error_counts["error_model"][0], **counts}
    return {name: count / curves.example_count for name, count in counts.items()}
