"""The relation record: a sentence, its head and tail entities, and a relation."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from relabel_plugin.errors import InvalidExampleError, MalformedRecordError
from relabel_plugin.formats.edits import Edit
from relabel_plugin.io.records import Record, omit_keys, validate_record
from relabel_plugin.text import format_1, spans
from relabel_plugin.text.language import DEFAULT_LANGUAGE, parse_language
from relabel_plugin.text.name_search import find_name_spans, select_last_pair
from relabel_plugin.text.spans import Span, select_nearest_pair

NA_NAMES = ("NA", "no_relation", "None", "Other")

EntityKey = str | int


class ArgumentFields(msgspec.Struct, gc=False):
    pos: tuple[int, int] | None = None
    id: str | int | None = None
    name: str | None = None
    type: Any = None  # labels, as a list or joined by `|`; any other value is metadata

    def list_types(self) -> list[str]:
        values = self.type if isinstance(self.type, list) else [self.type]
        parts = (part for value in values if isinstance(value, str) for part in value.split("|"))
        return [label for part in parts if (label := part.strip())]


class RelationRecord(msgspec.Struct, gc=False):
    h: ArgumentFields
    t: ArgumentFields
    token: list[str] | None = None
    tokens: list[str] | None = None  # an alias of `token`
    text: str | None = None
    relation: str | None = None
    verified: bool = False
    language: Any = None

    def get_tokens_or_text(self) -> list[str] | str:
        tokens = self.tokens if self.token is None else self.token
        return spans.select_tokens_or_text(tokens, self.text)


SCHEMA = RelationRecord


class _EntityKeys(msgspec.Struct, kw_only=True):
    h: Record = {}
    t: Record = {}


class _BagLine(_EntityKeys):
    sentences: list[Record]


class Occurrence(NamedTuple):
    """A sentence in which an ordered pair of entities occurs."""

    tokens: list[str]
    spans: tuple[int, int, int, int]  # of the head, then the tail, in tokens
    pair: tuple[EntityKey, EntityKey]
    relation: str | None
    verified: bool
    text: str | None  # the source of `tokens`
    entities: tuple[ArgumentFields, ...] = ()  # the record's head and tail


def expand_bag_record(record: Record) -> Sequence[Record]:
    """The record itself or, if it is a bag, its `sentences`, each with the bag's other keys."""
    if "sentences" not in record or record.keys() & {"token", "tokens", "text"}:
        return (record,)
    bag = validate_record(record, _BagLine)
    if not bag.sentences:
        raise MalformedRecordError("the bag has no sentences")
    shared = omit_keys(record, ("sentences",))
    entities = [validate_record(sentence, _EntityKeys) for sentence in bag.sentences]
    return [
        shared | sentence | {"h": bag.h | local.h, "t": bag.t | local.t}
        for sentence, local in zip(bag.sentences, entities, strict=True)
    ]


def parse_record(record: Record, default_language: str = DEFAULT_LANGUAGE) -> Occurrence:
    """Raises `InvalidExampleError` if an entity's span is invalid or its name is not found."""
    line = validate_record(record, RelationRecord)
    tokens_or_text = line.get_tokens_or_text()
    if isinstance(tokens_or_text, str):
        _resolve_offsets(tokens_or_text, [line.h, line.t])
    heads = _find_entity_spans(tokens_or_text, line.h)
    tails = _find_entity_spans(tokens_or_text, line.t)
    if not (heads and tails):
        tokens, selected = _find_names_inside_tokens(tokens_or_text, line)
    elif isinstance(tokens_or_text, str):
        language = parse_language(line.language, default_language)
        tokens, selected = spans.tokenize_text(tokens_or_text, _select_pair(heads, tails), language)
    elif len(heads) == len(tails) == 1:
        tokens, selected = tokens_or_text, heads + tails
    else:
        tokens, selected = tokens_or_text, list(_select_pair(heads, tails))
    head, tail = selected
    pair = _get_entity_key(line.h, tokens, head), _get_entity_key(line.t, tokens, tail)
    entities = line.h, line.t
    return Occurrence(tokens, head + tail, pair, line.relation, line.verified, line.text, entities)


def standardize_spans(record: Record, convention: str) -> None:
    line = validate_record(record, RelationRecord)
    given = {key: e.pos for key, e in (("h", line.h), ("t", line.t)) if e.pos is not None}
    shifted = spans.shift_spans(line.get_tokens_or_text(), list(given.values()), convention)
    if convention == "characters" and not isinstance(tokens := line.get_tokens_or_text(), str):
        record["token"], shifted = spans.split_on_spaces(" ".join(tokens), shifted)
    for key, span in zip(given, shifted, strict=True):
        record[key]["pos"] = list(span)


def get_original_labels(record: Record, edit: Edit) -> tuple[str, ...]:
    return (label,) if isinstance(label := record.get("original_relation"), str) else ()


def edit_record(record: Record, edits: Iterable[Edit]) -> None:
    """The record keeps its first label as `original_relation`."""
    for edit in edits:
        record.setdefault("original_relation", record["relation"])
        record["relation"] = edit.label or record["relation"]
        edit.write_mark(record)


def _find_entity_spans(tokens_or_text: Sequence[str], entity: ArgumentFields) -> list[Span]:
    if entity.pos is not None:
        spans.check_span(tokens_or_text, entity.pos, entity.name)
        return [entity.pos]
    if entity.name is None:
        raise MalformedRecordError("an entity needs a `pos` or a `name`")
    return find_name_spans(tokens_or_text, entity.name, not format_1.is_release_0_1())


def _select_pair(heads: list[Span], tails: list[Span]) -> tuple[Span, Span]:
    return (select_last_pair if format_1.is_release_0_1() else select_nearest_pair)(heads, tails)


def _resolve_offsets(text: str, entities: list[ArgumentFields]) -> None:
    located = [entity for entity in entities if entity.pos is not None]
    given = [(*entity.pos, entity.name) for entity in located if entity.pos]
    for entity, span in zip(located, spans.resolve_offsets(text, given), strict=True):
        entity.pos = span


def _find_names_inside_tokens(
    tokens_or_text: Sequence[str], line: RelationRecord
) -> tuple[list[str], list[Span]]:
    """Find names that share a token with punctuation, and split that token."""
    text = tokens_or_text if isinstance(tokens_or_text, str) else " ".join(tokens_or_text)
    entity_spans = []
    for entity in (line.h, line.t):
        if entity.pos is None or isinstance(tokens_or_text, str):
            entity_spans.append(_find_entity_spans(text, entity))
        else:
            entity_spans.append([spans.to_character_span(tokens_or_text, entity.pos)])
        if not entity_spans[-1]:
            raise InvalidExampleError("entity not in its sentence", repr(entity.name))
    return spans.split_on_spaces(text, _select_pair(*entity_spans))


def _get_entity_key(entity: ArgumentFields, tokens: list[str], span: Span) -> EntityKey:
    if entity.id is not None and entity.id != "":
        return entity.id
    name = entity.name or " ".join(tokens[span[0] : span[1]])
    return " ".join(unicodedata.normalize("NFC", name).split())
