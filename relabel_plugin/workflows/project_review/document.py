"""One document's record with its decisions applied."""

from dataclasses import dataclass, field

from relabel_plugin.inference.rescorer import is_permitted, renumber_entities
from relabel_plugin.io.records import Record
from relabel_plugin.kb.fact_index import Argument
from relabel_plugin.workflows.project_review.anchors import Span, Subject, find_context
from relabel_plugin.workflows.project_review.log import NA, DocumentLog, Entry, Role
from relabel_plugin.workflows.project_review.mentions import Mentions
from relabel_plugin.workflows.project_review.vocabulary import Vocabulary

ROLES = "head", "tail"


@dataclass
class ItemState:
    """A mention or a fact."""

    subject: Subject
    rows: list[int] = field(default_factory=list)  # in the raw record's entities or relations
    entries: list[Entry] = field(default_factory=list)  # those in effect, the latest last

    def get_entry(self, role: Role = "decision") -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.role == role), None)

    def get_label(self) -> str | None:
        return entry.decision.label if (entry := self.get_entry()) else None


class ReviewedDocument:
    """The entries apply in their order, so a later one replaces what an earlier one implies."""

    def __init__(self, record: Record, text: str, log: DocumentLog, vocabulary: Vocabulary) -> None:
        self.record, self.text, self.id = record, text, str(record["id"])
        self._vocabulary = vocabulary
        self.mentions = Mentions(record["entities"], text, vocabulary)
        self.fact_states: dict[tuple[int, str, int], ItemState] = {}
        self.mention_states: dict[Span, ItemState] = {}
        self._spans_by_entity = self.mentions.group_spans()
        subjects = list(map(self._locate_relation, record["relations"]))
        entries = [e for *_, e in log.values() if not vocabulary.find_missing_label(e)]
        for entry in (entry for entry in entries if entry.role == "decision"):
            self.mentions.apply_decision(entry)
        self._spans_by_entity = self.mentions.group_spans()
        for row, mention in enumerate(record["entities"]):
            span = mention["start"], mention["end"]
            self.get_state(Subject("entity", self.id, (span,))).rows.append(row)
        for row, subject in enumerate(subjects):
            self.get_state(subject).rows.append(row)
        for entry in (entry for entry in entries if entry.subject.kind in ("fact", "entity")):
            subject, label = entry.subject, entry.decision.label
            self.get_state(subject).entries.append(entry)
            if (
                subject.relation
                and entry.role == "decision"
                and label not in (subject.relation, NA)
            ):
                self.get_state(Subject("fact", self.id, subject.spans, label)).entries.append(entry)

    def get_state(self, subject: Subject) -> ItemState:
        """Any mentions of two entities give the same fact."""
        if subject.relation is None:
            return self.mention_states.setdefault(subject.spans[0], ItemState(subject))
        head, tail = (self.mentions[span]["entity"] for span in subject.spans)
        if tail < head and self._vocabulary.is_symmetric(subject.relation):
            head, tail = tail, head
        return self.fact_states.setdefault((head, subject.relation, tail), ItemState(subject))

    def list_states(self) -> list[ItemState]:
        return [*self.fact_states.values(), *self.mention_states.values()]

    def is_candidate(self, state: ItemState) -> bool:
        """Whether a fact has two different entities, and is accepted or fits the schema."""
        head, tail = map(self._get_argument, state.subject.spans)
        entities = {head["entity"], tail["entity"]}
        if len(entities) < 2 or not entities <= self._spans_by_entity.keys():
            return False
        relation = {"relation": state.subject.relation}
        relation |= {"head_type": head["type"], "tail_type": tail["type"]}
        is_accepted = state.get_label() == state.subject.relation
        return is_accepted or is_permitted(relation, self._vocabulary.schema)

    def serialize_fact(self, state: ItemState) -> Record:
        """A relation of a record, with the spans of its arguments."""
        proposals = [self.record["relations"][row] for row in state.rows]
        relation = dict(max(proposals, key=lambda each: each["score"], default={"score": 0.0}))
        label, is_edited, arguments = state.subject.relation or NA, len(proposals) != 1, []
        for role, span in zip(ROLES, state.subject.spans, strict=True):
            mention = self._get_argument(span)
            ids = mention.get("kb_ids", [])
            is_edited |= set(ids) != set(relation.get(f"{role}_ids", ()))
            is_edited |= mention["text"] != relation.get(role)
            arguments.append(Argument(ids, mention.get("value")))
            relation |= {role: mention["text"], f"{role}_type": mention["type"], f"{role}_ids": ids}
            relation[f"{role}_entity"] = mention["entity"]
            relation[f"{role}_span"] = [mention["start"], mention["end"]]
        if is_edited:
            head, tail = arguments
            relation["new"] = not self._vocabulary.fact_index.has_fact(head, label, tail)
        evidence = relation.get("evidence") or self._find_evidence(*state.subject.spans)
        return relation | {"relation": label, "evidence": evidence}

    def serialize(self) -> Record:
        """The record without what was rejected. An accepted fact has `verified` and the score 1."""
        relations = []
        for state in filter(self.is_candidate, self.fact_states.values()):
            label = state.get_label()
            if label == state.subject.relation or (label is None and state.rows):
                relation = self.serialize_fact(state)
                del relation["head_span"], relation["tail_span"]
                relations.append(relation | ({"score": 1.0, "verified": True} if label else {}))
        mentions = [self.mentions[span] for span in sorted(self.mentions.spans)]
        return renumber_entities(self.record | {"entities": mentions, "relations": relations})

    def describe_context(self, span: Span) -> Record:
        start, end = find_context(self.text, span)
        return {"start": start, "end": end, "text": self.text[start:end]}

    def _locate_relation(self, relation: Record) -> Subject:
        """An argument is the mention that has its name, preferably one in the best evidence."""

        def find_span(role: str) -> Span:
            spans = self._spans_by_entity[relation[f"{role}_entity"]]
            cited = (tuple(sentence[f"{role}_span"] or ()) for sentence in relation["evidence"])
            spans = [span for span in cited if span in spans] + spans
            return next((s for s in spans if self.mentions[s]["text"] == relation[role]), spans[0])

        return Subject("fact", self.id, tuple(map(find_span, ROLES)), relation["relation"])

    def _find_evidence(self, head_span: Span, tail_span: Span) -> list[Record]:
        head, tail = self.describe_context(head_span), self.describe_context(tail_span)
        keys = {"weight": 1.0, "head_span": list(head_span), "tail_span": list(tail_span)}
        if head["end"] <= tail["start"] or tail["end"] <= head["start"]:
            return [head | keys | {"tail_span": None}, tail | keys | {"head_span": None}]
        start, end = min(head["start"], tail["start"]), max(head["end"], tail["end"])
        return [{"start": start, "end": end, "text": self.text[start:end]} | keys]

    def _get_argument(self, span: Span) -> Record:
        """The mention or, if it has been removed, another one of its entity."""
        others = self._spans_by_entity.get(self.mentions[span]["entity"], [span])
        return self.mentions[span if span in self.mentions else others[0]]
