"""Looking up the table's facts between the entities of a document."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import Schema
from relabel_plugin.text.values import Value, list_coarser_dates, parse_value

_Key = str | tuple[str, str]  # an entity's id, or how a date relates to the table's: (kind, date)


class Argument(NamedTuple):
    """An entity of a document."""

    kb_ids: Sequence[str]
    value: Value | None = None


class FactIndex:
    """A symmetric relation holds in both directions, and a date implies its month and year."""

    def __init__(
        self, knowledge_base: KnowledgeBase, schema: Schema | None = None, language: str = "en"
    ) -> None:
        relations = schema.relations if schema else {}
        dates = {
            entity_id: value
            for name, entity_id in knowledge_base.names
            if name[-1].isdigit() or name[0].isdigit()
            if (value := parse_value(name, "date", language))
        }
        self._relations: defaultdict[str, dict[_Key, set[str]]] = defaultdict(dict)  # by head, tail
        for (head, tail), labels in knowledge_base.facts.items():
            keys: list[_Key] = [tail]
            if tail in dates:
                keys += [("exact", str(dates[tail]))]
                keys += [("coarser", value) for value in list_coarser_dates(dates[tail])]
            for key in keys:
                self._relations[head].setdefault(key, set()).update(labels)
            if symmetric := [x for x in labels if x in relations and relations[x].symmetric]:
                self._relations[tail].setdefault(head, set()).update(symmetric)

    def has_fact(self, head: Argument, relation: str, tail: Argument) -> bool:
        """A date that is more precise than the table's is a new fact."""
        tails = (self._relations.get(head_id, {}) for head_id in head.kb_ids)
        keys = _list_keys(tail)
        return any(relation in relations.get(key, ()) for relations in tails for key in keys)

    def find_facts(self, entities: Sequence[Argument]) -> Iterator[tuple[int, str, int]]:
        """(head index, relation, tail index) for each fact that agrees with a row of the table."""
        indices_by_key = defaultdict(list)
        for index, entity in enumerate(entities):
            coarser_keys = [("exact", value) for value in list_coarser_dates(entity.value)]
            for key in [*_list_keys(entity), *coarser_keys]:
                indices_by_key[key].append(index)
        keys = set(indices_by_key)
        for head, entity in enumerate(entities):
            facts = {
                (head, relation, tail)
                for head_id in entity.kb_ids
                if (relations := self._relations.get(head_id))
                for key in relations.keys() & keys
                for relation in relations[key]
                for tail in indices_by_key[key]
                if tail != head
            }
            yield from sorted(facts)


def _list_keys(entity: Argument) -> list[_Key]:
    if isinstance(entity.value, str):
        return [*entity.kb_ids, ("exact", entity.value), ("coarser", entity.value)]
    return list(entity.kb_ids)
