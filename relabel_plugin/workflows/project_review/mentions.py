"""One document's mentions, as the decisions change them."""

from itertools import count

from relabel_plugin.inference.fact_features import get_name_key
from relabel_plugin.io.records import Record
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.workflows.project_review.anchors import Span
from relabel_plugin.workflows.project_review.log import NA, NIL, Entry
from relabel_plugin.workflows.project_review.vocabulary import Vocabulary


class Mentions:
    """`mentions[span]` is the record of any span. `span in mentions` tells whether it is a mention.

    A span that is not, or no longer, has the entity that it had, or that which has its name.
    """

    def __init__(self, entities: list[Record], text: str, vocabulary: Vocabulary) -> None:
        self._text, self._vocabulary = text, vocabulary
        self._records = {(mention["start"], mention["end"]): dict(mention) for mention in entities}
        self.spans = set(self._records)
        self._entity_numbers = count(1 + max((m["entity"] for m in entities), default=-1))

    def __contains__(self, span: Span) -> bool:
        return span in self.spans

    def __getitem__(self, span: Span) -> Record:
        if span not in self._records:
            name = get_name_key(text := self._text[slice(*span)])
            namesakes = (m for m in self._records.values() if get_name_key(m["text"]) == name)
            source = next(namesakes, None) or {
                "type": None,
                "kb_ids": self._vocabulary.ids_by_name.get(name, []),
                "entity": next(self._entity_numbers),
            }
            record = {"start": span[0], "end": span[1], "text": text, "score": 0.0}
            keys = (key for key in ("type", "kb_ids", "entity", "value") if key in source)
            self._records[span] = record | {key: source[key] for key in keys}
        return self._records[span]

    def group_spans(self) -> dict[int, list[Span]]:
        """By entity, in text order."""
        spans: dict[int, list[Span]] = {}
        for span in sorted(self.spans):
            spans.setdefault(self[span]["entity"], []).append(span)
        return spans

    def apply_decision(self, entry: Entry) -> None:
        kind, spans, label = entry.subject.kind, entry.subject.spans, entry.decision.label
        if kind == "fact" and label == NA:
            return
        if kind == "entity" and label == OUTSIDE:
            self.spans.discard(spans[0])
            return
        first, *others = mentions = [self._add_mention(span) for span in spans]
        group = self._list_coreferent(first)
        match kind:
            case "fact":
                for mention, given_type in zip(mentions, entry.types, strict=False):
                    self._set_type([mention], mention["type"] or given_type)
            case "entity":
                self._set_type(group, label)
                first |= {"score": 1.0, "verified": True}
            case "link":
                _update_records(group, kb_ids=[] if label == NIL else [label])
            case "merge":
                group += self._list_coreferent(others[0])
                self._set_type(group, first["type"] or others[0]["type"])
                kb_ids = first.get("kb_ids") or others[0].get("kb_ids", [])
                _update_records(group, entity=first["entity"], kb_ids=kb_ids)
            case "split":
                name, entity = get_name_key(first["text"]), next(self._entity_numbers)
                namesakes = [each for each in group if get_name_key(each["text"]) == name]
                if len(namesakes) < len(group):
                    kb_ids = self._vocabulary.ids_by_name.get(name, [])
                    kb_ids = [each for each in kb_ids if each not in first.get("kb_ids", ())]
                    _update_records(namesakes, entity=entity, kb_ids=kb_ids)
                elif len(group) > 1:
                    _update_records([first], entity=entity, kb_ids=[])

    def _list_coreferent(self, mention: Record) -> list[Record]:
        return [each for each in self._records.values() if each["entity"] == mention["entity"]]

    def _set_type(self, mentions: list[Record], label: str | None) -> None:
        for mention in (each for each in mentions if each["type"] != label):
            mention["type"] = label
            mention.pop("value", None)
            if (value := self._vocabulary.find_value(mention["text"], label)) is not None:
                mention["value"] = value

    def _add_mention(self, span: Span) -> Record:
        """It replaces those that it overlaps, and takes over an entity that has no other."""
        mention = self[span]
        if span not in self.spans:
            for other in sorted(s for s in self.spans if s[0] < span[1] and span[0] < s[1]):
                self.spans.remove(other)
                if len(self._list_coreferent(replaced := self[other])) == 1:
                    replaced["entity"] = mention["entity"]
                    self._set_type([mention], mention["type"] or replaced["type"])
            self.spans.add(span)
            mention["score"] = 1.0
        return mention


def _update_records(records: list[Record], **changes: object) -> None:
    for record in records:
        record |= changes
