"""Collects the inputs of concurrent requests into batches for one worker thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import NamedTuple

from more_itertools import divide

from relabel_plugin.io.records import Record

BatchFunction = Callable[[list[Record]], list[Record]]

_MAX_BATCH_BYTES = 100_000  # a batch closes once it has this size
_ARRIVAL_TIMEOUT_SECONDS = 0.005  # or when no further request arrives within this time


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
        while True:
            self._run_batch(self._collect_batch())

    def _collect_batch(self) -> list[_Job]:
        batch = [self._jobs.get()]
        while sum(job.byte_count for job in batch) < _MAX_BATCH_BYTES:
            try:
                batch.append(self._jobs.get(timeout=_ARRIVAL_TIMEOUT_SECONDS))
            except Empty:
                break
        return batch

    def _run_batch(self, batch: list[_Job]) -> None:
        """A batch that raises is bisected, so that only the job that caused it fails."""
        try:
            results = self._process_batch([job.record for job in batch])
            outcomes = list(zip(batch, results, strict=True))
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
            else:
                for half in divide(2, batch):
                    self._run_batch(list(half))
        else:
            for job, result in outcomes:
                job.future.set_result(result)
