"""A corpus of spans: the file's mentions, and other spans that may be entities."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from relabel_plugin.corpus.anchors import (
    ExampleReference,
    OccurrenceIndex,
    make_anchor,
    matches_text,
    remove_whitespace,
    select_occurrences,
)
from relabel_plugin.corpus.arrays import (
    IntArray,
    concatenate_ranges,
    group_indices,
    select_disjoint,
)
from relabel_plugin.corpus.base import Split, Statistic
from relabel_plugin.corpus.mentions import MentionCorpus
from relabel_plugin.formats.mention_records import Mention
from relabel_plugin.io.records import Record
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.tasks.ner import ranges as span_ranges
from relabel_plugin.tasks.ner.records import NON_ENTITIES_KEY, parse_record

_EXAMPLE_ID = re.compile(r"(\d{1,18}):(\d{1,6})-(\d{1,6})")


@dataclass(eq=False)
class SpanCorpus(MentionCorpus):
    """One example per span, and one sentence per record. An unmarked span has the label O."""

    CHANGE_TYPES = ("none", "added", "removed", "retyped", "narrowed")
    OUTSIDE_LABEL = OUTSIDE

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
        sentence_indices = span_ranges.find_sentence_indices(self.sentences, ranges[:, 0])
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
            lines = np.unique(self.sentence_indices[example_indices])
            token_indices = concatenate_ranges(sentences.offsets[lines], sentences.lengths[lines])
        tokens = corpus.select_examples(sources)
        values = {f.name: getattr(tokens, f.name) for f in fields(self)}
        return Split(TokenCorpus(**values), token_indices)

    def classify_change(self, candidates: tuple[str, ...], label: str, na_label: str | None) -> str:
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

    def iter_label_holders(
        self, records: Iterable[Record], normalize: bool = False
    ) -> Iterator[tuple[Record, list[tuple[int, Record]]]]:
        """A span that the record lacks gets a new holder, which is not part of the record."""
        order = np.argsort(self.sentence_indices, kind="stable")
        bounds = np.searchsorted(
            self.sentence_indices[order], np.arange(len(self.sentences.offsets))
        )
        for line, record in enumerate(records):
            indices = order[bounds[line] : bounds[line + 1]].tolist()
            spans = [(start, end) for start, end in self.spans[indices].tolist()]
            _, mentions = parse_record(record)
            holders = {(m.start, m.end): holder for holder, m in mentions if isinstance(m, Mention)}
            offsets = (
                spans
                if record.get("tokens") is not None
                else self.sentences.get_text(line, spans)[1]
            )
            yield (
                record,
                [
                    (index, holders.get(span) or {"start": start, "end": end, "labels": [OUTSIDE]})
                    for index, span, (start, end) in zip(indices, spans, offsets, strict=True)
                ],
            )

    def apply_labels(
        self,
        records: Iterable[Record],
        labels: Sequence[str | None],
        decided_indices: Container[int],
        inferred_indices: Container[int],
        normalize: bool = True,
    ) -> Iterator[Record]:
        """Mentions are added and removed. Removed and rejected spans go to `non_entities`."""
        for record, holders in self.iter_label_holders(records):
            entity_indices = self._select_entities(
                [index for index, _ in holders], labels, decided_indices, inferred_indices
            )
            given = {
                id(holder)
                for key in ("mentions", NON_ENTITIES_KEY)
                for holder in record.get(key, ())
            }
            targets: dict[str, list[Record]] = {"mentions": [], NON_ENTITIES_KEY: []}
            for index, holder in holders:
                is_entity, is_decided = index in entity_indices, index in decided_indices
                if is_entity or is_decided or id(holder) in given:
                    is_removed = not is_entity and OUTSIDE not in self.get_candidates(index)
                    label = OUTSIDE if is_removed else labels[index] if is_entity else None
                    self._update_holder(
                        holder, label, is_decided, index in inferred_indices, normalize
                    )
                    targets["mentions" if is_entity else NON_ENTITIES_KEY].append(holder)
            moved = {id(holder) for _, holder in holders}
            for key, new_holders in targets.items():
                old_holders, new_ids = record.get(key, []), set(map(id, new_holders))
                kept = [h for h in old_holders if id(h) in new_ids or id(h) not in moved]
                if added := [h for h in new_holders if all(h is not old for old in old_holders)]:
                    kept = sorted(kept + added, key=lambda holder: int(holder["start"]))
                if kept or key in record:
                    record[key] = kept
            yield record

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

    def _select_entities(
        self,
        indices: list[int],
        labels: Sequence[str | None],
        decided_indices: Container[int],
        inferred_indices: Container[int],
    ) -> set[int]:
        """Of overlapping entities a decided one is kept, else a verified, inferred or given one."""
        indices = [i for i in indices if (labels[i] or self.get_candidates(i)[0]) != OUTSIDE]
        priorities = [
            8 * (i in decided_indices)
            + 4 * self.verified[i]
            + 2 * (i in inferred_indices)
            + (OUTSIDE not in self.get_candidates(i))
            for i in indices
        ]
        positions = select_disjoint(self.spans[indices], np.array(priorities))
        return {indices[position] for position in positions.tolist()}

    def _index_spans(self, lines: set[int]) -> dict[tuple[int, int, int], int]:
        indices = np.flatnonzero(np.isin(self.sentence_indices, list(lines)))
        rows = np.column_stack([self.sentence_indices[indices], self.spans[indices]]).tolist()
        return dict(zip(map(tuple, rows), indices.tolist(), strict=True))

    def _locate_occurrence(self, index: int) -> tuple[int, int]:
        return self._occurrences.locate(self.sentence_indices[index])

    @cached_property
    def _occurrences(self) -> OccurrenceIndex:
        return OccurrenceIndex(self.sentences.canonical_sentence_ids)

    def _locate_references(
        self, references: Sequence[ExampleReference]
    ) -> list[list[tuple[int, int, int]]]:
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
