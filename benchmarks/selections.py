"""Reviewers who are always right, and who choose their examples in biased ways."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import relabel_plugin
from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import make_config_parser
from relabel_plugin.workflows.gold_labels import collect_gold_labels, get_gold_labels

LIST_SELECTIONS = (
    *("random", "fixes", "confirmations", "additions", "rejections", "missed spans"),
    *("one class", "fixes of one class", "one name", "fixes name by name"),
    *("one document", "fixes in file order", "top of the list", "fixes from the top"),
)
QUEUE_SELECTIONS = ("queue", "fixes in the queue", "confirmations in the queue")
_BATCH_SIZE = 25


class Score(NamedTuple):
    error_count: int  # wrong labels; in NER, false and missed entities
    f1: float | None = None  # in NER


class SimulatedReviewer:
    def __init__(self, run_directory: Path, truth_path: Path) -> None:
        self._run = RunDirectory(run_directory)
        self._parser = make_config_parser(self._run.read_config())
        truth = self._parser.read_corpus(truth_path)
        self._gold_labels = collect_gold_labels(truth)
        with self.open_review() as review:
            items = review.get_items(range(len(review.corpus)))
            self.initial_score, self._corpus = self.score_review(review), review.corpus
            self._negative_label = review.negative_label
        self._labels = np.array([item["label"] for item in items])
        self._answers = np.array(list(map(self._choose_answer, items)))
        self._issue_scores = np.array([item["issue_score"] for item in items])
        ids = {item["id"] for item in items} if truth.OMITS_NEGATIVES else ()
        self._missed = [key for key in self._gold_labels if ids and key and key not in ids]

    @contextmanager
    def open_review(self) -> Iterator:
        """An empty review, in a directory of links to the run's files."""
        with tempfile.TemporaryDirectory() as directory:
            for path in self._run.path.iterdir():
                if not path.name.startswith("review"):
                    Path(directory, path.name).symlink_to(path.resolve())
            yield relabel_plugin.open_review(directory)

    def iter_reviews(self, selection: str, sizes: list[int], seed: int) -> Iterator:
        """One review at each of `sizes`, until the selection has no more examples."""
        rng, count = np.random.default_rng(seed), 0
        with self.open_review() as review:
            order = [] if selection in QUEUE_SELECTIONS else self._order_examples(selection, rng)
            for size in sizes:
                if selection in QUEUE_SELECTIONS:
                    self._answer_queue(review, selection, size)
                else:
                    self._report_examples(review, order[count:size])
                if len(review.decisions) == count:
                    return
                count = len(review.decisions)
                yield size, review

    def score_review(self, review) -> Score:
        corpus, labels = review.corpus, review.compute_state().labels
        names = [
            (review.classes[x],) if x >= 0 else corpus.get_candidates(i)
            for i, x in enumerate(labels)
        ]
        return self._score_labels(corpus, names)

    def score_file(self, path: Path) -> Score:
        corpus = self._parser.read_corpus(path)
        return self._score_labels(corpus, list(map(corpus.get_candidates, range(len(corpus)))))

    def _score_labels(self, corpus, labels: list[tuple[str, ...]]) -> Score:
        outside = corpus.negative_label
        if not corpus.OMITS_NEGATIVES:
            examples = map(corpus.serialize_example, range(len(corpus)))
            gold_sets = (get_gold_labels(self._gold_labels, example) for example in examples)
            return Score(sum(not g.issuperset(x) for g, x in zip(gold_sets, labels, strict=True)))
        found = {(corpus.get_example_id(i), x[0]) for i, x in enumerate(labels) if x != (outside,)}
        gold = {(key, min(values)) for key, values in self._gold_labels.items() if key}
        return Score(len(found ^ gold), 200 * len(found & gold) / (len(found) + len(gold)))

    def _choose_answer(self, item: dict) -> str:
        gold = get_gold_labels(self._gold_labels, item)
        return min(
            gold, key=lambda label: (label != item["label"], label not in item["given"], label)
        )

    def _order_examples(self, selection: str, rng: np.random.Generator) -> list:
        """Example indices, or the ids of entities that the run did not propose."""
        if selection == "missed spans":
            return rng.permutation(self._missed).tolist()
        is_wrong, name_ids = self._labels != self._answers, self._corpus.get_name_ids()
        shuffled, error = rng.permutation(len(is_wrong)), rng.choice(np.flatnonzero(is_wrong))
        is_in_class = self._answers == self._answers[error]
        by_name = np.argsort(rng.permutation(name_ids.max() + 1)[name_ids], kind="stable")
        by_position = np.argsort(abs(np.arange(len(is_wrong)) - error), kind="stable")
        by_score, everything = (
            np.argsort(-self._issue_scores, kind="stable"),
            np.ones_like(is_wrong),
        )
        order, mask = {
            "random": (shuffled, everything),
            "fixes": (shuffled, is_wrong),
            "confirmations": (shuffled, ~is_wrong),
            "additions": (shuffled, is_wrong & (self._labels == self._negative_label)),
            "rejections": (shuffled, is_wrong & (self._answers == self._negative_label)),
            "one class": (shuffled, is_in_class),
            "fixes of one class": (shuffled, is_wrong & is_in_class),
            "one name": (shuffled, name_ids == name_ids[error]),
            "fixes name by name": (by_name, is_wrong),
            "one document": (by_position, everything),
            "fixes in file order": (by_position, is_wrong),
            "top of the list": (by_score, everything),
            "fixes from the top": (by_score, is_wrong),
        }[selection]
        return order[mask[order]].tolist()

    def _report_examples(self, review, keys: list) -> None:
        if keys and isinstance(keys[0], str):
            corpus = review.corpus.add_referenced_examples(
                [ExampleReference(k, None) for k in keys]
            )
            for index in range(len(review.corpus), len(corpus)):
                example = corpus.serialize_example(index)
                item = review.get_span_item(example["line"], example["start"], example["end"])
                review.add_decision(item, self._choose_answer(item))
        elif keys:
            decisions = {index: review.make_decision(str(self._answers[index])) for index in keys}
            review.write_decisions(decisions, new_label=True)

    def _answer_queue(self, review, selection: str, size: int) -> None:
        """A biased reviewer skips the other items, and gives up after 3 times `size` of them."""
        for _ in range(3 * size // _BATCH_SIZE + 1):
            for item in review.get_next_items(_BATCH_SIZE):
                is_fix = (answer := self._answers[item["index"]]) != self._labels[item["index"]]
                if len(review.decisions) >= size:
                    return
                if selection == "queue" or is_fix == (selection == "fixes in the queue"):
                    review.add_decision(item, str(answer), new_label=True)
                else:
                    review.skip_item(item)
