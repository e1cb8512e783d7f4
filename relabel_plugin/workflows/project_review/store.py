"""A project's decisions on disk, which several threads and processes may change."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from relabel_plugin.errors import ConflictError
from relabel_plugin.runs.review_file import Decision, append_review_records
from relabel_plugin.workflows.project_review.anchors import Subject
from relabel_plugin.workflows.project_review.log import Entry
from relabel_plugin.workflows.project_review.state import ReviewState


class Change(NamedTuple):
    """Each reviewer's decision on the subjects of one write, before and after it."""

    before: dict[Subject, list[Entry]]
    after: dict[Subject, list[Entry]]


class ProjectStore:
    def __init__(self, path: Path, state: ReviewState) -> None:
        self._path, self._state = path, state
        self._thread_lock, self._file_lock = threading.RLock(), FileLock(f"{path}.lock")
        self._signature: tuple[int, ...] = ()
        self.version = 0  # increases whenever the state changes

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Also loads what another process has written."""
        with self._thread_lock, self._file_lock:
            if (signature := self._get_signature()) != self._signature:
                self._state.update_documents(self._state.log.read_file(self._path))
                self._signature, self.version = signature, self.version + 1
            yield

    def write(self, entries: Sequence[Entry]) -> Change:
        """In one write, under the lock."""
        log = self._state.log
        subjects = [entry.subject for entry in entries if entry.role == "decision"]
        before = {subject: log.get_entries(subject) for subject in subjects}
        records = list(map(log.serialize_entry, entries))
        append_review_records(self._path, records)
        self._signature, self.version = self._get_signature(), self.version + 1
        log.add_entries(entries, records)
        self._state.update_documents({entry.subject.document for entry in entries})
        return Change(before, {subject: log.get_entries(subject) for subject in subjects})

    def revert(self, change: Change, withdrawal: Decision) -> Change:
        """Restores the earlier decisions, with their reviewers and times."""
        entries = []
        for subject, before in change.before.items():
            if (stored := self._state.log.get_entries(subject)) != change.after[subject]:
                raise make_conflict_error(stored[-1].decision if stored else None)
            entries += [Entry(subject, withdrawal), *before]
        return self.write(entries)

    def _get_signature(self) -> tuple[int, ...]:
        if not self._path.exists():
            return ()
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def make_conflict_error(stored: Decision | None) -> ConflictError:
    action = f"labelled {stored.label!r}" if stored else "cleared"
    reviewer = f" by {stored.reviewer}" if stored and stored.reviewer else ""
    return ConflictError(f"the item has since been {action}{reviewer}")
