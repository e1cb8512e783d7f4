"""The parser of NER corpora, which reads the formats of typing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import msgspec
import numpy as np

from relabel_plugin.corpus.arrays import select_disjoint
from relabel_plugin.corpus.mention_parser import MentionParser
from relabel_plugin.corpus.mentions import MentionCorpusBuilder
from relabel_plugin.corpus.parser import NewLabels, RecordEdits
from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats import mention_records
from relabel_plugin.formats.mention_records import OUTSIDE, MentionFields
from relabel_plugin.formats.registry import NER_FORMATS
from relabel_plugin.io.records import Record, validate_record
from relabel_plugin.tasks.ner.corpus import SpanCorpus
from relabel_plugin.text import format_1
from relabel_plugin.text.language import parse_language
from relabel_plugin.text.segmentation import iter_sentences
from relabel_plugin.text.spans import LocatedTokens


class _Annotations(msgspec.Struct):
    mentions: list[Record]
    non_entities: list[Record] = []


def parse_record(record: Record) -> tuple[list[str], list[MentionFields | InvalidExampleError]]:
    """The tokens, and each annotation's result. Of overlapping mentions, the longest is used."""
    mention_count = len(validate_record(record, _Annotations).mentions)
    annotations = mention_records.list_annotations(record)
    tokens, results = mention_records.parse_record(record | {"mentions": annotations})
    valid = {i: (m.start, m.end) for i, m in enumerate(results) if isinstance(m, MentionFields)}
    indices = [index for index in valid if index < mention_count]
    ranges = np.array([valid[index] for index in indices], np.int64).reshape(-1, 2)
    kept = {indices[i] for i in select_disjoint(ranges, np.diff(ranges)[:, 0]).tolist()}
    spans = {valid[index] for index in kept}
    for index, span in valid.items():
        is_rejected = index >= mention_count and span not in spans
        if index not in kept and not is_rejected:
            results[index] = InvalidExampleError("span overlaps another mention", str(list(span)))
        spans.add(span)
    return tokens, results


class SpanCorpusBuilder(MentionCorpusBuilder):
    CORPUS_CLASS = SpanCorpus
    _parse_record = staticmethod(parse_record)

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
            sentence = self.sentences.add_sentence(sentence_tokens)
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
    FORMATS = NER_FORMATS
    COMPLETE_KIND = "mentions"
    BUILDER_CLASS: ClassVar[type[MentionCorpusBuilder]] = SpanCorpusBuilder

    def make_evaluation_parser(self) -> MentionParser:
        return self if format_1.is_enabled() else _EvaluationParser(**vars(self))

    def iter_edits(self, new: NewLabels, records: Iterable[Record], normalize: bool) -> RecordEdits:
        """A span that the record lacks gets an edit only if it is decided, or becomes a mention."""
        corpus = new.corpus
        order = np.argsort(corpus.sentence_indices, kind="stable")
        bounds = corpus.sentence_indices[order].searchsorted(range(len(corpus.sentences.offsets)))
        for line, record in enumerate(records):
            indices = order[bounds[line] : bounds[line + 1]].tolist()
            spans = list(map(tuple, corpus.spans[indices].tolist()))
            results = enumerate(parse_record(record)[1])
            given = {(m.start, m.end): i for i, m in results if isinstance(m, MentionFields)}
            has_tokens = record.get("tokens") is not None
            offsets = spans if has_tokens else corpus.sentences.get_text(line, spans)[1]
            entity_indices, edits = _select_entities(new, indices), {}
            for index, span, record_span in zip(indices, spans, offsets, strict=True):
                is_entity = index in entity_indices
                if is_entity or span in given or index in new.decided_indices:
                    edit = new.make_edit(index, mention_index=given.get(span), span=record_span)
                    if not is_entity:
                        is_removed = OUTSIDE not in corpus.get_candidates(index)
                        label = OUTSIDE if is_removed else None
                        edit = edit._replace(label=label, is_change=is_removed, is_entity=False)
                    edits[index] = edit
            yield record, edits


@dataclass(frozen=True)
class _EvaluationParser(NerParser):
    BUILDER_CLASS = EvaluationCorpusBuilder


def _select_entities(new: NewLabels, indices: list[int]) -> set[int]:
    """Of overlapping entities a decided one is kept, else a verified, inferred or given one."""
    corpus = new.corpus
    indices = [i for i in indices if (new.labels.get(i) or corpus.get_candidates(i)[0]) != OUTSIDE]
    priorities = [
        8 * (i in new.decided_indices)
        + 4 * corpus.verified[i]
        + 2 * (i in new.inferred_indices)
        + (OUTSIDE not in corpus.get_candidates(i))
        for i in indices
    ]
    positions = select_disjoint(corpus.spans[indices], np.array(priorities))
    return {indices[position] for position in positions.tolist()}
