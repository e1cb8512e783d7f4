"""A run's decisions: those of its reviews, and the labels that its corpus marks as verified."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.files import write_json_lines
from relabel_plugin.runs.decisions import Decisions, make_completion_record, make_review_record
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.settings import TrainingSettings

logger = logging.getLogger(__name__)

_MAX_IMPUTATION_SIZE = 50_000  # of the examples to impute, and of their possible neighbors


@dataclass
class ReviewedLabels:
    file_corpus: Corpus  # as read
    decisions: Decisions  # of the reviews
    original_labels: dict[int, tuple[str, ...]]  # by index: those before a decision, if known

    @classmethod
    def from_decisions(cls, decisions: Decisions, stored_labels: dict) -> "ReviewedLabels":
        """`stored_labels` are the original labels that the corpus file holds."""
        corpus = decisions.corpus
        if decisions.labels:
            logger.info(f"{len(decisions.labels):,} {corpus.EXAMPLE_NAME} are verified by reviews")
        original_labels = {i: corpus.get_candidates(i) for i in decisions.labels}
        return cls(corpus, decisions, original_labels | stored_labels)

    def make_reviewed_corpus(self) -> Corpus:
        """The corpus to train on."""
        corpus, decisions = self.file_corpus, self.decisions
        labels = {i: corpus.get_candidates(i) for i in decisions.find_frozen_indices().tolist()}
        labels |= {index: (label,) for index, label in decisions.labels.items()}
        return corpus.replace_candidates(labels, verified=True)

    def make_original_corpus(self) -> Corpus:
        """The corpus with the labels that are known to have preceded the decisions."""
        return self.file_corpus.replace_candidates(self.original_labels, verified=False)

    def renumber_examples(self, corpus: Corpus) -> "ReviewedLabels":
        """`corpus` has the examples of `file_corpus` among others, and in any order."""
        old = self.decisions
        old_indices = list({*self.original_labels, *old.log, *old.annotations})
        references = [
            ExampleReference(self.file_corpus.get_example_id(i), None) for i in old_indices
        ]
        matches = zip(old_indices, corpus.find_examples(references), strict=True)
        new_indices = {old: new for old, [new] in matches}
        log = {new_indices[i]: decision for i, decision in old.log.items()}
        annotations = {new_indices[i]: decision for i, decision in old.annotations.items()}
        originals = {new_indices[i]: labels for i, labels in self.original_labels.items()}
        decisions = replace(old, corpus=corpus, log=log, annotations=annotations)
        return ReviewedLabels(corpus, decisions, originals)

    def make_unreviewed_corpus(self, classes: Sequence[str], run: RunDirectory) -> Corpus:
        """The corpus to estimate noise on, so that the error model sees what decisions changed."""
        corpus = self.make_reviewed_corpus()
        labels = {index: corpus.get_candidates(index) for index in corpus.get_verified_labels()}
        if unknown_indices := sorted(
            self.file_corpus.get_verified_labels().keys() - self.original_labels.keys()
        ):
            labels |= _impute_candidates(corpus, np.array(unknown_indices), run)
        labels |= self.original_labels
        known = set(classes)
        labels = {index: labels[index] for index in labels if known.issuperset(labels[index])}
        return corpus.replace_candidates(labels, verified=False)

    def write_review(self, run: RunDirectory) -> None:
        """Lets the review continue in `run`. Decisions that match no example are kept."""
        corpus, decisions = self.file_corpus, self.decisions
        permitted = corpus.list_permitted_labels()
        records = [line.record for line in decisions.unmatched_lines]
        for log in (decisions.annotations, decisions.log):
            records += [make_review_record(corpus, *pair, permitted) for pair in log.items()]
        records += [
            make_completion_record(corpus, i, True) for i in sorted(decisions.complete_lines)
        ]
        if records and not run.review_path.exists():
            write_json_lines(run.review_path, records)


def _impute_candidates(
    corpus: Corpus, indices: IntArray, run: RunDirectory
) -> dict[int, tuple[str, ...]]:
    """The probable original labels of `indices`: the consensus of their unverified neighbors."""
    settings = run.read_settings("training", TrainingSettings)
    embeddings = np.load(run.embeddings_path, "r")
    rng, unverified = np.random.default_rng(0), np.flatnonzero(~corpus.verified)
    if len(unverified) < max(len(indices), settings.neighbor_count):
        return {}
    indices, pool = (
        np.sort(rng.permutation(x)[:_MAX_IMPUTATION_SIZE]) for x in (indices, unverified)
    )
    queries, keys = (
        torch.nn.functional.normalize(torch.from_numpy(embeddings[x]).float())
        for x in (indices, pool)
    )
    nearest = torch.cat(
        [(q @ keys.T).topk(settings.neighbor_count).indices for q in queries.split(512)]
    )
    set_ids = torch.from_numpy(corpus.candidate_set_ids[pool])[nearest]  # (indices, neighbors)
    modes = set_ids.mode(1).values
    has_consensus = ((set_ids == modes.unsqueeze(1)).sum(1) >= settings.min_agreeing_count).numpy()
    pairs = zip(indices[has_consensus].tolist(), modes[has_consensus].tolist(), strict=True)
    return {index: corpus.label_sets[set_id] for index, set_id in pairs}
