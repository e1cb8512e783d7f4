"""The base class of the objects that `relabel_plugin.load` returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from more_itertools import chunked

from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import ParsedLine, Record
from relabel_plugin.tasks.task import Task

Result = TypeVar("Result")
LineErrors = list[tuple[int, MalformedRecordError]]


class Predictor(ABC, Generic[Result]):
    """Methods that return typed results raise `InputError` for invalid input.

    Methods that return records put an `error` key in the record, and append to a `LineErrors`.
    """

    predict_text: Callable[..., Result]  # takes a text and the task's character spans

    def __init__(self, task: Task, network: Any) -> None:
        self.task = task
        self.network = network.eval()
        self.labels: list[str] = network.classes
        self.reader_options: dict[str, Any] = {}  # those of training that evaluation also needs
        self.negative_label: str | None = network.negative_label
        # That of the training corpus. It selects the tokenizer for records without `language`.
        self.language: str = network.language

    def predict(self, record: Record) -> Result:
        return self.predict_many([record])[0]

    def predict_many(self, records: Iterable[Record]) -> list[Result]:
        """One result per record, computed in batches."""
        errors: LineErrors = []
        predictions = self.predict_records(list(records), errors)
        if errors:
            raise InputError("record {}: {}".format(*errors[0]))
        return [self._make_result(prediction) for prediction in predictions]

    def predict_file(
        self,
        path: PathLike,
        *,
        layout: str | None = None,
        spans: str = "standard",
        errors: LineErrors | None = None,
        **reader_options: Any,
    ) -> Iterator[Record]:
        """The records that `relabel predict` prints. Errors are also appended to `errors`."""
        parser = self.task.load_parser_class()(layout, spans, **reader_options)
        lines = parser.parse_source(parser.open_source(path, is_unlabeled=True))
        return self.predict_lines(lines, [] if errors is None else errors)

    @staticmethod
    def group_records(lines: Iterable[tuple[int, Record]]) -> Iterator[Record]:
        """The inputs of `predict_records`, from a file's records and their line numbers."""
        return (record for _, record in lines)

    @abstractmethod
    def predict_lines(self, lines: Iterable[ParsedLine], errors: LineErrors) -> Iterator[Record]:
        """Predict the lines of one file, which a task may group into examples."""

    @abstractmethod
    def predict_records(self, records: list[Record], errors: LineErrors) -> list[Record]:
        """One prediction per record, independent of the other records."""

    @abstractmethod
    def count_input_rows(self, prediction: Record) -> int:
        """The number of mentions or relation rows that `prediction` covers."""

    @abstractmethod
    def _make_result(self, prediction: Record) -> Result: ...


class RecordPredictor(Predictor[Result]):
    """For tasks that predict each line independently of the others."""

    records_per_chunk: int

    def predict_lines(self, lines: Iterable[ParsedLine], errors: LineErrors) -> Iterator[Record]:
        for chunk in chunked(lines, self.records_per_chunk):
            yield from self._predict_chunk(chunk, errors)

    def predict_records(self, records: list[Record], errors: LineErrors) -> list[Record]:
        return list(self.predict_lines(enumerate(records, 1), errors))

    @abstractmethod
    def _predict_chunk(self, lines: list[ParsedLine], errors: LineErrors) -> list[Record]: ...


def make_error_record(line_number: int, error: MalformedRecordError, errors: LineErrors) -> Record:
    errors.append((line_number, error))
    return {"line": line_number, "error": str(error)}
