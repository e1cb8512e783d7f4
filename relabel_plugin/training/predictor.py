"""The AllenNLP predictor of every task."""

import logging
from typing import Any

from allennlp.data import DatasetReader, Instance
from allennlp.predictors import Predictor

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.io.files import encode_json_line
from relabel_plugin.io.records import Record, parse_json
from relabel_plugin.tasks.predictor import LineErrors
from relabel_plugin.tasks.task import TASKS

logger = logging.getLogger(__name__)


class _ErrorRecord(dict[str, Any]):
    """Replaces a line that is not JSON."""


class AllenNlpPredictor(Predictor):
    """Returns for every input either a prediction or a record with an `error`."""

    def __init__(self, model: Any, dataset_reader: DatasetReader, frozen: bool = True) -> None:
        super().__init__(model, dataset_reader, frozen)
        task = TASKS[model.TASK_NAME]
        self._task_predictor = task.load_predictor_class()(task, model)

    def load_line(self, line: str) -> Record:
        try:
            return parse_json(line.removeprefix("\ufeff"))
        except MalformedRecordError as error:
            logger.warning(f"{error}: {line[:80]!r}")
            return _ErrorRecord(error=str(error))

    def dump_line(self, outputs: Record) -> str:
        return encode_json_line(outputs).decode()

    def predict_json(self, inputs: Record) -> Record:
        return self.predict_batch_json([inputs])[0]

    def predict_batch_json(self, inputs: list[Record]) -> list[Record]:
        errors: LineErrors = []
        records = [record for record in inputs if not isinstance(record, _ErrorRecord)]
        predictions = iter(self._task_predictor.predict_records(records, errors))
        for _, error in errors:
            logger.warning(str(error))
        return [r if isinstance(r, _ErrorRecord) else next(predictions) for r in inputs]

    def predict_instance(self, instance: Instance) -> Record:
        return self.predict_batch_instance([instance])[0]

    def predict_batch_instance(self, instances: list[Instance]) -> list[Record]:
        return self.predict_batch_json([instance["record"].metadata for instance in instances])
