"""Filtered lists and groups of a review's examples."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, cast

import msgspec
import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray, encode_label_sets, lengths_to_offsets
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.records import Record
from relabel_plugin.workflows.review.items import LabelState
from relabel_plugin.workflows.review.session import Review

GroupType = Literal["name", "change"]

_ITEMS_PER_CHUNK = 1000
_EXPORTED_KEYS = (
    *("decision", "label", "label_source"),
    *("suggested_label", "suggested_probability", "issue_score", "change"),
)


class Filters(msgspec.Struct):
    """An empty string disables a filter."""

    status: Literal["", "decided", "undecided", "changed", "inferred"] = ""
    label: str = ""  # given, current or suggested
    change: str = ""  # a change type
    text: str = ""  # each of its words must be part of a word of the example
    name: str = ""  # the same, for the words of its mention, or of its head and tail


class ReviewViews:
    def __init__(self, review: Review) -> None:
        self._review = review
        self._name_ids = np.empty(0, np.int64)

    @property
    def _corpus(self) -> Corpus:
        return self._review.corpus

    def find_examples(self, filters: Filters) -> IntArray:
        """The matching example indices, in descending order of issue score."""
        review, corpus = self._review, self._corpus
        state = review.compute_state(allow_stale=True)
        mask = self._match_status(filters.status)
        if filters.label:
            index = review.classes.index(filters.label) if filters.label in review.classes else -2
            is_given = np.array([filters.label in labels for labels in corpus.label_sets])
            is_assigned = (state.labels == index) | (state.suggested_labels == index)
            mask &= is_given[corpus.candidate_set_ids] | is_assigned
        if filters.change:
            type_ids = corpus.classify_changes(state.labels, review.classes, review.negative_label)
            mask &= np.array(corpus.CHANGE_TYPES)[type_ids] == filters.change
        for term in filters.text.casefold().split():
            mask &= self._match_term(term)
        for term in filters.name.casefold().split():
            mask &= self._match_term(term, in_spans=True)
        indices = np.flatnonzero(mask)
        return indices[np.argsort(-state.issue_scores[indices], kind="stable")]

    def list_groups(self, group_type: GroupType, text: str, count: int) -> list[Record]:
        """Groups of undecided examples, by expected number of errors. `text` filters the names."""
        state = self._review.compute_state(allow_stale=True)
        keys, mask = self._get_group_keys(group_type, state)
        terms = text.casefold().split()
        for term in terms if group_type == "name" else ():
            mask &= self._match_term(term, in_spans=True)  # a bag's head matches too; see below
        indices = np.flatnonzero(mask)
        _, first, inverse, sizes = np.unique(
            keys[indices], return_index=True, return_inverse=True, return_counts=True
        )
        error_counts = np.bincount(inverse, state.issue_scores[indices], len(sizes))
        groups: list[Record] = []
        for position in np.argsort(-error_counts, kind="stable").tolist():
            index = int(indices[first[position]])
            group = self._describe_group(group_type, index, state.suggested_labels[index])
            title = group["name"] or " ".join([*group["given"], group["suggested_label"]])
            if all(term in title.casefold() for term in terms):
                group |= {"key": int(keys[index]), "size": int(sizes[position])}
                groups.append(
                    group | {"expected_error_count": round(error_counts[position].item(), 1)}
                )
            if len(groups) == count:
                break
        return groups

    def get_group(self, group_type: GroupType, key: int) -> Record | None:
        """Its `indices` are in ascending order of the probability of its `suggested_label`."""
        state = self._review.compute_state(allow_stale=True)
        keys, mask = self._get_group_keys(group_type, state)
        indices = np.flatnonzero(mask & (keys == key))
        if not len(indices):
            return None
        suggested = np.bincount(state.suggested_labels[indices]).argmax()
        group = self._describe_group(group_type, int(indices[0]), suggested)
        items = self.iter_items(indices.tolist())
        probabilities = [item["probabilities"].get(group["suggested_label"], 0) for item in items]
        return group | {"indices": indices[np.argsort(probabilities, kind="stable")].tolist()}

    def get_sentence(self, line: int) -> Record:
        """In NER, the character offsets of the tokens, and the entities and decided spans."""
        review, corpus = self._review, self._corpus
        items = review.get_items(np.flatnonzero(corpus.get_passage_sentence_indices() == line))
        return {
            "tokens": corpus.sentences.get_token_offsets(line),
            "spans": [i for i in items if i["label"] != corpus.negative_label or i["decision"]],
            "is_complete": line in review.complete_lines,
        }

    def find_overlapping_entities(self, indices: Iterable[int]) -> list[int]:
        """The decided entities that overlap one of these examples."""
        labels = self._review.get_decided_labels()
        if (ranges := self._corpus.get_exclusive_ranges()) is None:
            return []
        entities = np.array([i for i in labels if labels[i] != self._corpus.negative_label], int)
        starts, ends = ranges[list(indices)].T
        overlaps = (ranges[entities, :1] < ends) & (starts < ranges[entities, 1:])
        return entities[overlaps.any(1)].tolist()

    def iter_items(self, indices: Iterable[int]) -> Iterator[Record]:
        """In chunks, between which decisions can be stored."""
        for chunk in chunked(indices, _ITEMS_PER_CHUNK):
            yield from self._review.get_items(chunk)

    def iter_table_rows(self, filters: Filters) -> Iterator[list[Any]]:
        """A header, then a row for each matching example. `text` has a line for each sentence."""
        yield ["id", *self._corpus.SPAN_NAMES, "text", "given", *_EXPORTED_KEYS, "reviewer"]
        for item in self.iter_items(self.find_examples(filters).tolist()):
            id_parts = item["id"] if isinstance(item["id"], list) else [item["id"]]
            yield [
                " | ".join(map(str, id_parts)),
                *(item["text"][start:end] for start, end in item["spans"]),
                "\n".join(sentence["text"] for sentence in item["evidence"]),
                " | ".join(item["given"]),
                *(item[key] for key in _EXPORTED_KEYS),
                (item["decision_record"] or {}).get("reviewer"),
            ]

    def _match_status(self, status: str) -> NDArray[np.bool_]:
        review, mask = self._review, np.zeros(len(self._corpus), bool)
        if status == "inferred":
            mask[review.find_inferred_indices(allow_stale=True)] = True
        elif status == "changed":
            mask[review.find_changed_indices(allow_stale=True)] = True
        elif status:
            mask[list(review.get_decided_labels())] = True
        return ~mask if status in ("", "undecided") else mask

    def _match_term(self, term: str, in_spans: bool = False) -> NDArray[np.bool_]:
        corpus, sentences = self._corpus, self._corpus.sentences
        is_match = np.array([term in word for word in self._folded_words], bool)
        positions = np.flatnonzero(is_match[sentences.word_ids])
        lines = corpus.get_passage_sentence_indices()
        # (passages, 2 * ranges): the start and end of each token range in which to search
        if in_spans:
            bounds = sentences.offsets[lines, None] + cast(Any, corpus).spans
        else:
            bounds = np.column_stack([sentences.offsets[lines], sentences.offsets[lines + 1]])
        has_match = np.diff(np.searchsorted(positions, bounds))[:, ::2].any(1)
        passage_indices, counts = corpus.get_passage_indices(np.arange(len(corpus)))
        return np.logical_or.reduceat(has_match[passage_indices], lengths_to_offsets(counts)[:-1])

    def _match_open_examples(self) -> NDArray[np.bool_]:
        """The undecided examples outside decided entities and complete sentences."""
        corpus, labels = self._corpus, self._review.get_decided_labels()
        mask = self._match_status("undecided")
        if (ranges := corpus.get_exclusive_ranges()) is None:
            return mask
        entities = ranges[[i for i, label in labels.items() if label != corpus.negative_label]]
        starts, ends = np.sort(entities.T)
        mask &= starts.searchsorted(ranges[:, 1]) == ends.searchsorted(ranges[:, 0], "right")
        lines = corpus.get_passage_sentence_indices()
        return mask & ~np.isin(lines, list(self._review.complete_lines))

    def _get_group_keys(
        self, group_type: GroupType, state: LabelState
    ) -> tuple[IntArray, NDArray[np.bool_]]:
        """Each example's group key, and whether it is in a group. A group has one candidate set."""
        mask = self._match_open_examples()
        label_sets, set_ids = self._corpus.label_sets, self._corpus.candidate_set_ids
        if group_type == "name":
            if len(self._name_ids) != len(set_ids):  # a review of spans can add examples
                self._name_ids = self._corpus.get_name_ids()
            return self._name_ids * len(label_sets) + set_ids, mask
        is_given = encode_label_sets(label_sets, self._review.classes)
        keys = state.suggested_labels * len(label_sets) + set_ids
        return keys, mask & ~is_given[set_ids, state.suggested_labels]

    def _describe_group(self, group_type: GroupType, index: int, suggested: np.integer) -> Record:
        example = self._corpus.serialize_example(index)
        return {
            "name": example["text"][slice(*example["spans"][-1])] if group_type == "name" else None,
            "given": example["given"],
            "suggested_label": self._review.classes[suggested],
        }

    @cached_property
    def _folded_words(self) -> list[str]:
        return [word.casefold() for word in self._corpus.sentences.words]
