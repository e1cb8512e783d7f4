"""Scoring a run's corrections against the true training labels."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from relabel_plugin.corpus.base import Corpus
from relabel_plugin.errors import InputError
from relabel_plugin.io.records import Record
from relabel_plugin.runs.run_directory import RunDirectory

GoldLabels = dict[Any, set[str]]  # by example key; `None` stands for every other example


def get_example_key(example_id: Any) -> Any:
    """The label-independent part of an id: a mention's id, or a bag's entity pair."""
    return tuple(example_id[:2]) if isinstance(example_id, list | tuple) else example_id


def collect_gold_labels(corpus: Corpus) -> GoldLabels:
    """Mentions that share an id are keyed by their text and spans too. Bags share a pair's key."""
    gold_labels: GoldLabels = defaultdict(set)
    keys = [get_example_key(corpus.get_example_id(index)) for index in range(len(corpus))]
    key_counts = Counter(keys)
    for index, key in enumerate(keys):
        if key_counts[key] > 1 and not isinstance(key, tuple):
            key = _get_content_key(corpus.serialize_example(index))
        gold_labels[key].update(corpus.get_candidates(index))
    if corpus.OMITS_NEGATIVES:
        gold_labels[None] = set(corpus.NEGATIVE_LABELS)
    return dict(gold_labels)


def classify_correction(issue: Record, gold: set[str]) -> str:
    """One of "fixed", "missed", "broken" and "kept", for a record of label_issues.jsonl."""
    if gold.isdisjoint(issue["given"]):
        return "fixed" if issue["label"] in gold else "missed"
    return "kept" if issue["label"] in issue["given"] else "broken"


def get_gold_labels(gold_labels: GoldLabels, example: Record) -> set[str]:
    """`example` is a line of label_issues.jsonl, or from `Corpus.serialize_example`."""
    key = get_example_key(example["id"])
    gold = gold_labels.get(key) or gold_labels.get(_get_content_key(example))
    if (gold := gold or gold_labels.get(None)) is None:
        raise InputError(f"--truth has no example with the id {example['id']!r} and its text")
    return gold


def score_corrections(run: RunDirectory, gold_labels: GoldLabels) -> dict[str, float]:
    """A set of k candidates that contains the true label counts as 1/k correct."""
    from sklearn.metrics import average_precision_score  # slow to import

    rows, is_error, issue_scores = [], [], []
    for issue in run.read_label_issues():
        gold = get_gold_labels(gold_labels, issue)
        given, label = set(issue["given"]), issue["label"]
        rows.append((len(given & gold) / len(given), label in gold, label not in given))
        if len(given) == 1:
            is_error.append(not given & gold)
            issue_scores.append(issue["issue_score"])
    names = ("right_before", "right_after", "moved")
    scores = dict(zip(names, np.mean(rows, 0).tolist(), strict=True))
    if any(is_error):
        scores["error_ap"] = float(average_precision_score(is_error, issue_scores))
    return scores


def _get_content_key(example: Record) -> tuple[Any, ...]:
    return get_example_key(example["id"]), example["text"], tuple(map(tuple, example["spans"]))
