"""The pairs of entities in a sentence."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from relabel_plugin.text.spans import select_nearest_pair

MAX_PAIR_DISTANCE = 20  # in mentions


class EntityMention(NamedTuple):
    start: int  # into the tokens of its sentence
    end: int
    entity_key: Any  # equal for mentions of the same entity
    span: Any = None  # its origin: a spaCy `Span`, or the `NameEntry` that matched
    value: str | float | None = None  # of a date or a number
    types: tuple[str, ...] = ()  # of an entity that the knowledge base lacks


def iter_entity_pairs(
    mentions: Sequence[EntityMention],
) -> Iterator[tuple[EntityMention, EntityMention]]:
    """Each ordered pair of distinct entities in a sentence, by their nearest mentions.

    `mentions` are sorted. Two that are more than `MAX_PAIR_DISTANCE` apart in it form no pair.
    """
    entity_indices: dict[Hashable, int] = {}
    indices = [entity_indices.setdefault(m.entity_key, len(entity_indices)) for m in mentions]
    candidates: dict[tuple[int, int], list[tuple[EntityMention, EntityMention]]] = {}
    for i, head in enumerate(mentions):
        for j in range(max(i - MAX_PAIR_DISTANCE, 0), min(i + MAX_PAIR_DISTANCE + 1, len(indices))):
            if indices[i] != indices[j]:
                candidates.setdefault((indices[i], indices[j]), []).append((head, mentions[j]))
    for key in sorted(candidates):
        if len(pairs := candidates[key]) == 1:
            yield pairs[0]
        else:
            heads, tails = ({(m.start, m.end): m for m in ms} for ms in zip(*pairs, strict=True))
            head_span, tail_span = select_nearest_pair(list(heads), list(tails))
            yield heads[head_span], tails[tail_span]
