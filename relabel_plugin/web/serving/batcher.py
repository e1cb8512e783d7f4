"""Collects the inputs of concurrent requests into batches for one worker thread."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from more_itertools import divide

from relabel_plugin.io.records import Record

BatchFunction = Callable[[list[Record]], list[Record]]

_MAX_BATCH_BYTES = 100_000  # a batch closes once it has this size
_MAX_WAIT_SECONDS = 0.1  # after one batch, for its clients to join the next


class _Job(NamedTuple):
    record: Record
    byte_count: int
    future: Future[Record]


class Batcher:
    """`process_batch` returns one result per input, and is only called by the worker."""

    def __init__(self, process_batch: BatchFunction) -> None:
        self._process_batch = process_batch
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        threading.Thread(target=self._run_worker, name="batcher", daemon=True).start()

    def submit_record(self, record: Record, byte_count: int) -> Future[Record]:
        self._jobs.put(job := _Job(record, byte_count, Future()))
        return job.future

    def _run_worker(self) -> None:
        """Waiting for the clients just answered keeps them from forming two alternating batches."""
        client_count = 0
        while True:
            batch = self._collect_batch(client_count, time.monotonic() + _MAX_WAIT_SECONDS)
            outcomes = self._run_batch(batch)
            client_count = len(batch) + self._jobs.qsize()
            for job, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    job.future.set_exception(outcome)
                else:
                    job.future.set_result(outcome)

    def _collect_batch(self, expected_count: int, deadline: float) -> list[_Job]:
        batch = [self._jobs.get()]
        with suppress(Empty):
            while sum(job.byte_count for job in batch) < _MAX_BATCH_BYTES:
                timeout = max(deadline - time.monotonic(), 0) if len(batch) < expected_count else 0
                batch.append(self._jobs.get(timeout=timeout))
        return batch

    def _run_batch(self, batch: list[_Job]) -> list[Record | Exception]:
        """A batch that raises is bisected, so that only the job that caused it fails."""
        try:
            results = self._process_batch([job.record for job in batch])
            return [result for _, result in zip(batch, results, strict=True)]
        except Exception as error:
            if len(batch) == 1:
                return [error]
        return [outcome for half in divide(2, batch) for outcome in self._run_batch(list(half))]
