"""What a user needs in order to repair a knowledge base before training."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from relabel_plugin.corpus.base import Statistic
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.tasks.labeler import AlignmentCounts, Labeler

_LISTED_ITEM_COUNT = 8


class NameUsage(NamedTuple):
    name: str
    match_count: int
    other_case_count: int  # occurrences that only `ignore_case` would match
    entities: tuple[str, ...]
    types: tuple[str, ...]

    @property
    def is_ambiguous(self) -> bool:
        """A path and its ancestors count as one type."""
        return len(self.entities) > 1 or (
            len(self.types) > 1 and len(select_terminal_labels(self.types)) > 1
        )


def list_name_usages(labeler: Labeler, counts: AlignmentCounts) -> list[NameUsage]:
    """Every name, the most matched first."""
    match_counts: Counter[str] = Counter()
    for names, count in counts.matches.items():
        for name in names:
            match_counts[name] += count
    entities_by_name = defaultdict(list)
    for name, entity in labeler.list_names():
        entities_by_name[name].append(entity)
    get_types, mismatches = labeler.knowledge_base.get_types, counts.case_mismatches
    usages = [
        NameUsage(name, match_counts.get(name, 0), mismatches.get(name, 0), (*ids,), get_types(ids))
        for name, ids in entities_by_name.items()
    ]
    return sorted(usages, key=lambda usage: -usage.match_count)


def compute_statistics(
    labeler: Labeler, counts: AlignmentCounts, usages: list[NameUsage]
) -> list[Statistic]:
    totals, mention_count = counts.totals.copy(), counts.matches.total()
    matched = [usage for usage in usages if usage.match_count]
    unmatched = usages[len(matched) :]
    found_entities, entities = ({e for u in us for e in u.entities} for us in (matched, usages))
    sentence_count = totals.pop("sentences")
    statistics = [
        Statistic("documents", totals.pop("documents")),
        Statistic("sentences", sentence_count),
        Statistic("sentences labelled", totals.pop("sentences labelled"), sentence_count),
        Statistic("tokens in mentions", totals.pop("tokens in mentions"), totals.pop("tokens")),
        Statistic("mentions", mention_count),
        *(Statistic(name, count) for name, count in totals.items()),
        Statistic("entities found", len(found_entities), len(entities)),
        *labeler.compute_statistics(counts),
        Statistic("names never matched", len(unmatched), len(usages)),
    ]
    listings = {
        "most frequent labels": _format_counts(counts.labels.most_common()),
        "most matched": _format_counts(usage[:2] for usage in matched),
        "ambiguous": _format_counts(usage[:2] for usage in matched if usage.is_ambiguous),
        "missed without --ignore-case": _format_counts(counts.case_mismatches.most_common()),
        "never matched": format_items(usage.name for usage in unmatched),
    }
    return statistics + [Statistic(name, text) for name, text in listings.items() if text]


def _format_counts(counts: Iterable[tuple[str, int]]) -> str:
    return format_items(f"{name} ({count:,})" for name, count in counts)


def format_items(items: Iterable[str]) -> str:
    listed = [item[:100] for item in islice(items, _LISTED_ITEM_COUNT + 1)]
    return ", ".join(listed[:_LISTED_ITEM_COUNT] + ["..."] * (len(listed) > _LISTED_ITEM_COUNT))
