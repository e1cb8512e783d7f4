"""Linking names and values to the entities of a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import Schema
from relabel_plugin.text import names as name_variants
from relabel_plugin.text.names import PersonName, make_name_key, parse_person_name
from relabel_plugin.text.values import Value, ValueKind, infer_value_kind, parse_value

_PERSON_TYPE = re.compile(
    r"(?<![a-z])(?:per|persons?|people|humans?|individuals?|actors?|athletes?|authors?|directors?"
    r"|employees?|founders?|musicians?|players?|politicians?|scientists?|writers?)$",
    re.IGNORECASE,
)
# A type with another label has people if this many of its names show it.
_MIN_PERSON_NAMES, _MIN_PERSON_FRACTION, _MIN_DISTINCT_SURNAME_FRACTION = 20, 0.8, 0.6
_SAMPLE_SIZE = 100  # of the names of a type


class Linker:
    """Knows which types are people, dates or numbers: from `schema`, else from their names.

    The type `None` stands for the entities that have none.
    """

    def __init__(
        self, knowledge_base: KnowledgeBase, schema: Schema | None = None, language: str = "en"
    ) -> None:
        self.knowledge_base, self.language = knowledge_base, language
        self._type_schemas = schema.types if schema else {}
        self._rows_by_type: defaultdict[str | None, list[tuple[str, str]]] = defaultdict(list)
        for row in knowledge_base.names:
            for label in knowledge_base.types.get(row[1], (None,)):
                self._rows_by_type[label].append(row)
        self._is_person: dict[str | None, bool] = {}
        self.value_kinds: dict[str | None, ValueKind] = {}  # by type
        self.value_types: dict[ValueKind, str | None] = {}  # for a value that the table lacks
        self.value_ids: set[str] = set()
        self._ids_by_value: defaultdict[Value, dict[str, None]] = defaultdict(dict)
        self._index_values()

    def is_person_type(self, label: str | None) -> bool:
        if label not in self._is_person:
            self._is_person[label] = label is not None and self._detect_person_type(label)
        return self._is_person[label]

    def parse_person(self, name: str, label: str | None) -> PersonName | None:
        """`None` unless the name can be a person's, given its type."""
        is_untyped_person = label is None and not name_variants.has_designator(name)
        return parse_person_name(name) if is_untyped_person or self.is_person_type(label) else None

    def make_key(self, name: str, label: str | None) -> str:
        return make_name_key(name, self.is_person_type(label))

    def link_value(self, value: Value) -> tuple[str, ...]:
        return tuple(self._ids_by_value.get(value, ()))

    def link_name(self, name: str, label: str | None) -> tuple[str, ...]:
        """The entities that have another spelling of `name`."""
        rows = self._rows_by_key.get(self.make_key(name, label), ())
        is_acronym = name_variants.is_acronym
        return tuple({i: None for other, i in rows if is_acronym(other) == is_acronym(name)})

    def link_person(self, name: PersonName) -> tuple[str, ...]:
        """The entity of whose name this is a variant, if there is exactly one."""
        if not name.given_names:
            return ()
        ids = {
            entity_id
            for other, entity_id in self._people.get((name.surname, name.given_names[0][0]), ())
            if name.is_variant(other)
        }
        return tuple(ids) if len(ids) == 1 else ()

    def has_expansion(self, acronym: str, entity_ids: Sequence[str]) -> bool:
        """Whether the table says what `acronym` stands for."""
        return any(len(name) > len(acronym) + 2 for name in self.list_names(entity_ids))

    def list_names(self, entity_ids: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for entity_id in entity_ids for name in self._names_by_id[entity_id])

    @cached_property
    def surnames(self) -> frozenset[str]:
        return frozenset(surname for surname, _ in self._people)

    @cached_property
    def _people(self) -> dict[tuple[str, str], list[tuple[PersonName, str]]]:
        """By surname and first initial."""
        people = defaultdict(list)
        for label, rows in self._rows_by_type.items():
            for name, entity_id in rows if label is None or self.is_person_type(label) else ():
                person = self.parse_person(name, label)
                if person and person.given_names:
                    people[person.surname, person.given_names[0][0]].append((person, entity_id))
        return people

    @cached_property
    def _rows_by_key(self) -> dict[str, list[tuple[str, str]]]:
        rows_by_key = defaultdict(list)
        for label, rows in self._rows_by_type.items():
            for row in rows:
                if row[1] not in self.value_ids:
                    rows_by_key[self.make_key(row[0], label)].append(row)
        return rows_by_key

    @cached_property
    def _names_by_id(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name, entity_id in self.knowledge_base.names:
            names[entity_id].append(name)
        return names

    def _detect_person_type(self, label: str) -> bool:
        schema = self._type_schemas.get(label)
        texts = [*label.split("/"), schema.description.rstrip(". ") if schema else ""]
        if any(map(_PERSON_TYPE.search, texts)):
            return True
        names = [name for name, _ in _sample_rows(self._rows_by_type.get(label, []))]
        people = (parse_person_name(n) for n in names if not name_variants.has_designator(n))
        surnames = [person.surname for person in people if person and person.given_names]
        return len(surnames) >= max(_MIN_PERSON_NAMES, _MIN_PERSON_FRACTION * len(names)) and (
            len(set(surnames)) >= _MIN_DISTINCT_SURNAME_FRACTION * len(surnames)
        )

    def _index_values(self) -> None:
        """The untyped tails of a relation are values if most of them can be read as such."""
        groups = [(label, rows) for label, rows in self._rows_by_type.items() if label is not None]
        groups += [(label, []) for label in self._type_schemas if label not in self._rows_by_type]
        untyped_names = {i: name for name, i in reversed(self._rows_by_type.get(None, []))}
        untyped_tails = defaultdict(list)
        for (_, tail), relations in self.knowledge_base.facts.items() if untyped_names else ():
            for relation in relations if tail in untyped_names else ():
                untyped_tails[relation].append((untyped_names[tail], tail))
        counts: Counter[tuple[ValueKind, str | None]] = Counter()
        for label, rows in [*groups, *((None, rows) for rows in untyped_tails.values())]:
            if label is not None and label in self._type_schemas:
                kind = self._type_schemas[label].value
            else:
                kind = infer_value_kind((name for name, _ in _sample_rows(rows)), self.language)
            if kind is None:
                continue
            counts[kind, label] += len(rows)
            if label is not None:
                self.value_kinds[label] = kind
            for name, entity_id in rows:
                if (value := parse_value(name, kind, self.language)) is not None:
                    self._ids_by_value[value][entity_id] = None
                    self.value_ids.add(entity_id)
        for (kind, label), _ in counts.most_common():
            self.value_types.setdefault(kind, label)


def _sample_rows(rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Evenly spaced in sorted order, so that the order of the table does not matter."""
    return sorted(rows)[:: len(rows) // _SAMPLE_SIZE + 1]
