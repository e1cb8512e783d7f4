"""A corpus of the ordered pairs of entities in the windows of documents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.anchors import ExampleReference, matches_text
from relabel_plugin.corpus.arrays import (
    IntArray,
    concatenate_ranges,
    group_indices,
    lengths_to_offsets,
    make_id_map,
)
from relabel_plugin.corpus.base import Split, Statistic
from relabel_plugin.corpus.relations import RelationCorpus
from relabel_plugin.formats.fact_records import NA
from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import RelationSchema
from relabel_plugin.tasks.facts.settings import PairSettings


@dataclass(eq=False)
class PairCorpus(RelationCorpus):
    """One example per window, pair and relation or, in an evaluation split, per window and pair.

    `sentences` holds the windows. An entity is listed once for each window that mentions it.
    """

    EXAMPLE_NAME = "pairs"
    NEGATIVE_LABELS = (NA,)
    MIN_ISSUE_SCORE = 0.001

    pairs: IntArray  # (examples, 2): the head and the tail, as indices of entities
    entity_windows: IntArray  # (entities,), ascending; within a window, by first mention
    entity_scores: NDArray[np.float32]
    entity_ids: list[str]  # in its record
    entity_types: list[str | None]
    mention_counts: IntArray  # (entities,)
    mention_tokens: IntArray  # (mentions, 2), in the window; grouped by entity
    mention_characters: IntArray  # (mentions, 4): see `WindowMention`; in the document
    mention_sentences: IntArray  # (mentions,)
    window_documents: IntArray  # (windows,): the index of the record
    window_starts: IntArray  # (windows,), in characters
    window_texts: list[str]
    document_ids: list[str]
    is_training_only: NDArray[np.bool_]  # (documents,)
    schema: dict[str, RelationSchema]
    settings: PairSettings
    unpaired_fact_count: int  # of the file's facts that no example has

    @cached_property
    def mention_offsets(self) -> IntArray:
        return lengths_to_offsets(self.mention_counts)

    def get_sentence_indices(self, example_indices: IntArray) -> IntArray:
        return self.entity_windows[self.pairs[example_indices, 0]]

    def get_passage_sentence_indices(self) -> IntArray:
        return self.get_sentence_indices(np.arange(len(self)))

    def get_document_indices(self) -> IntArray:
        """(examples,), ascending."""
        return self.window_documents[self.get_passage_sentence_indices()]

    def get_split_group_ids(self) -> IntArray:
        documents = self.get_document_indices()
        return np.where(self.is_training_only[documents], -1, documents)

    def get_fold_group_ids(self) -> IntArray:
        return self.get_document_indices()

    def get_name_ids(self) -> IntArray:
        ids, mentions = make_id_map(), self.mention_offsets[:-1]
        entity_ids = [ids[self._get_name(entity, m)] for entity, m in enumerate(mentions.tolist())]
        return np.array(entity_ids, np.int64)[self.pairs[:, 1]]

    def find_occurrences(self, example_indices: IntArray, limit: int) -> tuple[IntArray, IntArray]:
        """The `limit` closest (head, tail) mention indices of each example, and their counts."""
        heads, tails = self.pairs[example_indices].T
        tail_counts = self.mention_counts[tails]
        counts = self.mention_counts[heads] * tail_counts
        ranks = concatenate_ranges(np.zeros_like(counts), counts)
        owners = np.repeat(np.arange(len(counts)), counts)
        rows = np.column_stack(np.divmod(ranks, tail_counts[owners]))
        rows += self.mention_offsets[np.column_stack([heads, tails])][owners]
        distances = np.abs(np.diff(self.mention_tokens[rows, 0]))[:, 0]
        return rows[np.lexsort((distances, owners))[ranks < limit]], np.minimum(counts, limit)

    def make_evaluation_split(self, example_indices: IntArray) -> Split:
        _, distinct = np.unique(self.pairs[example_indices], axis=0, return_index=True)
        indices = example_indices[distinct]
        set_ids = self.known_set_ids[indices]
        corpus = replace(
            self,
            pairs=self.pairs[indices],
            candidate_set_ids=set_ids,
            known_set_ids=set_ids,
            verified=np.zeros(len(indices), bool),
        )
        return Split(corpus, np.arange(len(corpus)))

    def get_pair_ids(self) -> IntArray:
        return self.pairs[:, 0] * len(self.entity_ids) + self.pairs[:, 1]

    def get_fact(self, index: int) -> tuple[str, str, str]:
        """The ids of the head and the tail in their record, with the given label between them."""
        head, tail = self.pairs[index].tolist()
        return self.entity_ids[head], self.get_candidates(index)[0], self.entity_ids[tail]

    def get_example_id(self, index: int) -> tuple[str, str, str]:
        window = self.entity_windows[self.pairs[index, 0]]
        document = self.document_ids[self.window_documents[window]]
        head, label, tail = self.get_fact(index)
        return f"{document}/{head}", f"{document}/{tail}", label

    def serialize_example(self, index: int) -> Record:
        [closest] = self._serialize_occurrences(index, 1)
        return {"id": self.get_example_id(index), **closest, "given": self.get_candidates(index)}

    def serialize_sentences(self, index: int) -> list[Record]:
        return self._serialize_occurrences(index, self.settings.max_occurrences)

    def find_examples(self, references: Sequence[ExampleReference]) -> list[list[int]]:
        """By the id. A decision with a `text` applies only if one of the pair's windows has it."""
        keys = [tuple(map(str, r.id)) if isinstance(r.id, tuple) else () for r in references]
        ids = (self.get_example_id(index)[:2] for index in range(len(self)))
        groups, matches = group_indices(ids, (key[:2] for key in keys)), []
        for reference, key in zip(references, keys, strict=True):
            indices = [i for i in groups[key[:2]] if self.get_candidates(i) == key[2:]] or [
                i for i in groups[key[:2]] if self.get_candidates(i) == (reference.label,)
            ]
            texts = (text for index in indices for text in self.serialize_sentences(index))
            has_text = reference.text is None or any(matches_text(reference, **t) for t in texts)
            matches.append(indices if has_text else [])
        return matches

    def make_knowledge_base_row(self, index: int, label: str) -> Record | None:
        if label == NA:
            return None
        head, tail = (self._get_name(e, self.mention_offsets[e]) for e in self.pairs[index])
        return {"head": head, "relation": label, "tail": tail}

    def compute_statistics(self) -> Iterator[Statistic]:
        yield Statistic("documents", len(self.document_ids))
        yield Statistic("windows", len(self.window_texts))
        yield Statistic("facts too far apart, or of other types", self.unpaired_fact_count)

    def get_text(self, window_index: int, start: int, end: int) -> str:
        """`start` and `end` are offsets in the document."""
        base = self.window_starts[window_index]
        return self.window_texts[window_index][max(start - base, 0) : end - base]

    def _get_name(self, entity_index: int, mention_index: int) -> str:
        span = self.mention_characters[mention_index, :2]
        return self.get_text(self.entity_windows[entity_index], *span)

    def _serialize_occurrences(self, index: int, limit: int) -> list[Record]:
        """For each: the `text` from the one mention's sentence to the other's, and both `spans`."""
        window, records = self.entity_windows[self.pairs[index, 0]], []
        for ranges in self.mention_characters[self.find_occurrences(np.array([index]), limit)[0]]:
            start, end = max(ranges.min(), self.window_starts[window]), ranges.max()
            spans = (ranges[:, :2] - start).tolist()
            records.append({"text": self.get_text(window, start, end), "spans": spans})
        return records
