"""Choosing the documents to train on."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec
from more_itertools import roundrobin, unique_everseen

from relabel_plugin.runs.project_config import TrainingSettings
from relabel_plugin.workflows.project.row_usage import Row


class Candidate(NamedTuple):
    digest: str  # of its text, which also serves as a random number
    length: int  # in characters


class TrainingSample(msgspec.Struct):
    """Documents are given by the digests of their texts."""

    revisions: dict[str, str]  # digests of the documents and decisions that last caused training
    corpus: list[str]
    selected: list[str]
    entity_decisions: str  # the digests of the decisions at the time of sampling
    all_decisions: str

    def count_changes(self, digests: Iterable[str]) -> int:
        """An edited document counts once."""
        previous, current = set(self.corpus), set(digests)
        return max(len(current - previous), len(previous - current))


def select_documents(
    candidates: Sequence[Candidate],
    find_rows: Callable[[], Iterable[Iterable[Row]]],
    settings: TrainingSettings,
) -> list[str]:
    """All of them if they are within the limits of `settings`.

    Otherwise the relations take turns, the rarest first, each choosing a document in which one of
    its rows occurs, and rows that no chosen document has before others. Every fifth is random.

    find_rows: gives, for each candidate, the table's rows whose head and tail it mentions.
    """
    total_length = sum(candidate.length for candidate in candidates)
    if len(candidates) <= settings.max_documents and total_length <= settings.max_characters:
        return [candidate.digest for candidate in candidates]
    queues = _rank_by_relation(candidates, find_rows(), settings.max_documents)
    by_relation = unique_everseen(roundrobin(*sorted(queues, key=len)))
    at_random = iter(heapq.nsmallest(settings.max_documents, candidates))
    selected, remaining_length = list[str](), settings.max_characters
    for candidate in unique_everseen(roundrobin(*[by_relation] * 4, at_random)):
        if len(selected) < settings.max_documents and candidate.length <= remaining_length:
            selected.append(candidate.digest)
            remaining_length -= candidate.length
    return selected or [min(candidates, key=lambda candidate: candidate.length).digest]


def _rank_by_relation(
    candidates: Iterable[Candidate], rows_by_candidate: Iterable[Iterable[Row]], limit: int
) -> list[list[Candidate]]:
    row_counts = Counter[Row]()
    heaps = defaultdict[str, list[tuple[int, Candidate]]](list)  # the first item is the worst
    for candidate, rows in zip(candidates, rows_by_candidate, strict=True):
        repeat_counts: dict[str, int] = {}
        for row in set(rows):
            row_counts[row] += 1
            repeat_counts[row[1]] = min(row_counts[row], repeat_counts.get(row[1], row_counts[row]))
        for relation, count in repeat_counts.items():
            push = heapq.heappush if len(heaps[relation]) < limit else heapq.heappushpop
            push(heaps[relation], (-count, candidate))
    return [[item[1] for item in sorted(heaps[name], reverse=True)] for name in sorted(heaps)]
