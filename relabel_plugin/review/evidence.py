"""Sorting decisions by what may be inferred from them, which depends on how they came up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.gaussian_process import MAX_OBSERVATIONS, OBSERVATION
from relabel_plugin.review.spans import SpanClusters
from relabel_plugin.runs.example_arrays import OUTSIDE, ExampleArrays
from relabel_plugin.runs.review_file import QUEUE_ORIGINS, Decision

DEFAULT_RELIABILITY = 0.98


@dataclass(frozen=True)
class Evidence:
    """`answers` and `reports` are arrays of `OBSERVATION`, the oldest first."""

    answers: np.ndarray  # to the queue's items. One that was passed over has its exported label
    is_sampled: NDArray[np.bool_]  # (answers,)
    is_passed: NDArray[np.bool_]  # (answers,)
    reports: np.ndarray  # on examples that the reviewer chose
    is_settled: NDArray[np.bool_]  # (examples,): inference cannot change the label
    settled_labels: IntArray  # (examples,), valid where `is_settled`
    fix_counts: IntArray  # (exported class, decided class), of the answers


def collect_evidence(
    arrays: ExampleArrays,
    classes: Sequence[str],
    clusters: SpanClusters | None,
    stored_count: int,
    decisions: Mapping[int, Decision],
    frozen_indices: IntArray,
) -> Evidence:
    class_indices = {None: -1} | {label: index for index, label in enumerate(classes)}
    rows = np.array(
        [
            (index, class_indices[d.label], 1 - (d.reliability or DEFAULT_RELIABILITY))
            for index, d in decisions.items()
        ],
        OBSERVATION,
    )
    is_passed = rows["label"] < 0
    is_settled, labels = _settle_labels(arrays, clusters, rows[~is_passed], frozen_indices)
    is_settled[stored_count:] = True
    rows["label"][is_passed] = arrays.labels[rows["index"][is_passed]]
    is_usable = (rows["index"] < stored_count) & (rows["label"] >= 0)
    is_usable &= ~(is_passed & is_settled[rows["index"]])
    origins = [decision.origin for decision in decisions.values()]
    is_offered = np.array([origin in QUEUE_ORIGINS for origin in origins], bool)
    is_sampled = np.array([origin == "sample" for origin in origins], bool)
    is_answer = is_usable & is_offered
    return Evidence(
        answers=rows[is_answer],
        is_sampled=is_sampled[is_answer],
        is_passed=is_passed[is_answer],
        reports=rows[is_usable & ~is_offered & ~is_passed],
        is_settled=is_settled,
        settled_labels=labels,
        fix_counts=_count_fixes(arrays, len(classes), rows[is_answer]),
    )


def limit_answers(answers: np.ndarray, arrays: ExampleArrays, keys: IntArray) -> np.ndarray:
    """At most MAX_OBSERVATIONS: the latest, and a subset of the others by their random `keys`.

    The subset is stratified by candidate set and prefers distinct links. It is chosen without
    regard to the decided labels, and changes once per MAX_OBSERVATIONS / 4 decisions.
    """
    if len(answers) <= MAX_OBSERVATIONS:
        return answers
    step = MAX_OBSERVATIONS // 4
    older, latest = np.split(answers, [(len(answers) // step - 1) * step])
    older = older[np.argsort(keys[older["index"]])]
    is_repeated_link = _count_earlier_occurrences(arrays.link_ids[older["index"]]) > 0
    strata = 2 * arrays.candidate_set_ids[older["index"]] + is_repeated_link
    order = np.lexsort((_count_earlier_occurrences(strata), is_repeated_link))
    return np.concatenate([older[np.sort(order[: 2 * step])], latest])


def _settle_labels(
    arrays: ExampleArrays,
    clusters: SpanClusters | None,
    decisions: np.ndarray,
    frozen_indices: IntArray,
) -> tuple[NDArray[np.bool_], IntArray]:
    """A frozen example keeps its given labels, and an entity makes overlapping spans `OUTSIDE`."""
    labels, is_settled = np.array(arrays.labels), np.zeros(len(arrays.labels), bool)
    candidates = arrays.label_sets[arrays.candidate_set_ids[frozen_indices]]
    labels[frozen_indices] = np.where(candidates.sum(1) == 1, candidates.argmax(1), -1)
    is_settled[frozen_indices] = True
    if clusters:
        outside = arrays.classes.index(OUTSIDE)
        _, overlapping = clusters.find_overlaps(decisions["index"][decisions["label"] != outside])
        labels[overlapping], is_settled[overlapping] = outside, True
    labels[decisions["index"]], is_settled[decisions["index"]] = decisions["label"], True
    return is_settled, labels


def _count_fixes(arrays: ExampleArrays, class_count: int, answers: np.ndarray) -> IntArray:
    fixes = answers[arrays.labels[answers["index"]] != answers["label"]]
    cells = arrays.labels[fixes["index"]].astype(np.int64) * class_count + fixes["label"]
    counts = np.bincount(cells[cells >= 0], minlength=class_count**2)
    return counts.reshape(class_count, class_count)


def _count_earlier_occurrences(values: IntArray) -> IntArray:
    """For each element, the number of equal elements before it."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
