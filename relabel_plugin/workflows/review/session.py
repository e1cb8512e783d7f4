"""The decisions on a run's labels, and what the error model infers from them."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

import numpy as np

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.corpus.arrays import IntArray, group_indices
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.io.records import Record
from relabel_plugin.review.annotations import AnnotationEvidence
from relabel_plugin.review.error_model import ErrorModel
from relabel_plugin.runs.decisions import Decisions, check_label
from relabel_plugin.runs.review_file import QUEUE_ORIGINS, Decision, Origin
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.workflows.review.items import LabelState, compute_full_state, make_items
from relabel_plugin.workflows.review.queue import ReviewQueue
from relabel_plugin.workflows.review.run_examples import extend_arrays, load_run_examples
from relabel_plugin.workflows.review.store import Change, DecisionStore

_MAX_INTERACTIVE_PASS_SIZE = 200_000  # examples; a full pass then takes a few seconds


class Review:
    """Safe to use from several threads, and beside other processes that review the same run."""

    def __init__(self, run: RunDirectory, read_only_paths: Sequence[Path] = ()) -> None:
        """With `read_only_paths`, the decisions come from those files instead of the run's."""
        self.run = run
        self.reviewer: str | None = None
        self.reliability: float | None = None
        corpus, self.arrays = load_run_examples(run)
        self.classes = list(self.arrays.classes)
        name = run.read_config()["model"].get("na_label")
        self.negative_label = corpus.find_negative_label(self.classes, name)
        self._store = DecisionStore(corpus, run.review_path, read_only_paths)
        self._stored_count = len(corpus)
        self._model, self._full_pass_model = ErrorModel(self.arrays), ErrorModel(self.arrays)
        self._annotations = AnnotationEvidence(self.arrays, {})
        self._decisions = Decisions(corpus)  # those that `_model` has
        self._queues: dict[str, ReviewQueue] = {}
        self._indices_by_id: dict[Any, list[int]] = {}
        self._selected_spans: set[int] = set()
        self._full_pass_lock = threading.Lock()
        self._cached_state: tuple[Decisions, LabelState] | None = None
        with self._synchronize():
            pass

    @property
    def corpus(self) -> Corpus:
        return self._decisions.corpus

    @property
    def decisions(self) -> dict[int, str]:
        """The labels by example index, without those that the corpus marks as verified."""
        return self._decisions.labels

    @property
    def complete_lines(self) -> frozenset[int]:
        return self._decisions.complete_lines

    def open_queue(self, name: str | None = None) -> ReviewQueue:
        """Queues of different names get different items. The default is the reviewer's own."""
        name = name or f"reviewer {self.reviewer}"
        with self._synchronize():
            if name not in self._queues:
                path = self.run.review_queues_path
                self._queues[name] = ReviewQueue(name, path, self._synchronize, self._select_items)
            return self._queues[name]

    def get_next_items(self, count: int = 1) -> list[Record]:
        """Undecided examples in the form of label_issues.jsonl, the most informative first."""
        return self.open_queue().get_next_items(count)

    def skip_item(self, id: Any) -> None:
        """Omit the item from `get_next_items` until the review is opened again."""
        self.open_queue().skip(self._find_example(id))

    def add_decision(
        self,
        id: Any,
        label: str,
        *,
        new_label: bool = False,
        is_false: bool = False,
        origin: Origin | None = None,
    ) -> None:
        """The decision is on disk on return. `id` is an item's id, or the item itself.

        new_label: allow a label that the corpus lacks.
        is_false: the table's row behind the given label is wrong, and not merely unstated here.
        origin: by default "queue" or "sample" for an item of `get_next_items`, "span" for one of
            `get_span_item`, and otherwise "list".
        """
        index = self._find_example(id)
        origin = origin or self.open_queue().get_origin(index)
        if origin is None and (old := self._decisions.get_decision(index)):
            origin = old.origin  # a revised answer came up as the first one did
        origin = origin or ("span" if index in self._selected_spans else "list")
        decision = self.make_decision(label, origin, is_false)
        self.write_decisions({index: decision}, new_label=new_label)

    def remove_decision(self, id: Any) -> None:
        self.write_decisions({self._find_example(id): None})

    def set_decisions(self, labels: Mapping[int, str], origin: Origin = "list") -> Change:
        """Store labels by example index, in one write."""
        return self.write_decisions({i: self.make_decision(x, origin) for i, x in labels.items()})

    def make_decision(
        self, label: str, origin: Origin = "list", is_false: bool = False
    ) -> Decision:
        check_choice("origin", origin, get_args(Origin))
        return self._stamp_decision(label.strip(), origin, is_false)

    def write_decisions(
        self,
        decisions: Mapping[int, Decision | None],
        expected: Mapping[int, Decision | None] | None = None,
        new_label: bool = False,
    ) -> Change:
        """By example index, in one write; `None` clears. An entity replaces those it overlaps.

        expected: raise `ConflictError` unless these are the stored decisions.
        """
        with self._synchronize():
            changes: dict[int, Decision | None] = {}
            for index, decision in decisions.items():
                if decision and not (decision.label and new_label):
                    check_label(decision.label or "", self.list_labels())
                for queue in (
                    self._queues.values() if decision and decision.origin in QUEUE_ORIGINS else ()
                ):
                    passed = queue.find_passed_items(index, self._decisions.log)
                    changes = {
                        i: self._stamp_decision(None, o) for i, o in passed.items()
                    } | changes
                changes[self._check_index(index)] = decision
            change = self._store.write(changes, expected or {}, {})
            self._update_model()
            return change

    def get_span_item(self, line: int, start: int, end: int) -> Record:
        """In NER, the item of any span of tokens, whether or not the run has proposed it."""
        references = [ExampleReference(f"{line}:{start}-{end}", None)]
        with self._synchronize():
            corpus = self.corpus.add_referenced_examples(references)
            if not (corpus.OMITS_NEGATIVES and (indices := corpus.find_examples(references)[0])):
                raise InputError(f"the run has no span from {start} to {end} on line {line}")
            if corpus is not self.corpus:
                self._store.decisions = replace(self._store.decisions, corpus=corpus)
            self._selected_spans.update(indices)
            return self.get_items(indices)[0]

    def set_sentence_complete(self, line: int, is_complete: bool = True) -> Change:
        """In NER, confirm the entities that the sentence has now, and infer nothing more in it."""
        with self._synchronize():
            self.get_span_item(line, 0, 1)  # the mark refers to an example of the sentence
            lines = self.corpus.get_passage_sentence_indices()
            confirmations = {
                item["index"]: self.make_decision(item["label"], "span")
                for item in self.get_items(np.flatnonzero(lines == line) if is_complete else ())
                if item["decision"] is None
                and {item["label"], *item["given"]} != {self.corpus.negative_label}
            }
            change = self._store.write(confirmations, {}, {line: is_complete})
            self._update_model()
            return change

    def list_labels(self) -> set[str]:
        return self._store.corpus_labels | set(self.classes)

    def get_decided_labels(self) -> Mapping[int, str]:
        """The review's decisions, and the labels that the corpus marks as verified."""
        with self._synchronize():
            return self.corpus.get_verified_labels() | self.decisions

    def get_progress(self) -> Record:
        """Makes a pass over all examples if there are new decisions."""
        changed_count, inferred_count = map(len, self._find_changes(allow_stale=False))
        with self._synchronize():
            estimate = self._model.estimate_error_rate()
            return {
                "example_count": len(self.corpus),
                "decision_count": len(self.decisions),
                "annotation_count": self._annotations.usable_count,
                "changed_count": changed_count,
                "inferred_count": inferred_count,
                "run_changed_count": changed_count - inferred_count,
                "unmatched_count": len(self._decisions.unmatched_lines),
                "remaining_errors": estimate and asdict(estimate),
            }

    def list_unmatched_decisions(self) -> list[Record]:
        """The lines of review.jsonl that match no example, each with its `location`."""
        with self._synchronize():
            lines = self._decisions.unmatched_lines
            return [line.record | {"location": line.location} for line in lines]

    def find_changed_indices(self, allow_stale: bool = False) -> IntArray:
        """The undecided examples whose label differs from the given ones, as `apply` writes it."""
        return self._find_changes(allow_stale)[0]

    def find_inferred_indices(self, allow_stale: bool = False) -> IntArray:
        """Those of `find_changed_indices` that the decisions have changed, and not the run."""
        return self._find_changes(allow_stale)[1]

    def compute_state(self, allow_stale: bool = False) -> LabelState:
        """For all examples. It uses a second model, so that it does not delay decisions.

        allow_stale: on a large corpus, return the result of the latest finished pass.
        """
        cached, is_large = self._cached_state, len(self.corpus) > _MAX_INTERACTIVE_PASS_SIZE
        if allow_stale and is_large and cached and len(cached[1].labels) == len(self.corpus):
            return cached[1]
        with self._full_pass_lock:
            with self._synchronize():
                decisions, classes, model = (
                    self._decisions,
                    list(self.classes),
                    self._full_pass_model,
                )
            if self._cached_state is None or self._cached_state[0] is not decisions:
                model.declare_classes(classes)
                model.set_decisions(decisions.merged_log, decisions.find_frozen_indices())
                self._cached_state = decisions, compute_full_state(model)
            state = self._cached_state[1]
        return state if len(state.labels) == len(self.corpus) else self.compute_state()

    def get_items(self, example_indices: Iterable[int]) -> list[Record]:
        with self._synchronize():
            indices = np.array(list(map(self._check_index, example_indices)), np.int64)
            return make_items(self._model, self._decisions, self.negative_label, indices)

    def _select_items(self, count: int, excluded: Collection[int]) -> list[Record]:
        origins = self._model.select_examples(count, excluded)
        return [item | {"origin": origins[item["index"]]} for item in self.get_items(origins)]

    def _stamp_decision(
        self, label: str | None, origin: Origin, is_false: bool = False
    ) -> Decision:
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        return Decision(label, origin, self.reviewer, time, self.reliability, is_false)

    def _find_changes(self, allow_stale: bool) -> tuple[IntArray, IntArray]:
        labels = self.compute_state(allow_stale).labels
        with self._synchronize():
            labels = np.append(labels, self.arrays.labels[len(labels) :])  # a span may be new
            is_changed = self.corpus.classify_changes(labels, self.classes, self.negative_label) > 0
            is_changed[list(self.get_decided_labels())] = False
            return np.flatnonzero(is_changed), np.flatnonzero(
                is_changed & (labels != self.arrays.labels)
            )

    @contextmanager
    def _synchronize(self) -> Iterator[None]:
        with self._store.lock():
            self._update_model()
            yield

    def _update_model(self) -> None:
        decisions = self._store.decisions
        if decisions is self._decisions:
            return
        if len(decisions.corpus) > len(self.corpus):
            self.arrays, self._indices_by_id = extend_arrays(self.arrays, decisions.corpus), {}
        annotations, evidence = decisions.annotations, self._annotations
        if evidence.arrays is not self.arrays or annotations != self._decisions.annotations:
            self._annotations = AnnotationEvidence(self.arrays, annotations, self._stored_count)
        arrays = self._annotations.adjust_arrays(decisions.merged_log)
        if arrays is not self._model.arrays:
            self._model, self._full_pass_model = (
                ErrorModel(arrays, stored_count=self._stored_count, annotations=self._annotations)
                for _ in range(2)
            )
        labels = {decision.label for decision in decisions.merged_log.values()}
        self.classes += sorted(filter(None, labels.difference(self.classes)))
        self._model.declare_classes(self.classes)
        self._model.set_decisions(decisions.merged_log, decisions.find_frozen_indices())
        self._decisions = decisions

    def _check_index(self, index: int) -> int:
        if not 0 <= index < len(self.corpus):
            raise InputError(f"example index {index} is not in range({len(self.corpus)})")
        return int(index)

    def _find_example(self, id: Any) -> int:
        if isinstance(id, Mapping):
            if id["index"] < self._stored_count:  # the index of an added span can change
                return self._check_index(id["index"])
            return self.get_span_item(id["line"], id["start"], id["end"])["index"]
        if not self._indices_by_id:
            ids = [self.corpus.get_example_id(index) for index in range(len(self.corpus))]
            self._indices_by_id = group_indices(ids, ids)
        indices = self._indices_by_id.get(tuple(id) if isinstance(id, list) else id, [])
        if len(indices) != 1:
            hint = "; pass the item instead of its id" if indices else ""
            raise InputError(f"{len(indices)} examples have the id {id!r}{hint}")
        return indices[0]
