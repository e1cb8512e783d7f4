"""Which relations may be proposed for a pair, given the types of the training pairs."""

import logging
from collections.abc import Iterable, Sequence

from relabel_plugin.formats.hierarchy import get_ancestors

logger = logging.getLogger(__name__)

TypeSet = frozenset[str]


class TypeFilter:
    """A relation whose training pairs had no types is unrestricted, and so is an untyped entity.

    relations: the model's labels, without NA.
    argument_types: (relation, head type, tail type), where "" stands for any type.
    entity_types: every type that the pipeline can assign.
    """

    def __init__(
        self,
        relations: Iterable[str],
        argument_types: Sequence[tuple[str, str, str]],
        entity_types: Iterable[str],
    ) -> None:
        self._type_pairs: dict[str, list[tuple[str, str]]] = {name: [] for name in relations}
        self._cache: dict[tuple[TypeSet, TypeSet], tuple[str, ...]] = {}
        seen_types = sorted({label for row in argument_types for label in row[1:] if label})
        available = frozenset(entity_types)
        if seen_types and not any(_is_compatible(available, label) for label in seen_types):
            logger.warning(
                f"Relations are not filtered by type: the relation model's types "
                f"({', '.join(seen_types[:5])}) are not among those of the entities "
                f"({', '.join(sorted(available)[:5])})"
            )
            return
        for relation, head_type, tail_type in argument_types:
            if relation in self._type_pairs:
                self._type_pairs[relation].append((head_type, tail_type))

    def list_relations(self, head_types: TypeSet, tail_types: TypeSet) -> tuple[str, ...]:
        if (key := (head_types, tail_types)) not in self._cache:
            self._cache[key] = tuple(
                relation
                for relation, pairs in self._type_pairs.items()
                if not pairs or any(all(map(_is_compatible, key, pair)) for pair in pairs)
            )
        return self._cache[key]


def _is_compatible(entity_types: TypeSet, seen_type: str) -> bool:
    """Whether one type equals `seen_type`, or is its ancestor or descendant."""
    if not (entity_types and seen_type):
        return True
    seen_path = _list_path(seen_type)
    return any(p[-1] in seen_path or seen_path[-1] in p for p in map(_list_path, entity_types))


def _list_path(label: str) -> list[str]:
    """From the root to `label`, normalized so that PERSON equals /person."""
    return [node.strip("/").casefold() for node in (*get_ancestors(label), label)]
