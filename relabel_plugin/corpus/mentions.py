"""A corpus of mentions."""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from relabel_plugin.corpus.anchors import (
    ExampleReference,
    OccurrenceIndex,
    locate_in_documents,
    matches_text,
    remove_whitespace,
    select_occurrences,
)
from relabel_plugin.corpus.arrays import IntArray, SentencesBuilder, group_indices, make_id_map
from relabel_plugin.corpus.base import Corpus, Statistic, count_duplicate_rows
from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats.hierarchy import add_ancestors, select_terminal_labels
from relabel_plugin.formats.mention_records import MentionFields, parse_record
from relabel_plugin.io.records import Record
from relabel_plugin.io.skipped_rows import SkippedRows

_ALIGNED_ID = re.compile(r"(.*:)?\d+-\d+-\d+")  # the file, line, sentence and mention


@dataclass(eq=False)
class MentionCorpus(Corpus):
    """One example per mention. Its candidates are its terminal types."""

    EXAMPLE_NAME = "mentions"
    SPAN_NAMES = ("mention",)
    # Section 3.3 of Zhang et al.
    CHANGE_TYPES: ClassVar[tuple[str, ...]] = (
        "none",
        "multi_to_one_in",
        "multi_to_one_out",
        "one_to_one_out",
    )

    sentence_indices: IntArray  # (mentions,)
    spans: IntArray  # (mentions, 2)
    ids: list[str | int | None]

    def get_name_ids(self) -> IntArray:
        return self._name_ids

    def get_link_ids(self) -> IntArray:
        """Mentions with the same name and the same candidates share a link."""
        keys = self._name_ids * len(self.label_sets) + self.candidate_set_ids
        return np.unique(keys, return_inverse=True)[1]

    def get_fold_group_ids(self) -> IntArray:
        """A name whose given labels vary was labelled per mention, so each of those is a group."""
        link_ids, name_ids = self.get_link_ids(), self._name_ids
        first_indices = np.unique(link_ids[~self.verified], return_index=True)[1]
        link_counts = np.bincount(name_ids[~self.verified][first_indices], minlength=len(self))
        keys = np.where(link_counts[name_ids] > 1, len(self) + np.arange(len(self)), link_ids)
        return np.unique(keys, return_inverse=True)[1]

    def get_passage_sentence_indices(self) -> IntArray:
        return self.sentence_indices

    @cached_property
    def _name_ids(self) -> IntArray:
        word_ids, id_map = self.sentences.word_ids, make_id_map()
        starts, ends = (self.sentences.offsets[self.sentence_indices] + self.spans.T).tolist()
        names = (word_ids[start:end].tobytes() for start, end in zip(starts, ends, strict=True))
        return np.fromiter(map(id_map.__getitem__, names), np.int64)

    def classify_change(
        self, candidates: tuple[str, ...], label: str, negative_label: str | None
    ) -> str:
        if len(candidates) == 1:
            return "none" if label in candidates else "one_to_one_out"
        return "multi_to_one_in" if label in candidates else "multi_to_one_out"

    def get_example_id(self, index: int) -> str | int | None:
        return index if self.ids[index] is None else self.ids[index]

    def serialize_sentences(self, index: int) -> list[Record]:
        text, spans = self._get_text(index)
        return [{"text": text, "spans": spans}]

    def is_positional_id(self, example_id: Any) -> bool:
        is_index = isinstance(example_id, int) and self.ids[0] is None
        return is_index or _ALIGNED_ID.fullmatch(str(example_id)) is not None

    def find_examples(self, references: Sequence[ExampleReference]) -> list[list[int]]:
        locations = locate_in_documents(self.sentences, references)
        columns = (self.sentence_indices, *self.spans.T) if any(locations) else ()
        rows = zip(*(column.tolist() for column in columns), strict=True)
        by_location = group_indices(rows, chain(*locations))
        anchored = [[index for key in own for index in by_location[key]] for own in locations]
        if all(len(indices) == 1 for indices in anchored):
            return anchored
        pairs = zip(anchored, self._find_by_id(references), strict=True)
        return [indices if len(indices) == 1 else matches for indices, matches in pairs]

    def _find_by_id(self, references: Sequence[ExampleReference]) -> list[list[int]]:
        """By id and text or, once a text is found under another id, by text and span only."""
        example_ids = map(str, map(self.get_example_id, range(len(self))))
        by_id = group_indices(example_ids, {str(reference.id) for reference in references})
        groups = {key: self._group_by_text(indices) for key, indices in by_id.items()}
        matches = [
            by_id[str(r.id)] if r.text is None else self._match_text(r, groups[str(r.id)])
            for r in references
        ]
        if all(len(indices) == 1 for indices in matches):
            return matches
        by_text = self._group_by_text(range(len(self)))
        occurrences = [self._match_text(r, by_text) if r.spans else [] for r in references]
        has_shifted = any(o and not m for o, m in zip(occurrences, matches, strict=True))
        positions = [tuple(map(int, re.findall(r"\d{1,18}", str(r.id)))) for r in references]
        selected = select_occurrences(references, positions, occurrences)
        return [
            (by_order or match) if has_shifted or (len(match) > 1 and r.occurrence) else match
            for r, by_order, match in zip(references, selected, matches, strict=True)
        ]

    def list_permitted_labels(self) -> set[str]:
        return add_ancestors(super().list_permitted_labels())

    def make_knowledge_base_row(self, index: int, label: str) -> Record | None:
        text, [(start, end)] = self._get_text(index)
        return {"name": " ".join(text[start:end].split()), "type": label}

    def compute_statistics(self) -> Iterator[Statistic]:
        ambiguous_count = int((self.count_candidates() > 1).sum())
        yield Statistic("with several candidates", ambiguous_count, len(self))
        columns = [self.get_split_group_ids(), self.spans, self.candidate_set_ids]
        yield count_duplicate_rows(np.column_stack(columns))
        yield from super().compute_statistics()

    def _get_text(self, index: int) -> tuple[str, list[tuple[int, int]]]:
        sentence_index, span = int(self.sentence_indices[index]), self.spans[index].tolist()
        return self.sentences.get_text(sentence_index, [span])

    def _group_by_text(self, indices: Iterable[int]) -> dict[str, list[int]]:
        """By the sentence without whitespace."""
        groups: dict[str, list[int]] = {}
        for index in indices:
            tokens = self.sentences.get_source_tokens(self.sentence_indices[index])
            groups.setdefault(remove_whitespace("".join(tokens)), []).append(index)
        return groups

    def _match_text(self, reference: ExampleReference, groups: dict[str, list[int]]) -> list[int]:
        indices = groups.get(remove_whitespace(reference.text or ""), [])
        return [index for index in indices if matches_text(reference, *self._get_text(index))]

    def _locate_occurrence(self, index: int) -> tuple[int, int]:
        return self._occurrences.locate(index)

    @cached_property
    def _occurrences(self) -> OccurrenceIndex:
        starts = self.sentences.offsets[self.get_split_group_ids()] + self.spans[:, 0]
        return OccurrenceIndex((starts << 20) + self.spans[:, 1] - self.spans[:, 0])


class MentionCorpusBuilder:
    """With a `type_mapping`, types are renamed and unlisted ones are dropped."""

    CORPUS_CLASS = MentionCorpus
    _parse_record: Any = staticmethod(parse_record)

    def __init__(self, type_mapping: Mapping[str, str] | None = None) -> None:
        self.labels: set[str] = set()
        self._type_mapping = type_mapping
        self.sentences = SentencesBuilder()
        self._label_set_ids = make_id_map()
        self._set_id_cache: dict[tuple[str, ...], int] = {}  # by the labels as written
        self._columns = array("q")  # sentence index, start, end, label set id, verified
        self._ids: list[str | int | None] = []
        self._skipped_rows = SkippedRows()

    def add_record(self, line_number: int, record: Record) -> None:
        tokens, mentions = self._parse_record(record)
        sentence_index = self.sentences.add_sentence(tokens, record.get("text"))
        for mention in mentions:
            try:
                if isinstance(mention, InvalidExampleError):
                    raise mention
                self._add_mention(sentence_index, mention, self._get_set_id(mention.labels))
            except InvalidExampleError as error:
                self._skipped_rows.add_row(line_number, error)

    def add_unlabeled_mentions(self, tokens: list[str], mentions: Iterable[MentionFields]) -> None:
        sentence_index = self.sentences.add_sentence(tokens)
        for mention in mentions:
            self._add_mention(sentence_index, mention, self._label_set_ids[()])

    def build(self) -> MentionCorpus:
        columns = np.asarray(self._columns).reshape(-1, 5)
        return self.CORPUS_CLASS(
            sentences=self.sentences.build(),
            label_sets=list(self._label_set_ids),
            candidate_set_ids=columns[:, 3],
            known_set_ids=columns[:, 3],  # a mention has one type, so it has no co-labels
            verified=columns[:, 4].astype(bool),
            skipped_rows=self._skipped_rows,
            sentence_indices=columns[:, 0],
            spans=columns[:, 1:3],
            ids=self._ids,
        )

    def _add_mention(self, sentence: int, mention: MentionFields, set_id: int) -> None:
        self._columns.fromlist([sentence, mention.start, mention.end, set_id, mention.verified])
        self._ids.append(mention.id)
        self._skipped_rows.retained_count += 1

    def _get_set_id(self, labels: list[str] | str | None) -> int:
        raw_labels = (labels,) if isinstance(labels, str) else tuple(labels or ())
        if raw_labels not in self._set_id_cache:
            candidates = self._normalize_labels(raw_labels)
            self.labels.update(candidates)
            self._set_id_cache[raw_labels] = self._label_set_ids[candidates]
        return self._set_id_cache[raw_labels]

    def _normalize_labels(self, raw_labels: tuple[str, ...]) -> tuple[str, ...]:
        labels = [label for raw_label in raw_labels if (label := raw_label.strip().rstrip("/"))]
        if not labels:
            raise InvalidExampleError("no label", "the mention has no `labels`")
        if self._type_mapping is not None:
            labels = [self._type_mapping[label] for label in labels if label in self._type_mapping]
            if not labels:
                raise InvalidExampleError("no label in the type mapping", " ".join(raw_labels))
        return select_terminal_labels(labels)
