"""One document's record with its decisions applied."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, product

from relabel_plugin.inference.fact_features import get_name_key
from relabel_plugin.inference.rescorer import is_permitted, renumber_entities
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import Schema
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.workflows.project_review.anchors import Span, Subject, find_context
from relabel_plugin.workflows.project_review.log import NA, NIL, DocumentLog, Entry

ROLES = "head", "tail"


@dataclass
class Vocabulary:
    """The labels that a decision may refer to."""

    knowledge_base: KnowledgeBase
    schema: Schema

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

    def find_missing_label(self, entry: Entry) -> str | None:
        """The entry's relation or entity id, if the project no longer has it."""
        kind, label = entry.subject.kind, entry.decision.label
        if kind == "fact":
            relation = entry.subject.relation if label in (NA, None) else label
            return None if relation in self.schema.relations else relation
        return label if kind == "link" and label != NIL and label not in self.names_by_id else None


@dataclass
class ItemState:
    """A mention or a fact."""

    subject: Subject
    rows: list[int] = field(default_factory=list)  # in the raw record's entities or relations
    entries: list[Entry] = field(default_factory=list)  # those in effect, the latest last

    def get_entry(self, role: str = "decision") -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.role == role), None)

    def get_label(self) -> str | None:
        return entry.decision.label if (entry := self.get_entry()) else None


class ReviewedDocument:
    """The entries apply in their order, so a later one replaces what an earlier one implies."""

    def __init__(self, record: Record, text: str, log: DocumentLog, vocabulary: Vocabulary) -> None:
        self.record, self.text, self.id = record, text, str(record["id"])
        self._vocabulary = vocabulary
        self.mentions = {(m["start"], m["end"]): dict(m) for m in record["entities"]}
        self._removed: set[Span] = set()  # of `mentions`; they keep their entity
        self._entity_numbers = count(1 + max((m["entity"] for m in record["entities"]), default=-1))
        self.mention_states = {
            span: ItemState(Subject("entity", self.id, (span,)), [row])
            for row, span in enumerate(self.mentions)
        }
        self.fact_states: dict[tuple[int, str, int], ItemState] = {}
        subjects = self._list_proposed_subjects()
        entries = [e for *_, e in log.values() if not vocabulary.find_missing_label(e)]
        for entry in entries:
            if entry.subject.kind == "entity":
                self.get_state(entry.subject).entries.append(entry)
            if entry.role == "decision":
                self._apply_to_mentions(entry)
        self._spans_by_entity = defaultdict(list)
        for span in sorted(self.mentions.keys() - self._removed):
            self._spans_by_entity[self.mentions[span]["entity"]].append(span)
        for row, subject in enumerate(subjects):
            self.get_state(subject).rows.append(row)
        for entry in (entry for entry in entries if entry.subject.kind == "fact"):
            labels = [entry.subject.relation, entry.role == "decision" and entry.decision.label]
            for label in dict.fromkeys(x for x in labels if isinstance(x, str) and x != NA):
                subject = Subject("fact", self.id, entry.subject.spans, label)
                self.get_state(subject).entries.append(entry)

    def get_state(self, subject: Subject) -> ItemState:
        """Any mentions of two entities give the same fact."""
        if subject.relation is None:
            self._get_mention(span := subject.spans[0])
            return self.mention_states.setdefault(span, ItemState(subject))
        head, tail = (self._get_mention(span)["entity"] for span in subject.spans)
        if tail < head and self._vocabulary.is_symmetric(subject.relation):
            head, tail = tail, head
        return self.fact_states.setdefault((head, subject.relation, tail), ItemState(subject))

    def has_mention(self, span: Span) -> bool:
        return span in self.mentions and span not in self._removed

    def is_candidate(self, state: ItemState) -> bool:
        """Whether a fact has two different entities, whose types the schema permits."""
        entities = {self.mentions[span]["entity"] for span in state.subject.spans}
        if len(entities) < 2 or not entities <= self._spans_by_entity.keys():
            return False
        pairs = zip(ROLES, state.subject.spans, strict=True)
        relation = {f"{role}_type": self._get_argument(span)["type"] for role, span in pairs}
        is_valid = is_permitted(relation | {"relation": state.subject.relation}, self._schema)
        return is_valid or state.get_label() == state.subject.relation

    def serialize_fact(self, state: ItemState) -> Record:
        """A relation of a record, with the spans of its arguments."""
        proposals = [self.record["relations"][row] for row in state.rows]
        relation = dict(max(proposals, key=lambda each: each["score"], default={"score": 0.0}))
        label, is_edited = state.subject.relation or NA, not proposals
        for role, span in zip(ROLES, state.subject.spans, strict=True):
            mention = self._get_argument(span)
            spans = self._spans_by_entity.get(mention["entity"], [span])
            ids = sorted({i for each in spans for i in self.mentions[each].get("kb_ids", ())})
            is_edited |= ids != sorted(relation.get(f"{role}_ids", ()))
            relation |= {role: mention["text"], f"{role}_type": mention["type"], f"{role}_ids": ids}
            relation[f"{role}_entity"] = mention["entity"]
            relation[f"{role}_span"] = [mention["start"], mention["end"]]
        if is_edited:
            pairs = list(product(relation["head_ids"], relation["tail_ids"]))
            pairs += [pair[::-1] for pair in pairs if self._vocabulary.is_symmetric(label)]
            facts = self._vocabulary.knowledge_base.facts
            relation["new"] = not any(label in facts.get(pair, ()) for pair in pairs)
        evidence = relation.get("evidence") or self._find_evidence(state.subject.spans)
        return relation | {"relation": label, "evidence": evidence}

    def list_mentions(self) -> list[Record]:
        return [self.mentions[span] for span in sorted(self.mentions.keys() - self._removed)]

    def serialize(self) -> Record:
        """The record without what was rejected. An accepted fact has `verified` and the score 1."""
        relations = []
        for state in filter(self.is_candidate, self.fact_states.values()):
            label = state.get_label()
            if label == state.subject.relation or (label is None and state.rows):
                relation = self.serialize_fact(state)
                del relation["head_span"], relation["tail_span"]
                relations.append(relation | ({"score": 1.0, "verified": True} if label else {}))
        changes = {"entities": self.list_mentions(), "relations": relations}
        return renumber_entities(self.record | changes)

    def describe_context(self, span: Span) -> Record:
        start, end = find_context(self.text, span)
        return {"start": start, "end": end, "text": self.text[start:end]}

    @property
    def _schema(self) -> Schema:
        return self._vocabulary.schema

    def _list_proposed_subjects(self) -> list[Subject]:
        """An argument is the mention that has its name, preferably one in the best evidence."""
        spans_by_entity = defaultdict(list)
        for span, mention in self.mentions.items():
            spans_by_entity[mention["entity"]].append(span)

        def find_span(relation: Record, role: str) -> Span:
            spans = spans_by_entity[relation[f"{role}_entity"]]
            cited = [tuple(s[f"{role}_span"] or ()) for s in relation["evidence"]]
            spans = [span for span in cited if span in spans] + spans
            return next((s for s in spans if self.mentions[s]["text"] == relation[role]), spans[0])

        return [
            Subject("fact", self.id, tuple(find_span(each, x) for x in ROLES), each["relation"])
            for each in self.record["relations"]
        ]

    def _find_evidence(self, spans: tuple[Span, ...]) -> list[Record]:
        head, tail = (self.describe_context(span) for span in spans)
        keys = {"weight": 1.0, "head_span": list(spans[0]), "tail_span": list(spans[1])}
        if head["end"] <= tail["start"] or tail["end"] <= head["start"]:
            return [head | keys | {"tail_span": None}, tail | keys | {"head_span": None}]
        start, end = min(head["start"], tail["start"]), max(head["end"], tail["end"])
        return [{"start": start, "end": end, "text": self.text[start:end]} | keys]

    def _get_argument(self, span: Span) -> Record:
        """The mention or, if it has been removed, another one of its entity."""
        others = self._spans_by_entity.get(self.mentions[span]["entity"], [span])
        return self.mentions[others[0] if span in self._removed else span]

    def _get_mention(self, span: Span) -> Record:
        """A span that is no mention is stored as a removed one, of the entity with its name."""
        if span not in self.mentions:
            name = get_name_key(text := self.text[slice(*span)])
            namesakes = (m for m in self.mentions.values() if get_name_key(m["text"]) == name)
            mention = next(namesakes, None) or {
                "type": None,
                "kb_ids": self._vocabulary.ids_by_name.get(name, []),
                "entity": next(self._entity_numbers),
            }
            mention = {key: value for key, value in mention.items() if key != "verified"}
            self.mentions[span] = {"start": span[0], "end": span[1], "text": text, "score": 0.0} | {
                key: mention[key] for key in ("type", "kb_ids", "entity", "value") if key in mention
            }
            self._removed.add(span)
        return self.mentions[span]

    def _list_coreferent(self, mention: Record) -> list[Record]:
        return [each for each in self.mentions.values() if each["entity"] == mention["entity"]]

    def _add_mention(self, span: Span) -> Record:
        """It replaces those that it overlaps, and takes over an entity that has no other."""
        mention = self._get_mention(span)
        if span in self._removed:
            live = self.mentions.keys() - self._removed
            for other in sorted(s for s in live if s[0] < span[1] and span[0] < s[1]):
                self._removed.add(other)
                if len(self._list_coreferent(replaced := self.mentions[other])) == 1:
                    replaced["entity"] = mention["entity"]
                    mention["type"] = mention["type"] or replaced["type"]
            self._removed.remove(span)
            mention["score"] = 1.0
        return mention

    def _apply_to_mentions(self, entry: Entry) -> None:
        kind, spans, label = entry.subject.kind, entry.subject.spans, entry.decision.label
        if kind == "fact" and label == NA:
            return
        if kind == "entity" and label == OUTSIDE:
            self._removed.add(spans[0])
            return
        mentions = [self._add_mention(span) for span in spans]
        group, changes = self._list_coreferent(mentions[0]), dict[str, object]()
        if kind == "fact":
            for mention, given_type in zip(mentions, entry.types, strict=False):
                mention["type"] = mention["type"] or given_type
        elif kind == "entity":
            changes["type"] = label
            mentions[0] |= {"score": 1.0, "verified": True}
        elif kind == "link":
            changes["kb_ids"] = [] if label == NIL else [label]
        elif kind == "merge":
            group += self._list_coreferent(mentions[1])
            changes = {k: mentions[0].get(k) or mentions[1].get(k) for k in ("type", "kb_ids")}
            changes |= {"entity": mentions[0]["entity"], "kb_ids": changes["kb_ids"] or []}
        else:
            name = get_name_key(mentions[0]["text"])
            namesakes = [each for each in group if get_name_key(each["text"]) == name]
            is_alias = len(namesakes) < len(group)
            group, ids = namesakes if is_alias else mentions, self._vocabulary.ids_by_name
            changes["entity"] = next(self._entity_numbers)
            changes["kb_ids"] = ids.get(name, []) if is_alias else []
        for mention in group:
            mention |= changes
