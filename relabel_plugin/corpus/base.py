"""The task-independent interface of a corpus, whose examples are mentions or bags."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import count
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.corpus.arrays import IntArray, Sentences, make_id_map
from relabel_plugin.io.records import Record
from relabel_plugin.io.skipped_rows import SkippedRows

MAX_LABEL_COUNT = 5_000
MIN_EXAMPLES_PER_LABEL = 10  # `relabel check` calls a label with fewer too rare
UNASSIGNED_LABEL = -1  # in an array of class indices: the given labels are unchanged


class Statistic(NamedTuple):
    name: str
    value: int | str
    total: int | None = None  # set if `value` is a count out of this total


@dataclass(eq=False)
class Corpus(ABC):
    """Examples in flat arrays. An example's index identifies it for a whole run.

    The order of the array fields is part of the checkpoint format; see `compute_digest`.
    """

    EXAMPLE_NAME: ClassVar[str]  # plural
    SPAN_NAMES: ClassVar[tuple[str, ...]]
    CHANGE_TYPES: ClassVar[tuple[str, ...]]  # the first is "none"
    NEGATIVE_LABELS: ClassVar[tuple[str, ...]] = ()  # the usual names of `negative_label`
    OMITS_NEGATIVES: ClassVar[bool] = False  # whether a file lists only the other examples
    MIN_ISSUE_SCORE: ClassVar[float] = 0  # of the examples that label_issues.jsonl lists

    sentences: Sentences
    label_sets: list[tuple[str, ...]]
    candidate_set_ids: IntArray  # (examples,) into label_sets: the given labels
    known_set_ids: IntArray  # (examples,) into label_sets: those, and labels that also hold
    verified: NDArray[np.bool_]  # (examples,)
    skipped_rows: SkippedRows

    def __len__(self) -> int:
        return len(self.candidate_set_ids)

    @abstractmethod
    def get_passage_sentence_indices(self) -> IntArray:
        """(passages,). A passage is a sentence with the spans of one example in it."""

    @abstractmethod
    def get_example_id(self, index: int) -> Any:
        """The example's id in exported files."""

    @abstractmethod
    def get_name_ids(self) -> IntArray:
        """(examples,): equal for examples whose last span refers to the same name."""

    @abstractmethod
    def serialize_sentences(self, index: int) -> list[Record]:
        """The `text` and character `spans` of each of the example's sentences."""

    @abstractmethod
    def find_examples(self, references: Sequence[ExampleReference]) -> list[list[int]]:
        """The matching example indices, also if lines were added or reordered since."""

    @abstractmethod
    def classify_change(
        self, candidates: tuple[str, ...], label: str, negative_label: str | None
    ) -> str:
        """The element of `CHANGE_TYPES` for replacing `candidates` by `label`."""

    @classmethod
    def find_negative_label(cls, labels: Container[str], name: str | None = None) -> str | None:
        """`name` or, by default, the first of `NEGATIVE_LABELS` that is among `labels`."""
        return next((x for x in ([name] if name else cls.NEGATIVE_LABELS) if x in labels), None)

    @cached_property
    def negative_label(self) -> str | None:
        """The label that stands for no label: NA, or O in NER. A config may name another."""
        return self.find_negative_label(self.list_permitted_labels())

    def get_passage_indices(self, example_indices: IntArray) -> tuple[IntArray, IntArray]:
        """The passages of these examples, concatenated, and each example's passage count."""
        return example_indices, np.ones_like(example_indices)

    def get_sentence_indices(self, example_indices: IntArray) -> IntArray:
        return self.get_passage_sentence_indices()[self.get_passage_indices(example_indices)[0]]

    def get_split_group_ids(self) -> IntArray:
        """(examples,): equal ids must stay in one split, and the id -1 in training."""
        return self.sentences.canonical_sentence_ids[self.get_passage_sentence_indices()]

    def get_link_ids(self) -> IntArray:
        """(examples,): examples labelled by one knowledge-base link have the same id."""
        return np.arange(len(self))

    def get_fold_group_ids(self) -> IntArray:
        """(examples,): examples with the same id share a labelling decision, and so a fold."""
        return self.get_link_ids()

    def make_evaluation_split(self, example_indices: IntArray) -> "Split":
        """These training examples in the form that dev and test examples have."""
        return Split(self, example_indices)

    def serialize_example(self, index: int) -> Record:
        """The example's `id`, `text`, `given` labels and the character `spans` in its text."""
        sentence = self.serialize_sentences(index)[0]
        return {"id": self.get_example_id(index), **sentence, "given": self.get_candidates(index)}

    def serialize_reference(self, index: int) -> Record:
        """The keys of an `ExampleReference` that identify the example."""
        example = self.serialize_example(index)
        reference = {key: example[key] for key in ("id", "text", "spans")}
        sentence_index = int(self.get_sentence_indices(np.array([index]))[0])
        if origin := self.sentences.origins.get(sentence_index):
            reference["document"], reference["offset"] = origin
        occurrence = self._locate_occurrence(index)
        return reference | {"occurrence": occurrence} if occurrence[1] > 1 else reference

    def is_positional_id(self, example_id: Any) -> bool:
        """Whether adding a line to the file can give this id to another example."""
        return False

    def add_referenced_examples(self, references: Sequence[ExampleReference]) -> Self:
        """With those of `references` appended that are valid examples which the file omits."""
        return self

    def get_exclusive_ranges(self) -> IntArray | None:
        """(examples, 2): of examples whose ranges overlap, all but one have `negative_label`."""
        return None

    def make_knowledge_base_row(self, index: int, label: str) -> Record | None:
        """The table row that would give the example `label`, if there is one."""
        return None

    def compute_statistics(self) -> Iterator[Statistic]:
        """For `relabel check`. A task adds its own."""
        counts = sorted(self.count_labels().items(), key=lambda item: item[::-1])
        rare = [
            f"{x} ({n})"
            for x, n in counts
            if n < MIN_EXAMPLES_PER_LABEL and x != self.negative_label
        ]
        if rare:
            suffix = f" and {len(rare) - 5:,} more" if len(rare) > 5 else ""
            yield Statistic("too rare to train on", ", ".join(rare[:5]) + suffix)

    def get_overlap_keys(self) -> dict[str, set[Hashable]]:
        """By name, the items that a test corpus should not share with a training corpus."""
        indices = np.unique(self.sentences.canonical_sentence_ids).tolist()
        return {"sentences": {hash(tuple(self.sentences.get_tokens(i))) for i in indices}}

    def list_permitted_labels(self) -> set[str]:
        """The labels that a review may use without declaring them."""
        return {label for labels in self.label_sets for label in labels}

    def get_candidates(self, index: int) -> tuple[str, ...]:
        return self.label_sets[self.candidate_set_ids[index]]

    def count_candidates(self) -> IntArray:
        """(examples,): the number of given labels."""
        return np.array([len(labels) for labels in self.label_sets])[self.candidate_set_ids]

    def count_labels(self, example_indices: IntArray | slice = slice(None)) -> Counter[str]:
        set_ids, set_counts = np.unique(self.candidate_set_ids[example_indices], return_counts=True)
        counts: Counter[str] = Counter()
        for set_id, set_count in zip(set_ids.tolist(), set_counts.tolist(), strict=True):
            counts.update(dict.fromkeys(self.label_sets[set_id], set_count))
        return counts

    def classify_changes(
        self, labels: IntArray, classes: Sequence[str], negative_label: str | None
    ) -> IntArray:
        """(examples,) into `CHANGE_TYPES`, for each example's new class index in `labels`."""
        is_assigned = labels != UNASSIGNED_LABEL
        transitions = self.candidate_set_ids[is_assigned] * len(classes) + labels[is_assigned]
        distinct, inverse = np.unique(transitions, return_inverse=True)
        names = (
            self.classify_change(self.label_sets[set_id], classes[label], negative_label)
            for set_id, label in zip(*np.divmod(distinct, len(classes)), strict=True)
        )
        type_ids = np.zeros(len(self), np.int64)
        type_ids[is_assigned] = np.fromiter(map(self.CHANGE_TYPES.index, names), np.int64)[inverse]
        return type_ids

    def count_changes(self, change_type_ids: IntArray) -> dict[str, int]:
        counts = np.bincount(change_type_ids, minlength=len(self.CHANGE_TYPES)).tolist()
        return dict(zip(self.CHANGE_TYPES[1:], counts[1:], strict=True))

    def get_verified_labels(self) -> dict[int, str]:
        """By index, the label of each verified example that has exactly one."""
        indices = np.flatnonzero(self.verified & (self.count_candidates() == 1)).tolist()
        return {index: self.get_candidates(index)[0] for index in indices}

    def replace_candidates(self, candidates: Mapping[int, tuple[str, ...]], verified: bool) -> Self:
        """A copy in which these examples have new candidates. The text is shared."""
        if not candidates:
            return self
        corpus = replace(
            self,
            label_sets=list(self.label_sets),
            candidate_set_ids=self.candidate_set_ids.copy(),
            known_set_ids=self.known_set_ids.copy(),
            verified=self.verified.copy(),
        )
        indices = list(candidates)
        corpus.candidate_set_ids[indices] = corpus._add_label_sets(candidates.values())
        corpus.verified[indices] = verified
        corpus._update_known_labels(indices)
        return corpus

    def iter_retained_indices(self) -> Iterator[int | None]:
        """For each row of the file, its index among the retained rows, or `None` if skipped."""
        skipped = {row.row_index for row in self.skipped_rows.rows}
        retained = count()
        return (None if index in skipped else next(retained) for index in count())

    def compute_digest(self) -> str:
        """A digest of every token, span and label."""
        digest = hashlib.sha256(msgspec.json.encode([self.sentences.words, self.label_sets]))
        for owner in (self.sentences, self):
            for owner_field in fields(owner):
                if isinstance(value := getattr(owner, owner_field.name), np.ndarray):
                    digest.update(np.ascontiguousarray(value).data)
        return digest.hexdigest()

    def _locate_occurrence(self, index: int) -> tuple[int, int]:
        """The example's index among those with the same text and spans, and their count."""
        return 0, 1

    def _update_known_labels(self, changed_indices: list[int]) -> None:
        self.known_set_ids[changed_indices] = self.candidate_set_ids[changed_indices]

    def _add_label_sets(self, label_sets: Iterable[tuple[str, ...]]) -> list[int]:
        set_ids = make_id_map()
        set_ids.update((labels, set_id) for set_id, labels in enumerate(self.label_sets))
        new_set_ids = [set_ids[labels] for labels in label_sets]
        self.label_sets[:] = set_ids
        return new_set_ids


@dataclass
class Split:
    """A subset of a corpus."""

    corpus: Corpus
    example_indices: IntArray
    is_noisy: bool = False  # held out from the training file, so any candidate counts as correct


def split_train_dev(corpus: Corpus, fraction: float, max_size: int) -> tuple[IntArray, IntArray]:
    """The indices of the training and dev examples. The split does not depend on the seed."""
    group_ids = corpus.get_split_group_ids()
    ids, group_indices, sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
    dev_size = min(int(fraction * len(corpus)), max_size)
    order = np.random.default_rng(0).permutation(len(sizes))
    order = order[sizes[order] <= max(dev_size // 4, 1)]  # no group may dominate the dev set
    order = order[ids[order] >= 0]
    is_dev = np.isin(group_indices, order[np.cumsum(sizes[order]) <= dev_size])
    return np.flatnonzero(~is_dev), np.flatnonzero(is_dev)


def count_duplicate_rows(rows: IntArray) -> Statistic:
    return Statistic("duplicate rows", len(rows) - len(np.unique(rows, axis=0)), len(rows))
