"""The relations, types and table entities that a decision may refer to."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from relabel_plugin.inference.fact_features import get_name_key
from relabel_plugin.kb.fact_index import FactIndex
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import Schema
from relabel_plugin.text.language import DEFAULT_LANGUAGE
from relabel_plugin.text.values import Value, parse_value
from relabel_plugin.workflows.project_review.log import NA, NIL, Entry


@dataclass
class Vocabulary:
    knowledge_base: KnowledgeBase
    schema: Schema
    language: str = DEFAULT_LANGUAGE

    @cached_property
    def fact_index(self) -> FactIndex:
        return FactIndex(self.knowledge_base, self.schema, self.language)

    @cached_property
    def ids_by_name(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for name, entity_id in self.knowledge_base.names:
            ids[get_name_key(name)].append(entity_id)
        return {name: list(dict.fromkeys(values)) for name, values in ids.items()}

    @cached_property
    def names_by_id(self) -> dict[str, str]:
        return {entity_id: name for name, entity_id in reversed(self.knowledge_base.names)}

    def is_symmetric(self, relation: str) -> bool:
        return relation in self.schema.relations and self.schema.relations[relation].symmetric

    def find_value(self, name: str, label: str | None) -> Value | None:
        """The date or number of a mention, if its type has one."""
        kind = self.schema.types[label].value if label in self.schema.types else None
        return parse_value(name, kind, self.language) if kind else None

    def find_missing_label(self, entry: Entry) -> str | None:
        """The entry's relation or entity id, if the project no longer has it."""
        kind, label = entry.subject.kind, entry.decision.label
        if kind == "fact":
            relation = entry.subject.relation if label in (NA, None) else label
            return None if relation in self.schema.relations else relation
        return label if kind == "link" and label != NIL and label not in self.names_by_id else None
