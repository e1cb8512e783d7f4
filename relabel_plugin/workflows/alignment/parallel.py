"""An ordered, streaming map over several processes."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_DEFAULT_PROCESS_COUNT = 8
_SERIAL_ITEM_COUNT = 4  # a small input starts no process, and a large one first fills the caches

_worker_function: Callable[[Any], Any]


def choose_process_count() -> int:
    """1 where processes are spawned, since the caller's script would need a `__main__` guard."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 1
    return min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_PROCESS_COUNT)


def map_in_processes(
    function: Callable[[Item], Result], items: Iterator[Item], process_count: int
) -> Generator[Result, None, None]:
    """At most `2 * process_count` items are pending."""
    yield from map(function, items if process_count == 1 else islice(items, _SERIAL_ITEM_COUNT))
    if not (next_items := list(islice(items, 1))):
        return
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    executor = ProcessPoolExecutor(process_count, context, _initialize_worker, (function,))
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(next_items, items):
            pending.append(executor.submit(_call_worker_function, item))
            if len(pending) >= 2 * process_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise OSError("a worker process was killed; if memory ran out, lower --processes") from None
    finally:
        executor.shutdown(cancel_futures=True)


def _initialize_worker(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent shuts the pool down
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)
