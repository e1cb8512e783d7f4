"""A corpus of spans: the file's mentions, and other spans that may be entities."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from relabel_plugin.corpus.anchors import (
    ExampleReference,
    OccurrenceIndex,
    locate_in_documents,
    make_anchor,
    matches_text,
    remove_whitespace,
    select_occurrences,
)
from relabel_plugin.corpus.arrays import IntArray, group_indices
from relabel_plugin.corpus.base import Split, Statistic
from relabel_plugin.corpus.mentions import MentionCorpus
from relabel_plugin.io.records import Record
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.tasks.ner import ranges as span_ranges

_EXAMPLE_ID = re.compile(r"(\d{1,18}):(\d{1,6})-(\d{1,6})")


@dataclass(eq=False)
class SpanCorpus(MentionCorpus):
    """One example per span, and one sentence per record. An unmarked span has the label O."""

    CHANGE_TYPES = ("none", "added", "removed", "retyped", "narrowed")
    NEGATIVE_LABELS = (OUTSIDE,)
    OMITS_NEGATIVES = True

    # In dev and test data: the label set of each mention that no span of tokens covers exactly.
    unaligned_set_ids: list[int] = field(default_factory=list)

    @cached_property
    def ranges(self) -> IntArray:
        """(examples, 2): token indices into the whole corpus."""
        return self.sentences.offsets[self.sentence_indices, None] + self.spans

    @cached_property
    def sorted_range_keys(self) -> IntArray:
        return np.sort(span_ranges.encode_ranges(self.ranges))

    def get_exclusive_ranges(self) -> IntArray:
        return self.ranges

    def find_mentions(self) -> IntArray:
        """The indices of the examples whose given label is not O."""
        is_entity = np.array([labels != (OUTSIDE,) for labels in self.label_sets], bool)
        return np.flatnonzero(is_entity[self.candidate_set_ids])

    def add_ranges(self, ranges: IntArray) -> Self:
        """A copy with each of these spans that it lacks appended, with the label O."""
        ranges = np.unique(
            ranges[~span_ranges.match_ranges(ranges, self.sorted_range_keys)], axis=0
        )
        if not len(ranges):
            return self
        corpus = replace(self, label_sets=list(self.label_sets))
        set_ids = np.append(
            self.candidate_set_ids, corpus._add_label_sets([(OUTSIDE,)]) * len(ranges)
        )
        sentence_indices = self.sentences.find_sentence_indices(ranges[:, 0])
        spans = ranges - self.sentences.offsets[sentence_indices, None]
        return replace(
            corpus,
            candidate_set_ids=set_ids,
            known_set_ids=set_ids,
            verified=np.pad(self.verified, (0, len(ranges))),
            sentence_indices=np.append(self.sentence_indices, sentence_indices),
            spans=np.vstack([self.spans, spans]),
        )

    def select_examples(self, indices: IntArray) -> Self:
        return replace(
            self,
            candidate_set_ids=self.candidate_set_ids[indices],
            known_set_ids=self.known_set_ids[indices],
            verified=self.verified[indices],
            sentence_indices=self.sentence_indices[indices],
            spans=self.spans[indices],
        )

    def sort_examples(self) -> Self:
        return self.select_examples(np.argsort(span_ranges.encode_ranges(self.ranges)))

    def add_referenced_examples(self, references: Sequence[ExampleReference]) -> Self:
        spans = [span for spans in self._locate_references(references) for span in spans]
        rows = np.array(spans, np.int64).reshape(-1, 3)
        return self.add_ranges(self.sentences.offsets[rows[:, :1]] + rows[:, 1:])

    def find_examples(self, references: Sequence[ExampleReference]) -> list[list[int]]:
        located = self._locate_references(references)
        indices = self._index_spans({line for spans in located for line, *_ in spans})
        return [[indices[span] for span in spans if span in indices] for spans in located]

    def make_evaluation_split(self, example_indices: IntArray) -> Split:
        """One example per token, which has the span and the labels of its mention, if any.

        All examples stand for all sentences, including those without a mention.
        """
        sentences, token_indices = self.sentences, np.arange(len(self.sentences.word_ids))
        mentions = self.select_examples(self.find_mentions())
        corpus = mentions.add_ranges(np.column_stack([token_indices, token_indices + 1]))
        is_single = np.arange(len(corpus)) >= len(mentions)
        sources = np.empty_like(token_indices)
        sources[corpus.ranges[is_single, 0]] = np.flatnonzero(is_single)
        lengths = np.diff(mentions.ranges)[:, 0]
        sources[span_ranges.list_range_tokens(mentions.ranges)] = np.arange(len(mentions)).repeat(
            lengths
        )
        if len(example_indices) < len(self):
            token_indices = sentences.list_token_indices(
                np.unique(self.sentence_indices[example_indices])
            )
        tokens = corpus.select_examples(sources)
        values = {f.name: getattr(tokens, f.name) for f in fields(self)}
        return Split(TokenCorpus(**values), token_indices)

    def classify_change(
        self, candidates: tuple[str, ...], label: str, negative_label: str | None
    ) -> str:
        if label in candidates:
            return "none" if len(candidates) == 1 else "narrowed"
        return "removed" if label == OUTSIDE else "added" if OUTSIDE in candidates else "retyped"

    def get_example_id(self, index: int) -> str:
        return "{}:{}-{}".format(self.sentence_indices[index], *self.spans[index])

    def is_positional_id(self, example_id: Any) -> bool:
        return _EXAMPLE_ID.fullmatch(str(example_id)) is not None

    def serialize_example(self, index: int) -> Record:
        start, end = self.spans[index].tolist()
        location = {"line": int(self.sentence_indices[index]), "start": start, "end": end}
        return super().serialize_example(index) | location

    def list_permitted_labels(self) -> set[str]:
        return super().list_permitted_labels() | {OUTSIDE}

    def make_knowledge_base_row(self, index: int, label: str) -> Record | None:
        return None if label == OUTSIDE else super().make_knowledge_base_row(index, label)

    def compute_statistics(self) -> Iterator[Statistic]:
        mention_indices = self.find_mentions()
        ranges, line_count = self.ranges[mention_indices], len(self.sentences.lengths)
        labelled_count = len(np.unique(self.sentence_indices[mention_indices]))
        yield Statistic("sentences without a mention", line_count - labelled_count, line_count)
        yield Statistic(
            "tokens in mentions", int(np.diff(ranges).sum()), len(self.sentences.word_ids)
        )
        yield Statistic("distinct names", len(np.unique(self.get_name_ids())))
        yield from super().compute_statistics()

    def _index_spans(self, lines: set[int]) -> dict[tuple[int, int, int], int]:
        indices = np.flatnonzero(np.isin(self.sentence_indices, list(lines)))
        rows = np.column_stack([self.sentence_indices[indices], self.spans[indices]]).tolist()
        return dict(zip(map(tuple, rows), indices.tolist(), strict=True))

    def _locate_occurrence(self, index: int) -> tuple[int, int]:
        return self._occurrences.locate(self.sentence_indices[index])

    @cached_property
    def _occurrences(self) -> OccurrenceIndex:
        return OccurrenceIndex(self.sentences.canonical_sentence_ids)

    def _locate_references(self, references: Sequence[ExampleReference]) -> list[list[Any]]:
        anchored = locate_in_documents(self.sentences, references)
        if all(len(locations) == 1 for locations in anchored):
            return anchored
        pairs = zip(anchored, self._locate_by_text(references), strict=True)
        return [locations if len(locations) == 1 else others for locations, others in pairs]

    def _locate_by_text(self, references: Sequence[ExampleReference]) -> list[list[Any]]:
        """The (line, start, end) of each reference's text and span or, failing that, of its id."""
        sentences = self.sentences
        ids = [_parse_example_id(reference.id) for reference in references]
        located = [
            [span] if self._matches_span(reference, *span) else []
            for reference, span in zip(references, ids, strict=True)
        ]
        if all(spans and not r.occurrence for r, spans in zip(references, located, strict=True)):
            return located
        keys = [remove_whitespace(reference.text or "") or None for reference in references]
        token_lists = map(sentences.get_source_tokens, range(len(sentences.lengths)))
        lines = group_indices((remove_whitespace("".join(t)) for t in token_lists), keys)
        occurrences = [lines[key] for key in keys]
        selected = select_occurrences(references, [line for line, *_ in ids], occurrences)
        for position, (reference, found) in enumerate(zip(references, selected, strict=True)):
            for line in found:
                span = self._find_span(reference, line) or ids[position][1:]
                if self._matches_span(reference, line, *span):
                    located[position] = [(line, *span)]
        return located

    def _find_span(self, reference: ExampleReference, line: int) -> tuple[int, int] | None:
        """The tokens of `line` that the reference's character span covers."""
        if not (offsets := make_anchor(reference.text or "", reference.spans)[1]):
            return None
        ends = np.cumsum(
            [len(remove_whitespace(t)) for t in self.sentences.get_source_tokens(line)]
        )
        return int(np.searchsorted(ends, offsets[0], "right")), int(
            ends.searchsorted(offsets[1])
        ) + 1

    def _matches_span(self, reference: ExampleReference, line: int, start: int, end: int) -> bool:
        lengths = self.sentences.lengths
        if not (line < len(lengths) and start < end <= lengths[line]):
            return False
        return reference.text is None or matches_text(
            reference, *self.sentences.get_text(line, [(start, end)])
        )


def _parse_example_id(example_id: Any) -> tuple[int, int, int]:
    """(line, start, end), which is an empty span for an id of another form."""
    match = _EXAMPLE_ID.fullmatch(str(example_id))
    return (int(match[1]), int(match[2]), int(match[3])) if match else (0, 0, 0)


class TokenCorpus(SpanCorpus):
    """The form of dev and test data: example i is token i. See `make_evaluation_split`."""
