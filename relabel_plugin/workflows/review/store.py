"""A review's decisions on disk, which several threads and processes may change."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from relabel_plugin.corpus.base import Corpus
from relabel_plugin.errors import ConflictError
from relabel_plugin.runs.decisions import (
    Decisions,
    make_completion_record,
    make_review_record,
    read_decisions,
)
from relabel_plugin.runs.review_file import Decision, append_review_records


class Change(NamedTuple):
    """The decisions around one write, by example index. `None` stands for no decision."""

    before: dict[int, Decision | None]
    after: dict[int, Decision | None]


class DecisionStore:
    """With `read_only_paths`, the decisions come from those files, and `path` is not touched."""

    def __init__(self, corpus: Corpus, path: Path, read_only_paths: Sequence[Path] = ()) -> None:
        self.decisions = Decisions(corpus)  # replaced, and never mutated
        self.corpus_labels = corpus.list_permitted_labels()
        self._path, self._paths = path, list(read_only_paths) or [path]
        self._thread_lock = threading.RLock()
        self._file_lock = nullcontext() if read_only_paths else FileLock(f"{path}.lock")
        self._signature: list[tuple[int, ...]] = []

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Also loads what another process has written."""
        with self._thread_lock, self._file_lock:
            if (signature := self._get_signature()) != self._signature:
                paths = filter(Path.exists, self._paths)
                self.decisions = read_decisions(self.decisions.corpus, paths)
                self._signature = signature
            yield

    def write(
        self,
        changes: Mapping[int, Decision | None],
        expected: Mapping[int, Decision | None],
        completions: Mapping[int, bool],
    ) -> Change:
        """In one write, under the lock. `completions` marks or unmarks sentences as complete."""
        old, corpus = self.decisions, self.decisions.corpus
        for index, decision in expected.items():
            if (stored := old.get_decision(index)) != decision:
                action = f"labelled {stored.label!r}" if stored else "cleared"
                reviewer = f" by {stored.reviewer}" if stored and stored.reviewer else ""
                raise ConflictError(
                    f"example {corpus.get_example_id(index)!r} has since been {action}{reviewer}"
                )
        new = old.update_log(changes)
        written = dict.fromkeys(old.labels.keys() - new.labels.keys()) | {
            index: new.log.get(index) for index in changes
        }
        records = [
            make_review_record(corpus, *pair, self.corpus_labels) for pair in written.items()
        ]
        records += [make_completion_record(corpus, *pair) for pair in completions.items()]
        append_review_records(self._path, records)
        self._signature = self._get_signature()
        lines = dict.fromkeys(old.complete_lines, True) | dict(completions)
        self.decisions = replace(new, complete_lines=frozenset(filter(lines.get, lines)))
        indices = [index for index, d in written.items() if d is None or d.label is not None]
        return Change(*({i: state.get_decision(i) for i in indices} for state in (old, new)))

    def write_annotations(self, annotations: Mapping[int, Decision]) -> None:
        """In one write, under the lock. No decision of a person changes."""
        old = self.decisions
        records = [
            make_review_record(old.corpus, *pair, self.corpus_labels)
            for pair in annotations.items()
        ]
        append_review_records(self._path, records)
        self._signature = self._get_signature()
        kept = {index: a for index, a in old.annotations.items() if index not in annotations}
        self.decisions = replace(old, annotations=kept | dict(annotations))

    def _get_signature(self) -> list[tuple[int, ...]]:
        statuses = (path.stat() for path in self._paths if path.exists())
        return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
