"""The base classes that label sentences from a knowledge base: distant supervision itself."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from relabel_plugin.corpus.base import Statistic
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.name_matcher import MatchedSentence


@dataclass
class AlignmentCounts:
    """Accumulated for each batch of text, and then summed."""

    totals: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    matches: Counter[Any] = field(default_factory=Counter)  # by the names of a `NameEntry`
    case_mismatches: Counter[str] = field(default_factory=Counter)  # by name
    related_pairs: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add_counts(self, other: "AlignmentCounts") -> None:
        for counter in fields(self):
            getattr(self, counter.name).update(getattr(other, counter.name))


class Labeler(ABC):
    """`keep_na` and `seed` control the sampling of negative examples, if the task has any."""

    NEEDS_FACTS: ClassVar[bool] = False

    def __init__(self, knowledge_base: KnowledgeBase, keep_na: float, seed: int) -> None:
        self.knowledge_base = knowledge_base
        self._keep_na = keep_na
        self._seed = seed
        self._types_by_entities: dict[tuple[str, ...], tuple[str, ...]] = {}

    def list_names(self) -> list[tuple[str, str]]:
        """The (name, entity id) pairs to match."""
        return list(self.knowledge_base.names)

    @abstractmethod
    def label_sentence(
        self, sentence: MatchedSentence, sentence_id: str, base: int, counts: AlignmentCounts
    ) -> Iterator[Record]:
        """`base` is added to the sentence's offsets, to make them relative to its document."""

    def compute_statistics(self, counts: AlignmentCounts) -> list[Statistic]:
        """The task's own rows of the summary."""
        return []

    def _get_types(self, entities: tuple[str, ...]) -> tuple[str, ...]:
        if entities not in self._types_by_entities:
            self._types_by_entities[entities] = self.knowledge_base.get_types(entities)
        return self._types_by_entities[entities]


class MentionLabeler(Labeler):
    """A mention gets every type of every entity that has its name."""

    KEEPS_UNMATCHED_SENTENCES: ClassVar[bool]

    def list_names(self) -> list[tuple[str, str]]:
        return [pair for pair in self.knowledge_base.names if pair[1] in self.knowledge_base.types]

    def label_sentence(
        self, sentence: MatchedSentence, sentence_id: str, base: int, counts: AlignmentCounts
    ) -> Iterator[Record]:
        mentions = []
        for number, (start, end, entities, *_) in enumerate(sentence.mentions, 1):
            labels = self._get_types(entities)
            mentions.append(
                {
                    "id": f"{sentence_id}-{number}",
                    "start": start,
                    "end": end,
                    "labels": labels,
                    "offsets": sentence.get_offsets(start, end, base),
                }
            )
            for label in labels:
                counts.labels[label] += 1
            counts.totals["mentions with several types"] += len(labels) > 1
        if mentions or self.KEEPS_UNMATCHED_SENTENCES:
            yield {"tokens": sentence.tokens, "mentions": mentions}
