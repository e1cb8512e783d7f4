"""A corpus of bags. A bag holds the sentences of an entity pair."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from relabel_plugin.corpus.anchors import (
    ExampleReference,
    locate_in_documents,
    matches_text,
    remove_whitespace,
)
from relabel_plugin.corpus.arrays import (
    IntArray,
    SentencesBuilder,
    concatenate_ranges,
    group_indices,
    lengths_to_offsets,
    make_id_map,
)
from relabel_plugin.corpus.base import Split, Statistic, count_duplicate_rows
from relabel_plugin.corpus.relations import RelationCorpus
from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats.relation_records import NA_NAMES, EntityKey, Occurrence, parse_record
from relabel_plugin.io.records import Record
from relabel_plugin.io.skipped_rows import SkippedRows


@dataclass(eq=False)
class BagCorpus(RelationCorpus):
    """One bag per pair and relation or, in an evaluation split, one bag per pair."""

    EXAMPLE_NAME = "bags"
    NEGATIVE_LABELS = NA_NAMES

    spans: IntArray  # (sentences, 4): start and end of the head, then of the tail
    sentence_indices: IntArray  # of all bags, concatenated
    bag_sizes: IntArray  # (bags,)
    pair_ids: IntArray  # (bags,) into pairs
    pairs: list[tuple[EntityKey, EntityKey]]
    # The distinct (relation, head type, tail type) of the rows that have types; "" is unknown.
    argument_types: list[tuple[str, str, str]] = field(default_factory=list)

    def get_sentence_indices(self, example_indices: IntArray) -> IntArray:
        offsets, sizes = self._bag_offsets[example_indices], self.bag_sizes[example_indices]
        return self.sentence_indices[concatenate_ranges(offsets, sizes)]

    def get_split_group_ids(self) -> IntArray:
        """Bags are connected by a shared sentence, or by the same entities in either order."""
        from scipy.sparse import coo_array, csgraph  # slow to import

        node_ids = make_id_map()
        bag_nodes = np.array([node_ids[frozenset(pair)] for pair in self.pairs])[self.pair_ids]
        sentence_ids = self.sentences.canonical_sentence_ids[self.sentence_indices]
        edges = np.repeat(bag_nodes, self.bag_sizes), len(node_ids) + sentence_ids
        node_count = len(node_ids) + len(self.spans)
        graph = coo_array((np.ones(len(sentence_ids), bool), edges), (node_count, node_count))
        return csgraph.connected_components(graph)[1][bag_nodes]

    def get_passage_indices(self, example_indices: IntArray) -> tuple[IntArray, IntArray]:
        return self.get_sentence_indices(example_indices), self.bag_sizes[example_indices]

    def get_passage_sentence_indices(self) -> IntArray:
        return np.arange(len(self.spans))

    def make_evaluation_split(self, example_indices: IntArray) -> Split:
        """One bag per pair, with all its facts. A sentence listed once per fact counts once."""
        pair_ids, first_indices, new_bag_ids = np.unique(
            self.pair_ids[example_indices], return_index=True, return_inverse=True
        )
        sentence_indices = self.get_sentence_indices(example_indices)
        bag_ids = np.repeat(new_bag_ids, self.bag_sizes[example_indices])
        rows = self._get_sentence_rows(bag_ids, sentence_indices)
        _, distinct = np.unique(rows, axis=0, return_index=True)
        set_ids = self.known_set_ids[example_indices[first_indices]]
        corpus = replace(
            self,
            candidate_set_ids=set_ids,
            known_set_ids=set_ids,
            verified=np.zeros(len(pair_ids), bool),
            sentence_indices=sentence_indices[distinct],
            bag_sizes=np.bincount(bag_ids[distinct], minlength=len(pair_ids)),
            pair_ids=pair_ids,
        )
        return Split(corpus, np.arange(len(corpus)))

    def sample_sentences(
        self, example_indices: IntArray, max_size: int, rng: np.random.Generator
    ) -> tuple[IntArray, IntArray]:
        """At most `max_size` sentence indices of each bag, and the resulting bag sizes."""
        indices, sizes = self.get_sentence_indices(example_indices), self.bag_sizes[example_indices]
        if sizes.max(initial=0) <= max_size:
            return indices, sizes
        bag_ids = np.repeat(np.arange(len(sizes)), sizes)
        shuffled = indices[np.lexsort((rng.random(len(indices)), bag_ids))]
        new_sizes = np.minimum(sizes, max_size)
        return shuffled[concatenate_ranges(lengths_to_offsets(sizes)[:-1], new_sizes)], new_sizes

    def get_pair_ids(self) -> IntArray:
        return self.pair_ids

    def get_example_id(self, index: int) -> tuple[EntityKey, ...]:
        return (*self.pairs[self.pair_ids[index]], *self.get_candidates(index))

    def serialize_example(self, index: int) -> Record:
        return {
            "id": self.get_example_id(index),
            **self.serialize_sentence(self.sentence_indices[self._bag_offsets[index]]),
            "sentences": int(self.bag_sizes[index]),
            "given": self.get_candidates(index),
        }

    def serialize_sentence(self, sentence_index: int) -> Record:
        """The `text`, and the character `spans` of the head and the tail."""
        token_spans = self.spans[sentence_index].reshape(2, 2).tolist()
        text, spans = self.sentences.get_text(int(sentence_index), token_spans)
        return {"text": text, "spans": spans}

    def serialize_sentences(self, index: int) -> list[Record]:
        return [self.serialize_sentence(i) for i in self.get_sentence_indices(np.array([index]))]

    def get_name_ids(self) -> IntArray:
        name_ids = make_id_map()
        return np.array([name_ids[tail] for _, tail in self.pairs], np.int64)[self.pair_ids]

    def find_examples(self, references: Sequence[ExampleReference]) -> list[list[int]]:
        """The pair by its id if it has the text, else by the text, else by its id and names.

        Of its bags, that with the given relation or, in a corrected corpus, the decided one.
        """
        ids = [tuple(map(str, r.id)) if isinstance(r.id, tuple) else () for r in references]
        pair_keys = [tuple(map(str, pair)) for pair in self.pairs]
        by_id = group_indices((pair_keys[i] for i in self.pair_ids.tolist()), (i[:2] for i in ids))
        groups = [
            [bag for bag in by_id[key[:2]] if r.text is None or self._has_text(bag, r)]
            for r, key in zip(references, ids, strict=True)
        ]
        for position, locations in enumerate(locate_in_documents(self.sentences, references)):
            if not groups[position]:
                sentences = [i for i, *spans in locations if self.spans[i].tolist() == spans]
                groups[position] = sorted(set(self.sentence_bag_indices[sentences].tolist()))
        pending = {p: r for p, r in enumerate(references) if ids[p] and r.text and not groups[p]}
        keys = {position: remove_whitespace(r.text or "") for position, r in pending.items()}
        token_lists = map(
            self.sentences.get_source_tokens, self.sentence_indices if pending else ()
        )
        rows = group_indices((remove_whitespace("".join(t)) for t in token_lists), keys.values())
        for position, reference in pending.items():
            bags = np.unique(np.searchsorted(self._bag_offsets, rows[keys[position]], "right") - 1)
            bags_with_text = [bag for bag in bags.tolist() if self._has_text(bag, reference)]
            bags_with_id = by_id[ids[position][:2]]
            groups[position] = bags_with_text or [
                bag for bag in bags_with_id if self._has_names(bag, reference)
            ]
        return [
            self._select_bags(bags, key[2:])
            or self._select_bags(bags, (r.label,))
            or (bags if r.document is not None and self._is_successor(bags, key) else [])
            for r, key, bags in zip(references, ids, groups, strict=True)
        ]

    def make_knowledge_base_row(self, index: int, label: str) -> Record | None:
        if label in NA_NAMES:
            return None
        example = self.serialize_example(index)
        head, tail = (example["text"][start:end] for start, end in example["spans"])
        head_id, tail_id, _ = example["id"]
        return {
            "head": head,
            "relation": label,
            "tail": tail,
            "head_id": head_id,
            "tail_id": tail_id,
        }

    def compute_statistics(self) -> Iterator[Statistic]:
        sizes, multi_label_count = self.bag_sizes, int((np.bincount(self.pair_ids) > 1).sum())
        yield Statistic("entity pairs", len(self.pairs))
        yield Statistic("with several relations", multi_label_count, len(self.pairs))
        summary = f"median {np.median(sizes):g}, mean {sizes.mean():.1f}, max {sizes.max():,}"
        yield Statistic("sentences in a bag", summary)
        yield Statistic("bags of one sentence", int((sizes == 1).sum()), len(self))
        yield Statistic("NA label", self.negative_label or "none found")
        bag_ids = np.repeat(np.arange(len(self)), sizes)
        yield count_duplicate_rows(self._get_sentence_rows(bag_ids, self.sentence_indices))
        yield from super().compute_statistics()

    def get_overlap_keys(self) -> dict[str, set[Hashable]]:
        pairs: set[Hashable] = {frozenset(map(str, pair)) for pair in self.pairs}
        return super().get_overlap_keys() | {"entity pairs": pairs}

    def _has_text(self, index: int, reference: ExampleReference) -> bool:
        sentences = map(self.serialize_sentence, self.get_sentence_indices(np.array([index])))
        return any(matches_text(reference, **sentence) for sentence in sentences)

    def _has_names(self, index: int, reference: ExampleReference) -> bool:
        def get_names(text: str, spans: Iterable[Sequence[int]]) -> list[str]:
            return [remove_whitespace(text[start:end]) for start, end in spans]

        names = get_names(reference.text or "", reference.spans or ())
        return any(names == get_names(**sentence) for sentence in self.serialize_sentences(index))

    def _select_bags(self, indices: list[int], labels: tuple[str | None, ...]) -> list[int]:
        """None if several pairs have the same text."""
        selected = [index for index in indices if self.get_candidates(index) == labels]
        return selected if len(selected) == 1 else []

    def _is_successor(self, indices: list[int], old_id: tuple[str, ...]) -> bool:
        """Whether `indices` is the only bag of a pair that has gained or lost its only facts."""
        labels = {*old_id[2:], *self.get_candidates(indices[0])} if len(indices) == 1 else ()
        return any(label in NA_NAMES for label in labels)

    def _get_sentence_rows(self, bag_ids: IntArray, sentence_indices: IntArray) -> IntArray:
        """(sentences, 6): equal rows are duplicates within a bag."""
        sentence_ids = self.sentences.canonical_sentence_ids[sentence_indices]
        return np.column_stack([bag_ids, sentence_ids, self.spans[sentence_indices]])

    @cached_property
    def sentence_bag_indices(self) -> IntArray:
        """(sentences,), for a corpus as it was read."""
        indices = np.empty(len(self.sentence_indices), np.int64)
        indices[self.sentence_indices] = np.repeat(np.arange(len(self)), self.bag_sizes)
        return indices

    @cached_property
    def _bag_offsets(self) -> IntArray:
        return lengths_to_offsets(self.bag_sizes)


class BagCorpusBuilder:
    """The lines of a bag need not be adjacent."""

    def __init__(self) -> None:
        self.labels: set[str] = set()
        self.sentences = SentencesBuilder()
        self._bag_ids = make_id_map()  # by (pair, labels)
        self._entity_keys: dict[str, EntityKey] = {}  # 1 and "1" are one id, as first written
        self._columns = array("q")  # bag id, verified, and the four span offsets
        self._skipped_rows = SkippedRows()
        self._argument_types: set[tuple[str, str, str]] = set()

    def add_record(self, line_number: int, record: Record) -> None:
        try:
            occurrence = parse_record(record)
            if not (relation := (occurrence.relation or "").strip()):
                raise InvalidExampleError("no label", "the record has no `relation`")
        except InvalidExampleError as error:
            self._skipped_rows.add_row(line_number, error)
        else:
            self.labels.add(relation)
            self.add_occurrence(occurrence, (relation,))
            head, tail = occurrence.entities
            if head.type or tail.type:
                types = head.list_types() or [""], tail.list_types() or [""]
                self._argument_types.update(product([relation], *types))

    def add_occurrence(self, occurrence: Occurrence, labels: tuple[str, ...] = ()) -> None:
        self.sentences.add_sentence(occurrence.tokens, occurrence.text)
        (head, tail), get_key = occurrence.pair, self._entity_keys.setdefault
        bag_id = self._bag_ids[(get_key(str(head), head), get_key(str(tail), tail)), labels]
        self._columns.fromlist([bag_id, occurrence.verified, *occurrence.spans])
        self._skipped_rows.retained_count += 1

    def build(self) -> BagCorpus:
        columns = np.asarray(self._columns).reshape(-1, 6)
        bag_ids, bag_count = columns[:, 0], len(self._bag_ids)
        id_by_pair, id_by_label_set = make_id_map(), make_id_map()
        pair_ids = [id_by_pair[pair] for pair, _ in self._bag_ids]
        candidate_set_ids = [id_by_label_set[labels] for _, labels in self._bag_ids]
        facts: defaultdict[int, tuple[str, ...]] = defaultdict(tuple)
        for pair_id, (_, labels) in zip(pair_ids, self._bag_ids, strict=True):
            facts[pair_id] += labels
        known_set_ids = [id_by_label_set[tuple(sorted(facts[pair_id]))] for pair_id in pair_ids]
        return BagCorpus(
            sentences=self.sentences.build(),
            label_sets=list(id_by_label_set),
            candidate_set_ids=np.array(candidate_set_ids, np.int64),
            known_set_ids=np.array(known_set_ids, np.int64),
            verified=np.bincount(bag_ids, columns[:, 1], bag_count) > 0,
            skipped_rows=self._skipped_rows,
            spans=columns[:, 2:],
            sentence_indices=np.argsort(bag_ids, kind="stable"),
            bag_sizes=np.bincount(bag_ids, minlength=bag_count),
            pair_ids=np.array(pair_ids, np.int64),
            pairs=list(id_by_pair),
            argument_types=sorted(row for row in self._argument_types if any(row[1:])),
        )
