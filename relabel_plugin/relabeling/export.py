"""The records of a run's relabeled.jsonl and label_issues.jsonl."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import UNASSIGNED_LABEL, Corpus
from relabel_plugin.corpus.parser import NewLabels
from relabel_plugin.io.records import Record
from relabel_plugin.nn.network import Prediction
from relabel_plugin.relabeling.relabeler import Relabeler, State


@dataclass
class Corrections:
    """The `LabelAssignments` for every example of the training file, held-out ones included."""

    corpus: Corpus  # as in the file
    reviewed_labels: Mapping[int, str]
    relabeler: Relabeler
    labels: IntArray  # UNASSIGNED_LABEL where the given or the reviewed labels are kept
    confidences: np.ndarray
    issue_scores: np.ndarray
    suggested_labels: IntArray
    suggested_probabilities: np.ndarray

    @classmethod
    def from_predictions(
        cls,
        corpus: Corpus,
        reviewed_labels: Mapping[int, str],
        predictions: Iterable[tuple[IntArray, Prediction]],
        relabeler: Relabeler,
        snapshot: State,
    ) -> "Corrections":
        """`predictions` covers the examples in corpus order."""
        context, batches = relabeler.context, []
        for indices, prediction in predictions:
            batch = context.label_table[torch.as_tensor(indices, device=context.device)]
            assignments = relabeler.assign_labels(prediction, batch, snapshot)
            batches.append([values.cpu().numpy() for values in vars(assignments).values()])
        columns = list(map(np.concatenate, zip(*batches, strict=True)))
        labels, confidences, issue_scores, suggested_labels, suggested_probabilities = columns

        # A held-out example may have a label that is not among the training classes.
        classes, is_verified = set(context.classes), context.label_table.verified.cpu().numpy()
        has_unknown_label = np.array([not classes.issuperset(s) for s in corpus.label_sets])
        is_kept = is_verified | has_unknown_label[corpus.candidate_set_ids]
        labels[is_kept] = suggested_labels[is_kept] = UNASSIGNED_LABEL
        confidences[is_kept] = suggested_probabilities[is_kept] = is_verified[is_kept]
        issue_scores[is_kept] = 0.0
        for index, label in reviewed_labels.items():
            issue_scores[index] = label not in corpus.get_candidates(index)
        return cls(corpus, reviewed_labels, relabeler, *columns)

    def get_unreviewed_labels(self) -> IntArray:
        """`labels` as they would be without any inference from decisions."""
        labels = self.relabeler.unreviewed_labels
        return self.labels if labels is None else labels

    def count_changes(self) -> dict[str, int]:
        return self.corpus.count_changes(self._change_type_ids)

    def make_new_labels(self) -> NewLabels:
        labels = (self._get_label(self.labels, index) for index in range(len(self.corpus)))
        assigned = {index: label for index, label in enumerate(labels) if label is not None}
        return NewLabels(self.corpus, assigned, self.reviewed_labels, self._inferred_indices)

    def iter_label_issues(self) -> Iterator[Record]:
        """In descending order of issue score, down to `Corpus.MIN_ISSUE_SCORE`."""
        scores = np.array([self.confidences, self.suggested_probabilities], np.float64)
        confidences, probabilities = scores.round(5)
        issue_scores = self.issue_scores.astype(np.float64).round(7)
        order = np.argsort(-self.issue_scores, kind="stable")
        for index in order[~(self.issue_scores[order] < self.corpus.MIN_ISSUE_SCORE)].tolist():
            example = self.corpus.serialize_example(index)
            given_label = example["given"][0]
            example |= {
                "label": self._get_label(self.labels, index) or given_label,
                "confidence": float(confidences[index]),
                "suggested_label": self._get_label(self.suggested_labels, index) or given_label,
                "suggested_probability": float(probabilities[index]),
                "issue_score": float(issue_scores[index]),
                "change": self.corpus.CHANGE_TYPES[self._change_type_ids[index]],
            }
            if index in self.reviewed_labels or self.corpus.verified[index]:
                example["verified"] = True
            elif index in self._inferred_indices:
                example["inferred"] = True
            yield example

    def _get_label(self, class_indices: IntArray, index: int) -> str | None:
        if class_indices[index] == UNASSIGNED_LABEL:
            return self.reviewed_labels.get(index)
        return self.relabeler.context.classes[class_indices[index]]

    @cached_property
    def _change_type_ids(self) -> IntArray:
        corpus, context = self.corpus, self.relabeler.context
        type_ids = corpus.classify_changes(self.labels, context.classes, context.negative_label)
        for index, label in self.reviewed_labels.items():
            name = corpus.classify_change(
                corpus.get_candidates(index), label, context.negative_label
            )
            type_ids[index] = corpus.CHANGE_TYPES.index(name)
        return type_ids

    @cached_property
    def _inferred_indices(self) -> set[int]:
        is_inferred = (self.labels != self.get_unreviewed_labels()) & (self._change_type_ids > 0)
        is_inferred &= self.labels >= 0
        return set(np.flatnonzero(is_inferred).tolist())
