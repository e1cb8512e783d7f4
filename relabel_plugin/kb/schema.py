"""What a table's relations and types mean."""

from typing import Literal

import msgspec


class RelationSchema(msgspec.Struct, forbid_unknown_fields=True):
    description: str  # completes "HEAD ... TAIL", as in "was founded by"
    head_types: list[str] = []  # empty: any type
    tail_types: list[str] = []
    symmetric: bool = False

    def permits(self, head_type: str | None, tail_type: str | None) -> bool:
        """An entity of unknown type fits any argument."""
        arguments = (head_type, self.head_types), (tail_type, self.tail_types)
        return all(given is None or not types or given in types for given, types in arguments)


class TypeSchema(msgspec.Struct, forbid_unknown_fields=True):
    description: str
    value: Literal["date", "number"] | None = None  # set if its mentions match by value


class Schema(msgspec.Struct, forbid_unknown_fields=True):
    relations: dict[str, RelationSchema] = {}
    types: dict[str, TypeSchema] = {}
