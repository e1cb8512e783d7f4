"""The record of the `facts` task: a document, its entities, and facts between them."""

from collections.abc import Iterable

import msgspec
from more_itertools import map_reduce

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.edits import Edit
from relabel_plugin.io.records import Record, validate_record
from relabel_plugin.text.spans import Span, shift_spans

NA = "NA"
EntityId = str | int


class EntityFields(msgspec.Struct):
    id: EntityId
    mentions: list[Span]
    type: str | None = None
    score: float = 1.0


class DocumentRecord(msgspec.Struct):
    text: str
    entities: list[EntityFields]
    id: str | int | None = None
    facts: list[tuple[EntityId, str, EntityId]] = []
    verified: list[tuple[EntityId, str, EntityId, bool]] = []  # whether the document states it
    language: str | None = None
    training_only: bool = False  # never held out for dev, as suits a generated document

    def collect_labels(self) -> dict[tuple[str, str], dict[str, bool]]:
        """By head and tail: each label of the pair, and whether it is verified."""
        labels: dict[tuple[str, str], dict[str, bool]] = {}
        for head, relation, tail in self.facts:
            labels.setdefault((str(head), str(tail)), {})[relation] = False
        for head, relation, tail, is_stated in self.verified:
            own = labels.setdefault((str(head), str(tail)), {})
            if is_stated:
                own[relation] = True
            else:
                own.pop(relation, None)
                own[NA] = True
        return {
            pair: {r: v for r, v in own.items() if r != NA} or own for pair, own in labels.items()
        }


SCHEMA = DocumentRecord


def parse_record(record: Record) -> DocumentRecord:
    document = validate_record(record, DocumentRecord)
    ids = {str(entity.id) for entity in document.entities}
    if len(ids) < len(document.entities):
        raise MalformedRecordError("two of `entities` have the same `id`")
    for entity in document.entities:
        for start, end in entity.mentions:
            if not 0 <= start < end <= len(document.text):
                raise MalformedRecordError(
                    f"the mention [{start}, {end}] of the entity {entity.id!r} is not a range in "
                    f"`text`, which has {len(document.text):,} characters"
                )
    if unknown := {name for pair in document.collect_labels() for name in pair} - ids:
        raise MalformedRecordError(f"a fact names {min(unknown)!r}, which is not an entity's `id`")
    return document


def group_entities(mentions: Iterable[Record]) -> list[Record]:
    """From the `entities` of an extracted record. An entity's id is its number, as a string."""
    return [
        {
            "id": str(number),
            "type": group[0]["type"],
            "mentions": [[mention["start"], mention["end"]] for mention in group],
            "score": max(mention["score"] for mention in group),
        }
        for number, group in map_reduce(mentions, lambda mention: mention["entity"]).items()
    ]


def standardize_spans(record: Record, convention: str) -> None:
    document = validate_record(record, DocumentRecord)
    for fields, entity in zip(record["entities"], document.entities, strict=True):
        fields["mentions"] = list(
            map(list, shift_spans(document.text, entity.mentions, convention))
        )


def get_original_labels(record: Record, edit: Edit) -> tuple[str, ...]:
    head, label, tail = edit.fact
    facts = record.get("original_facts", record.get("facts")) or ()
    labels = tuple(relation for h, relation, t in facts if (str(h), str(t)) == (head, tail))
    return (label,) if label in labels else labels[:1] or (NA,)


def edit_record(record: Record, edits: Iterable[Edit]) -> None:
    """The record keeps its first facts as `original_facts`.

    A fact that several windows contain is removed only if none of them keeps it.
    """
    ids = {str(entity["id"]): entity["id"] for entity in record["entities"]}
    facts = [tuple(map(str, fact)) for fact in record.get("facts", ())]
    added: dict[tuple[str, ...], None] = {}
    removed, verified = set(), list(record.get("verified", ()))
    for edit in edits:
        head, given, tail = edit.fact
        label = edit.label or given
        removed.add(edit.fact)
        added[head, label, tail] = None
        if edit.mark == "verified":
            verified += [[ids[head], given, ids[tail], False]] if given not in (label, NA) else []
            verified.append([ids[head], label, ids[tail], True])
    record.setdefault("original_facts", record.get("facts", []))
    kept = dict.fromkeys(fact for fact in facts if fact in added or fact not in removed) | added
    record["facts"] = [[ids[h], label, ids[t]] for h, label, t in kept if label != NA]
    if verified:
        record["verified"] = verified
