"""The parser of NER corpora, which reads the formats of typing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from relabel_plugin.corpus.mention_parser import MentionParser
from relabel_plugin.corpus.mentions import MentionCorpusBuilder
from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats.mention_formats import SENTENCE_FORMATS
from relabel_plugin.formats.mention_records import Mention
from relabel_plugin.io.records import Record
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.tasks.ner.corpus import SpanCorpus
from relabel_plugin.tasks.ner.records import parse_record
from relabel_plugin.text import format_1
from relabel_plugin.text.language import parse_language
from relabel_plugin.text.segmentation import iter_sentences
from relabel_plugin.text.spans import LocatedTokens


class SpanCorpusBuilder(MentionCorpusBuilder):
    CORPUS_CLASS = SpanCorpus

    def _parse_record(
        self, record: Record
    ) -> tuple[list[str], list[Mention | InvalidExampleError]]:
        tokens, mentions = parse_record(record)
        return tokens, [mention for _, mention in mentions]

    def _normalize_labels(self, raw_labels: tuple[str, ...]) -> tuple[str, ...]:
        return raw_labels if raw_labels == (OUTSIDE,) else super()._normalize_labels(raw_labels)


class EvaluationCorpusBuilder(SpanCorpusBuilder):
    """Splits a `text` as prediction does, so that its mentions do not influence the tokens."""

    def __init__(self, type_mapping: Mapping[str, str] | None = None) -> None:
        super().__init__(type_mapping)
        self._unaligned_set_ids: list[int] = []

    def add_record(self, line_number: int, record: Record) -> None:
        if record.get("tokens") is not None:
            super().add_record(line_number, record)
            return
        tokens, mentions = self._parse_record(record)
        assert isinstance(tokens, LocatedTokens)
        starts, ends = {}, {}  # by character offset: the sentence and the token index
        language = parse_language(record.get("language"))
        for sentence_tokens, offsets in iter_sentences(record["text"], language):
            sentence = self._sentences.add_sentence(sentence_tokens)
            for index, (start, end) in enumerate(offsets):
                starts[start], ends[end] = (sentence, index), (sentence, index + 1)
        for mention in mentions:
            try:
                if isinstance(mention, InvalidExampleError):
                    raise mention
                set_id = self._get_set_id(mention.labels)
            except InvalidExampleError as error:
                self._skipped_rows.add_row(line_number, error)
                continue
            first = starts.get(tokens.offsets[mention.start][0])
            last = ends.get(tokens.offsets[mention.end - 1][1])
            if first and last and first[0] == last[0]:
                mention.start, mention.end = first[1], last[1]
                self._add_mention(first[0], mention, set_id)
            else:
                self._skipped_rows.retained_count += 1
                self._unaligned_set_ids += [set_id] * (
                    set_id != self._label_set_ids.get((OUTSIDE,))
                )

    def build(self) -> SpanCorpus:
        corpus = super().build()
        assert isinstance(corpus, SpanCorpus)
        return replace(corpus, unaligned_set_ids=self._unaligned_set_ids)


@dataclass(frozen=True)
class NerParser(MentionParser):
    FORMATS = SENTENCE_FORMATS
    COMPLETE_KIND = "mentions"
    BUILDER_CLASS: ClassVar[type[MentionCorpusBuilder]] = SpanCorpusBuilder

    def make_evaluation_parser(self) -> MentionParser:
        return self if format_1.is_enabled() else _EvaluationParser(**vars(self))


@dataclass(frozen=True)
class _EvaluationParser(NerParser):
    BUILDER_CLASS = EvaluationCorpusBuilder
