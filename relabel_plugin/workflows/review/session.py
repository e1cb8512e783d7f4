"""`open_review`: the decisions on a run's labels, and what the error model infers from them."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from relabel_plugin.data.arrays import IntArray, group_indices
from relabel_plugin.data.corpus import UNASSIGNED_LABEL, Corpus, ExampleReference
from relabel_plugin.data.files import PathLike
from relabel_plugin.data.formats import Record
from relabel_plugin.data.review import (
    append_review_records,
    check_label,
    make_review_record,
    read_decisions,
)
from relabel_plugin.data.run_directory import RunDirectory
from relabel_plugin.errors import InputError
from relabel_plugin.tasks.relations.records import find_na_label
from relabel_plugin.workflows.review.label_model import LabelModel, LabelState
from relabel_plugin.workflows.review.run_examples import extend_arrays, load_run_examples

_LISTED_PROBABILITY_COUNT = 4
_MAX_INTERACTIVE_PASS_SIZE = 200_000  # examples; a full pass then takes a few seconds


def open_review(run_directory: PathLike) -> "Review":
    """Start or resume the review that is stored in the run's review.jsonl."""
    return Review(RunDirectory(run_directory))


class Review:
    """Safe to use from several threads, and beside other processes that review the same run."""

    def __init__(self, run: RunDirectory, read_only_paths: Sequence[Path] = ()) -> None:
        """With `read_only_paths`, the decisions come from those files instead of the run's."""
        self.run = run
        self._read_only_paths = read_only_paths
        self.corpus, self.arrays = load_run_examples(run)
        self._stored_count = len(self.corpus)
        self.classes = list(self.arrays.classes)
        self.decisions: dict[int, str] = {}  # by example index, without those marked in the corpus
        self.unmatched_count = 0
        self.na_label = find_na_label(self.classes, run.read_config()["model"].get("na_label"))
        self._corpus_labels = self.corpus.list_permitted_labels()
        self._model, self._full_pass_model = LabelModel(self.arrays), LabelModel(self.arrays)
        self._verified_labels = self.corpus.get_verified_labels()
        self._skipped_indices: set[int] = set()
        self._indices_by_id: dict[Any, list[int]] = {}
        self._thread_lock, self._file_lock = threading.RLock(), FileLock(f"{run.review_path}.lock")
        self._file_signature: tuple[int, ...] | None = None
        self._full_pass_lock = threading.Lock()
        self._labels: dict[int, str] = {}  # `decisions` and the verified labels; never mutated
        self._cached_state: tuple[dict[int, str], LabelState] | None = None
        with self._synchronize():
            pass

    def get_next_items(self, count: int = 1) -> list[Record]:
        """Undecided examples in the form of label_issues.jsonl, the most informative first."""
        with self._synchronize():
            return self.get_items(self._model.select_examples(count, self._skipped_indices))

    def add_decision(self, id: Any, label: str, *, new_label: bool = False) -> None:
        """The decision is on disk on return. `id` is an item's id, or the item itself.

        new_label: allow a label that the corpus lacks.
        """
        self.set_decisions({self._find_example(id): label}, new_label=new_label)

    def get_span_item(self, line: int, start: int, end: int) -> Record:
        """In NER, the item of any span of tokens, whether or not the run has proposed it."""
        reference = ExampleReference(f"{line}:{start}-{end}", None)
        with self._synchronize():
            self._replace_corpus(self.corpus.add_referenced_examples([reference]))
            if not (
                self.corpus.OUTSIDE_LABEL and (indices := self.corpus.find_examples([reference])[0])
            ):
                raise InputError(f"the run has no span from {start} to {end} on line {line}")
            return self.get_items(indices)[0]

    def remove_decision(self, id: Any) -> None:
        self.set_decisions({self._find_example(id): None})

    def skip_item(self, id: Any) -> None:
        """Omit the item from `get_next_items` until the review is opened again."""
        self._skipped_indices.add(self._find_example(id))

    def set_decisions(
        self, labels: Mapping[int, str | None], *, new_label: bool = False
    ) -> dict[int, str | None]:
        """Store labels by example index in one write; `None` clears. Returns the previous ones."""
        labels = {self._check_index(i): label and label.strip() for i, label in labels.items()}
        with self._synchronize():
            for label in set(labels.values()):
                if label == "" or (label is not None and not new_label):
                    check_label(label, self.list_labels())
            records = [
                make_review_record(
                    self.corpus,
                    index,
                    label,
                    label not in self._corpus_labels and label is not None,
                )
                for index, label in labels.items()
            ]
            append_review_records(self.run.review_path, records)
            self._file_signature = self._get_file_signature()
            previous = {index: self.decisions.get(index) for index in labels}
            retained = {i: label for i, label in self.decisions.items() if i not in labels}
            self._update_model(retained | {i: label for i, label in labels.items() if label})
        return previous

    def list_labels(self) -> set[str]:
        return self._corpus_labels | set(self.classes)

    def get_decided_labels(self) -> Mapping[int, str]:
        """The review's decisions, and the labels that the corpus marks as verified."""
        with self._synchronize():
            return self._labels

    def get_progress(self) -> Record:
        """Makes a pass over all examples if there are new decisions."""
        inferred_count = len(self.find_inferred_indices())
        with self._synchronize():
            estimate = self._model.estimate_error_rate()
            return {
                "example_count": len(self.corpus),
                "decision_count": len(self.decisions),
                "inferred_count": inferred_count,
                "unmatched_count": self.unmatched_count,
                "remaining_errors": estimate and asdict(estimate),
            }

    def find_inferred_indices(self, allow_stale: bool = False) -> IntArray:
        """The undecided examples whose label differs from the one before any decision."""
        is_inferred = self.compute_state(allow_stale).labels != self.arrays.labels
        is_inferred[list(self.get_decided_labels())] = False
        return np.flatnonzero(is_inferred)

    def compute_state(self, allow_stale: bool = False) -> LabelState:
        """For all examples. It uses a second model, so that it does not delay decisions.

        allow_stale: on a large corpus, return the result of the latest finished pass.
        """
        cached = self._cached_state
        if (
            allow_stale
            and cached
            and len(cached[1].labels) == len(self.corpus) > _MAX_INTERACTIVE_PASS_SIZE
        ):
            return cached[1]
        with self._full_pass_lock:
            with self._synchronize():
                labels, classes, model = self._labels, list(self.classes), self._full_pass_model
            if self._cached_state is None or self._cached_state[0] is not labels:
                model.set_labels(labels, classes)
                self._cached_state = labels, model.compute_full_state()
            state = self._cached_state[1]
        return state if len(state.labels) == len(self.corpus) else self.compute_state()

    def get_items(self, example_indices: Iterable[int]) -> list[Record]:
        """Lines of label_issues.jsonl, plus `index`, `decision`, `probabilities` and `evidence`."""
        indices = np.array([self._check_index(index) for index in example_indices], np.int64)
        if not len(indices):
            return []
        with self._synchronize():
            state, posterior = self._model.compute_state(indices)
            columns = (
                indices.tolist(),
                posterior.tolist(),
                *(v.tolist() for v in vars(state).values()),
            )
            return [self._make_item(*values) for values in zip(*columns, strict=True)]

    def _make_item(
        self, index: int, probs: list[float], label_index: int, suggested: int, issue_score: float
    ) -> Record:
        example = self.corpus.serialize_example(index)
        given, example_id = example["given"], example["id"]
        label = given[0] if label_index == UNASSIGNED_LABEL else self.classes[label_index]
        ranked = sorted(zip(self.classes, probs, strict=True), key=lambda pair: -pair[1])
        probabilities = {
            name: round(probability, 5)
            for rank, (name, probability) in enumerate(ranked)
            if (rank < _LISTED_PROBABILITY_COUNT and probability > 0) or name in (label, *given)
        }
        return example | {
            "id": list(example_id) if isinstance(example_id, tuple) else example_id,
            "spans": [list(span) for span in example["spans"]],
            "given": list(given),
            "label": label,
            "confidence": probabilities.get(label, 0.0),
            "suggested_label": self.classes[suggested],
            "suggested_probability": round(probs[suggested], 5),
            "issue_score": round(issue_score, 7),
            "change": self.corpus.classify_change(given, label, self.na_label),
            "index": index,
            "decision": self._labels.get(index),
            "probabilities": probabilities,
            "evidence": self.corpus.serialize_sentences(index),
        }

    @contextmanager
    def _synchronize(self) -> Iterator[None]:
        """Hold both locks, and load the file if another process has written to it."""
        with self._thread_lock, self._file_lock:
            if (signature := self._get_file_signature()) != self._file_signature:
                paths = self._read_only_paths or ([self.run.review_path] if signature else [])
                decisions = read_decisions(self.corpus, paths)
                self.unmatched_count = len(decisions.unmatched_lines)
                self._replace_corpus(decisions.corpus)
                self._update_model(decisions.labels)
                self._file_signature = signature
            yield

    def _replace_corpus(self, corpus: Corpus) -> None:
        """`corpus` may have appended examples."""
        if len(corpus) > len(self.corpus):
            self.corpus, self.arrays = corpus, extend_arrays(self.arrays, corpus)
            count, self._indices_by_id = len(corpus) - self._stored_count, {}
            self._model, self._full_pass_model = (LabelModel(self.arrays, count) for _ in range(2))
            self._update_model(self.decisions)

    def _update_model(self, decisions: dict[int, str]) -> None:
        self.decisions = decisions
        self._labels = self._verified_labels | decisions
        self.classes += sorted(set(self._labels.values()) - set(self.classes))
        self._model.set_labels(self._labels, self.classes)

    def _get_file_signature(self) -> tuple[int, ...]:
        if not self.run.review_path.exists():
            return ()
        status = self.run.review_path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _check_index(self, index: int) -> int:
        if not 0 <= index < len(self.corpus):
            raise InputError(f"example index {index} is not in range({len(self.corpus)})")
        return int(index)

    def _find_example(self, id: Any) -> int:
        if isinstance(id, Mapping):
            return self._check_index(id["index"])
        if not self._indices_by_id:
            ids = [self.corpus.get_example_id(index) for index in range(len(self.corpus))]
            self._indices_by_id = group_indices(ids, ids)
        indices = self._indices_by_id.get(tuple(id) if isinstance(id, list) else id, [])
        if len(indices) != 1:
            hint = "; pass the item instead of its id" if indices else ""
            raise InputError(f"{len(indices)} examples have the id {id!r}{hint}")
        return indices[0]
