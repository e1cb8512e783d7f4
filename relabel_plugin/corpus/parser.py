"""The base class that reads a task's files into a corpus, and maps new labels back to them."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from relabel_plugin.corpus.anchors import get_origin
from relabel_plugin.corpus.arrays import SentencesBuilder
from relabel_plugin.corpus.base import MAX_LABEL_COUNT, Corpus
from relabel_plugin.errors import InputError, MalformedRecordError, check_choice
from relabel_plugin.formats.base import CorpusFormats
from relabel_plugin.formats.class_labels import read_tag_names
from relabel_plugin.formats.edits import Edit
from relabel_plugin.formats.source import Source
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Parsed, Record, iter_valid_records, parse_items
from relabel_plugin.text.language import (
    DEFAULT_LANGUAGE,
    check_language,
    infer_language,
    infer_text_language,
    parse_language,
)
from relabel_plugin.text.spans import SPAN_CONVENTIONS

logger = logging.getLogger(__name__)


class CorpusBuilder(Protocol):
    labels: set[str]
    sentences: SentencesBuilder

    def add_record(self, line_number: int, record: Record) -> None:
        """Store or skip the record's examples. May raise `MalformedRecordError`."""

    def build(self) -> Corpus: ...


class NewLabels(NamedTuple):
    corpus: Any  # of the parser's task
    labels: Mapping[int, str] = {}  # by example index; any other example keeps its given labels
    decided_indices: Container[int] = ()
    inferred_indices: Container[int] = ()

    def make_edit(self, index: int, **location: Any) -> Edit:
        label = self.labels.get(index)
        mark = "inferred" if index in self.inferred_indices else None
        is_change = label is not None and self.corpus.get_candidates(index) != (label,)
        return Edit(
            label, "verified" if index in self.decided_indices else mark, is_change, **location
        )


RecordEdits = Iterator[tuple[Record, dict[int, Edit]]]  # each record, with edits by example index


@dataclass(frozen=True)
class CorpusParser(ABC):
    """The fields are the options of the task's `dataset_reader`.

    layout: the file format; detected from the file by default.
    spans: the convention by which the file counts spans.
    language: the language of the records that have no `language` key.
    tag_names: the names of integer tags: a list, a string with commas between them, or a file.
    tag_column: the column of the tags, by name or by number from 1; detected by default.
    """

    FORMATS: ClassVar[CorpusFormats]
    RECORDS: ClassVar[Any]  # `mention_records` or `relation_records`
    COMPLETE_KIND: ClassVar[str | None] = None  # see `Source`

    layout: str | None = None
    spans: str = "standard"
    language: str | None = None
    tag_names: list[str] | str | None = None
    tag_column: str | int | None = None

    def __post_init__(self) -> None:
        check_choice("spans", self.spans, SPAN_CONVENTIONS)
        if self.language is not None:
            check_language(self.language)

    @abstractmethod
    def make_builder(self) -> CorpusBuilder: ...

    @abstractmethod
    def iter_edits(self, new: NewLabels, records: Iterable[Record], normalize: bool) -> RecordEdits:
        """`records` are those of `new.corpus`. Every example in them gets an edit.

        normalize: whether to add omitted ids and spans to the records.
        """

    def make_evaluation_parser(self) -> "CorpusParser":
        """The parser of dev and test files."""
        return self

    def open_source(self, path: PathLike, is_unlabeled: bool = False) -> Source:
        column = None if self.tag_column is None else str(self.tag_column)
        names = self.tag_names
        names = read_tag_names(names, column) if isinstance(names, str) else names
        complete_kind = None if is_unlabeled else self.COMPLETE_KIND
        return Source(path, names, column, is_unlabeled, complete_kind)

    def select_format_name(self, source: Source) -> str:
        return self.FORMATS.select_name(source, self.layout)

    def parse_lines(self, path: PathLike) -> Parsed[Record]:
        return self.parse_source(self.open_source(path), log_omissions=False)

    def parse_source(self, source: Source, log_omissions: bool = True) -> Parsed[Record]:
        """Each record of the file in the `records` format, or the error of its line."""
        name = self.select_format_name(source)
        lines = self.FORMATS.formats[name].read(source)
        if self.spans != "standard" or self.language is not None:
            lines = parse_items(lines, self._standardize_record)
        lines = lines if name == "records" else parse_items(lines, _declare_language)
        return _log_omissions(source, lines) if log_omissions else lines

    def read_records(self, path: PathLike) -> Iterator[Record]:
        return (record for _, record in iter_valid_records(path, self.parse_lines(path)))

    def read_corpus(self, path: PathLike) -> Corpus:
        """The file's labelled examples. Invalid ones are listed in `Corpus.skipped_rows`."""
        builder, origins = self.make_builder(), {}
        languages: Counter[str] = Counter()
        source = self.open_source(path)
        for line_number, record in iter_valid_records(path, self.parse_source(source)):
            if "language" in record and (language := parse_language(record["language"], "")):
                languages[language] += 1
            origin = get_origin(record) if "id" in record or "document" in record else None
            index = len(builder.sentences) if origin else 0
            try:
                builder.add_record(line_number, record)
                if len(builder.labels) > MAX_LABEL_COUNT:
                    raise MalformedRecordError(
                        f"the file has more than {MAX_LABEL_COUNT:,} different labels"
                    )
            except MalformedRecordError as error:
                raise InputError(f"{path}:{line_number}: {error}") from None
            if origin and len(builder.sentences) > index:  # a skipped record has no sentence
                origins[index] = origin
        corpus = builder.build()
        corpus.sentences.origins = origins
        declared = max(languages, key=languages.__getitem__, default=None)
        corpus.sentences.language = declared or infer_language(corpus.sentences.words)
        return corpus

    def check_labels(self, path: PathLike, corpus: Corpus, na_label: str | None) -> None:
        """Raise `InputError` if the labels of the training file `path` are ambiguous."""
        return

    def correct_records(self, new: NewLabels, records: Iterable[Record]) -> Iterator[Record]:
        """Every example gets the same keys, whether or not its label changes."""
        for record, edits in self.iter_edits(new, records, normalize=True):
            self.RECORDS.edit_record(record, edits.values())
            yield record

    def read_original_labels(self, corpus: Corpus, path: PathLike) -> dict[int, tuple[str, ...]]:
        """For the verified examples of the file, the labels that a correction replaced."""
        indices = corpus.get_verified_labels()
        records = self.read_records(path) if indices else ()
        return {
            index: labels
            for record, edits in self.iter_edits(NewLabels(corpus), records, normalize=False)
            for index, edit in edits.items()
            if index in indices and (labels := self.RECORDS.get_original_labels(record, edit))
        }

    def _standardize_record(self, record: Record) -> list[Record]:
        if self.language is not None:
            record.setdefault("language", self.language)
        if self.spans != "standard":
            self.RECORDS.standardize_spans(record, self.spans)
        return [record]


def _log_omissions(source: Source, lines: Parsed[Record]) -> Parsed[Record]:
    yield from lines
    if description := source.describe_omissions():
        logger.warning(f"{source.path}: {description}")


def _declare_language(record: Record) -> list[Record]:
    """Other formats have no field for the language, and English rules do not split Chinese."""
    text = record.get("text")
    if isinstance(text, str) and (language := infer_text_language(text)) != DEFAULT_LANGUAGE:
        record.setdefault("language", language)
    return [record]
