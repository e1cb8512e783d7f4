"""Sending the requests of a source concurrently, and counting the outcomes."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from tqdm import tqdm

from relabel_plugin.errors import InputError
from relabel_plugin.runs.review_file import Decision, Origin
from relabel_plugin.workflows.annotation.answers import (
    Completion,
    UnusableAnswerError,
    parse_label,
)
from relabel_plugin.workflows.annotation.client import ChatClient, RequestError
from relabel_plugin.workflows.annotation.prompts import Prompt

BATCH_SIZE = 50  # requests between two updates of the queue
_MAX_FAILURE_STREAK = 10


class Request(NamedTuple):
    prompt: Prompt
    # Returns the number of the answer's parts that it dropped. It records an unusable answer, and
    # then raises `UnusableAnswerError`.
    store_answer: Callable[[Completion], int]


class Source(Protocol):
    """The items that one model, with one prompt, has not answered."""

    def count_answered(self) -> int: ...

    def count_unanswered(self) -> int: ...

    def make_requests(self, count: int) -> list[Request]:
        """No item is returned twice."""


class Annotator(NamedTuple):
    model: str
    prompt_digest: str

    def is_author(self, annotation: Decision | None) -> bool:
        return bool(annotation and (annotation.language_model, annotation.prompt_digest) == self)

    def make_annotation(
        self, label: str | None, origin: Origin, probability: float | None = None
    ) -> Decision:
        return Decision(
            label,
            origin,
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
            language_model=self.model,
            label_probability=probability,
            prompt_digest=self.prompt_digest,
        )

    def make_label_request(
        self, prompt: Prompt, origin: Origin, write_annotation: Callable[[Decision], object]
    ) -> Request:
        labels: Sequence[str] = prompt.answer_schema["properties"]["label"]["enum"]

        def store_answer(completion: Completion) -> int:
            label, probability = None, None
            try:
                label, probability = parse_label(completion, labels)
            finally:  # an unusable answer is stored too, so that it is not paid for again
                write_annotation(self.make_annotation(label, origin, probability))
            return 0

        return Request(prompt, store_answer)


@dataclass
class AnnotationResult:
    """In a dry run, `request_count` and `token_count` are estimates, and nothing is sent."""

    earlier_count: int = 0  # of the answers that this model gave to this prompt in earlier calls
    request_count: int = 0
    token_count: int = 0  # of prompts and answers, as the server counts them
    answer_count: int = 0  # usable ones
    passage_count: int = 0  # of the requests: those for labels that the table lacks
    dropped_count: int = 0  # of the entities and facts in their answers: those not in the text
    unusable: Counter[str] = field(default_factory=Counter)  # by cause
    failed: Counter[str] = field(default_factory=Counter)  # by cause; a later call repeats them
    prompts: list[str] = field(default_factory=list)  # in a dry run, the first of each source


class RequestRunner:
    """Each answer is stored by the thread that received it."""

    def __init__(self, client: ChatClient, concurrency: int, result: AnnotationResult) -> None:
        self._client, self._concurrency, self._result = client, concurrency, result
        self._lock, self._failure_streak = threading.Lock(), 0
        self._fatal_error: str | None = None

    def run_requests(self, source: Source, count: int) -> None:
        """On an interrupt, it waits for the requests in progress, and stores their answers."""
        executor = ThreadPoolExecutor(self._concurrency)
        bar = tqdm(total=count, unit=" requests", leave=False, disable=None)
        try:
            while requests := source.make_requests(min(count, max(BATCH_SIZE, self._concurrency))):
                count -= len(requests)
                while requests and not self._client.is_connected:
                    self._run_request(requests.pop(0))
                    bar.update()
                for _ in executor.map(self._run_request, requests):
                    bar.update()
                if self._fatal_error:
                    raise InputError(
                        f"{self._fatal_error}. This call stored {self._result.answer_count:,} "
                        "usable answers; repeat the command to resume"
                    )
        finally:
            executor.shutdown(cancel_futures=True)
            bar.close()

    def _run_request(self, request: Request) -> None:
        if self._fatal_error:
            return
        error: Exception | None = None
        token_count, dropped_count, result = 0, 0, self._result
        try:
            completion, token_count = self._client.complete(request.prompt)
            dropped_count = request.store_answer(completion)
        except (RequestError, UnusableAnswerError) as caught:
            error = caught
        with self._lock:
            result.request_count += 1
            result.token_count += token_count
            result.dropped_count += dropped_count
            self._failure_streak = 0 if error is None else self._failure_streak + 1
            if error is None:
                result.answer_count += 1
            elif isinstance(error, RequestError):
                result.failed[str(error)] += 1
                if not (self._client.is_connected or error.is_item_error):
                    self._fatal_error = f"the first request to base_url failed: {error}"
            else:
                result.unusable[str(error)] += 1
            if self._failure_streak >= _MAX_FAILURE_STREAK:
                self._fatal_error = (
                    f"{_MAX_FAILURE_STREAK} consecutive requests gave no usable answer; "
                    f"the last: {error}"
                )
