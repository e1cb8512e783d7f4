"""The AllenNLP dataset reader of every task."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from allennlp.common import Params
from allennlp.data import DatasetReader, Instance
from allennlp.data.fields import MetadataField

from relabel_plugin.corpus.base import Corpus, Split
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record, iter_valid_records
from relabel_plugin.io.skipped_rows import MAX_SKIPPED_FRACTION
from relabel_plugin.tasks.task import Task
from relabel_plugin.text.language import DEFAULT_LANGUAGE
from relabel_plugin.training.console import exit_on_input_error

logger = logging.getLogger(__name__)


class CorpusReader(DatasetReader):
    """Reads flat arrays for `BatchLoader`, or instances for a predictor.

    `plugin.py` registers a subclass for each task, under the name of the task's package.

    max_set_aside: the fraction of unusable rows above which a file is rejected.
    parser_options: the fields of the task's `CorpusParser`.
    """

    task: ClassVar[Task]

    def __init__(self, max_set_aside: float = MAX_SKIPPED_FRACTION, **parser_options: Any) -> None:
        super().__init__()
        self.parser = self.task.make_parser(parser_options)
        self._max_skipped_fraction = max_set_aside

    @classmethod
    def from_params(cls, params: Params, **_: Any) -> "CorpusReader":
        max_set_aside = params.pop_float("max_set_aside", MAX_SKIPPED_FRACTION)
        return cls(max_set_aside, **params.as_dict(quiet=True))

    def read_corpus(
        self, path: PathLike, language: str = DEFAULT_LANGUAGE, is_evaluation: bool = False
    ) -> Corpus:
        """language: that of the records which declare none, unless the parser has one."""
        is_default = self.parser.language or language == DEFAULT_LANGUAGE
        parser = self.parser if is_default else replace(self.parser, language=language)
        corpus = (parser.make_evaluation_parser() if is_evaluation else parser).read_corpus(path)
        corpus.skipped_rows.check_fraction(path, self._max_skipped_fraction)
        logger.info(f"{path}: {len(corpus):,} {corpus.EXAMPLE_NAME}")
        for cause, count in corpus.skipped_rows.count_by_cause().items():
            logger.warning(f"{path}: {count:,} rows skipped: {cause}")
        return corpus

    def read_evaluation_split(self, path: str, language: str = DEFAULT_LANGUAGE) -> Split:
        corpus = self.read_corpus(path, language, is_evaluation=True)
        return corpus.make_evaluation_split(np.arange(len(corpus)))

    def text_to_instance(self, record: Record) -> Instance:
        return Instance({"record": MetadataField(record)})

    def _read(self, file_path: Any) -> Iterator[Instance]:
        with exit_on_input_error():
            lines = iter_valid_records(file_path, self.parser.parse_lines(file_path))
            records = self.task.load_predictor_class().group_records(lines)
            yield from map(self.text_to_instance, records)
