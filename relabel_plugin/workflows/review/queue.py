"""One client's share of the queue: what it was offered, and what it has passed over."""

import time
from collections.abc import Callable, Collection, Container
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import msgspec

from relabel_plugin.io.records import Record
from relabel_plugin.runs.review_file import Origin

_RESERVATION_SECONDS = 600
_RETENTION_SECONDS = 30 * 86_400


class _Batch(msgspec.Struct):
    time: float
    origins: dict[int, Origin]  # by example index, in the order offered


class ReviewQueue:
    """The latest batch of each queue is in the file `path`, so that no two get the same item.

    select_items: maps a count and the excluded example indices to items.
    """

    def __init__(
        self,
        name: str,
        path: Path,
        lock: Callable[[], AbstractContextManager[None]],
        select_items: Callable[[int, Collection[int]], list[Record]],
    ) -> None:
        self._name, self._path, self._lock, self._select_items = name, path, lock, select_items
        batch = self._read_batches().get(name)
        self._offered = batch.origins if batch else {}
        self._skipped: dict[int, Origin] = {}

    def get_next_items(self, count: int = 1) -> list[Record]:
        with self._lock():
            batches, now = self._read_batches(), time.time()
            batches.pop(self._name, None)
            recent = (b for b in batches.values() if now - b.time < _RESERVATION_SECONDS)
            reserved = {index for batch in recent for index in batch.origins}
            items = self._select_items(count, reserved | self._skipped.keys())
            self._offered = {item["index"]: item["origin"] for item in items}
            batches = {k: b for k, b in batches.items() if now - b.time < _RETENTION_SECONDS}
            batches[self._name] = _Batch(now, self._offered)
            self._path.write_bytes(msgspec.json.encode(batches))
            return items

    def skip(self, index: int) -> None:
        with self._lock():
            self._skipped[index] = self._offered.get(index, "list")

    def unskip(self, index: int) -> None:
        with self._lock():
            self._skipped.pop(index, None)

    def get_origin(self, index: int) -> Origin | None:
        return self._offered.get(index)

    def find_passed_items(self, index: int, recorded: Container[int]) -> dict[int, Origin]:
        """The skipped items and those offered before `index`, if this queue offered it."""
        if index not in self._offered:
            return {}
        earlier = list(self._offered.items())[: list(self._offered).index(index)]
        items = [*self._skipped.items(), *earlier]
        return {i: origin for i, origin in items if i not in recorded and origin != "list"}

    def _read_batches(self) -> dict[str, _Batch]:
        with suppress(FileNotFoundError, msgspec.DecodeError):  # a reservation may be lost
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, _Batch])
        return {}
