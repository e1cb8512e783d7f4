"""Which relations may be proposed for a pair, given the types of the training pairs."""

import logging
from collections.abc import Iterable, Sequence

from relabel_plugin.formats.hierarchy import get_ancestors
from relabel_plugin.formats.mention_records import OUTSIDE

logger = logging.getLogger(__name__)

TypeSet = frozenset[str]


class TypeFilter:
    """A relation whose training pairs had no types is unrestricted, and so is an untyped entity.

    A type that the model does not know, such as `town`, fits each of the model's types that no
    entity can have, such as `city`.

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
        self._seen_types = sorted({label for row in argument_types for label in row[1:] if label})
        available = frozenset(entity_types) - {OUTSIDE}
        self._missing_types = [x for x in self._seen_types if not _is_compatible(available, x)]
        accepts_any_type = not all(all(row) for row in argument_types)
        unknown = [x for x in sorted(available) if self._is_unknown(frozenset([x]))]
        if unknown and self._missing_types:
            logger.warning(
                f"The relation model does not know the types {_format_types(unknown)}. They are "
                f"not filtered by type where it expects {_format_types(self._missing_types)}"
            )
        elif unknown and self._seen_types and not accepts_any_type:
            logger.warning(
                f"Entities of the types {_format_types(unknown)} get no relations: the relation "
                f"model's arguments have the types {_format_types(self._seen_types)}"
            )
        for relation, head_type, tail_type in argument_types:
            if relation in self._type_pairs:
                self._type_pairs[relation].append((head_type, tail_type))

    def list_relations(self, head_types: TypeSet, tail_types: TypeSet) -> tuple[str, ...]:
        if (key := (head_types, tail_types)) not in self._cache:
            types = [x.union(self._missing_types) if self._is_unknown(x) else x for x in key]
            self._cache[key] = tuple(
                relation
                for relation, pairs in self._type_pairs.items()
                if not pairs or any(all(map(_is_compatible, types, pair)) for pair in pairs)
            )
        return self._cache[key]

    def _is_unknown(self, types: TypeSet) -> bool:
        return bool(types) and not any(_is_compatible(types, x) for x in self._seen_types)


def _format_types(types: list[str]) -> str:
    return ", ".join(types[:5] + ["..."] * (len(types) > 5))


def _is_compatible(entity_types: TypeSet, seen_type: str) -> bool:
    """Whether one type equals `seen_type`, or is its ancestor or descendant."""
    if not (entity_types and seen_type):
        return True
    seen_path = _list_path(seen_type)
    return any(p[-1] in seen_path or seen_path[-1] in p for p in map(_list_path, entity_types))


def _list_path(label: str) -> list[str]:
    """From the root to `label`, normalized so that PERSON equals /person."""
    return [node.strip("/").casefold() for node in (*get_ancestors(label), label)]
