"""A first schema, from a table's rows and the names of its relations and types."""

import re
from collections import defaultdict
from collections.abc import Iterable

from more_itertools import map_reduce

from relabel_plugin.inference.mentions import fold_name
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import RelationSchema, Schema, TypeSchema
from relabel_plugin.text.values import infer_value_kind

_PREPOSITIONS = set("about after against as at by for from in into of on to under with".split())
_AUXILIARIES = set("are can did does had has have is may was were".split())
_IRREGULAR_PARTICIPLES = set("born built drawn held known made sold sung written".split())
_IRREGULAR_PAST_FORMS = set("bought built led made met sold taught won wrote".split())
_INTRANSITIVE_FORMS = set("appeared died graduated lived played served studied worked".split())
_STATE_PARTICIPLES = set("associated based headquartered located married owned related".split())
_BARE_COMPLEMENTS = set("adjacent different equal equivalent next part present similar".split())
_PLURAL_NOUNS = set("headquarters languages series species".split())
_SYMMETRIC_NAME = re.compile(
    r"(is |was |has |shares )?(an? )?(spouse|sibling|cousin|partner|friend|colleague|neighbou?r"
    r"|co ?author|synonym|competitor|relative|married|twinned.*|sister city|borders?|adjacent"
    r"|interacts|collaborates|competes|merged with|same as|similar|equivalent)( (of|to|with))?"
)
_TYPE_NOUNS = {"per": "person", "org": "organization", "loc": "location", "num": "number"}
_TYPE_NOUNS |= {"gpe": "country, state or city", "misc": "named thing"}

# A table that lacks half of its facts has the reverse of half of a symmetric relation's rows.
_MIN_REVERSED_FRACTION, _MIN_REVERSED_ROWS = 0.35, 4


def draft_schema(table: KnowledgeBase, language: str) -> Schema:
    pairs_by_relation = defaultdict(set)
    for pair, relations in table.facts.items():
        for relation in relations:
            pairs_by_relation[relation].add(pair)
    names_by_type = defaultdict(list)
    for name, entity_id in table.names:
        for label in table.types.get(entity_id, ()):
            names_by_type[label].append(name)
    return Schema(
        {
            name: _draft_relation(name, pairs, table)
            for name, pairs in sorted(pairs_by_relation.items())
        },
        {
            label: _draft_type(label, names, language)
            for label, names in sorted(names_by_type.items())
        },
    )


def list_draft_warnings(draft: Schema) -> list[str]:
    """Signs of a mistake in the table."""
    warnings = []
    for kind, labels in (("relations", draft.relations), ("types", draft.types)):
        groups = map_reduce(labels, lambda label: re.sub(r"[\s_.-]", "", fold_name(label)))
        warnings += [
            f"The table has the {kind} {' and '.join(map(repr, group))}; "
            "they are learned separately unless it spells them alike"
            for group in groups.values()
            if len(group) > 1
        ]
    return warnings + [
        f"The type {label!r} has numbers, not dates; format its cells as dates"
        for label, entry in draft.types.items()
        if entry.value == "number" and "date" in _split_words(label)
    ]


def describe_relation(name: str) -> str:
    """A phrase that completes "HEAD ... TAIL"."""
    words = _split_words(name)
    first, phrase = words[0], " ".join(words)
    is_participle = first.endswith("ed") or first in _IRREGULAR_PARTICIPLES
    is_verb = bool(re.search(r"[^isu]s$", first)) and first not in _PLURAL_NOUNS
    if first in _AUXILIARIES | _INTRANSITIVE_FORMS or is_verb:
        return phrase
    if words[:2] == ["member", "of"] and len(words) > 2:
        return f"is a member of the {' '.join(words[2:])}"
    if words[-1] not in _PREPOSITIONS:
        is_past = len(words) == 1 and (first.endswith("ed") or first in _IRREGULAR_PAST_FORMS)
        return phrase if is_past else f"has the {phrase}"
    if is_participle:
        return f"{'is' if first in _STATE_PARTICIPLES else 'was'} {phrase}"
    return f"is {phrase if first in _BARE_COMPLEMENTS else _add_article(phrase)}"


def _draft_relation(name: str, pairs: set[tuple[str, str]], table: KnowledgeBase) -> RelationSchema:
    head_types, tail_types = (_list_types(ids, table) for ids in zip(*pairs, strict=True))
    reversed_count = sum((tail, head) in pairs for head, tail in pairs if head != tail)
    has_reverses = reversed_count >= max(_MIN_REVERSED_ROWS, _MIN_REVERSED_FRACTION * len(pairs))
    has_common_type = not (head_types and tail_types and set(head_types).isdisjoint(tail_types))
    has_symmetric_name = bool(_SYMMETRIC_NAME.fullmatch(" ".join(_split_words(name))))
    if is_symmetric := has_reverses or (has_symmetric_name and has_common_type):
        head_types = tail_types = sorted({*head_types, *tail_types})
    return RelationSchema(describe_relation(name), head_types, tail_types, is_symmetric)


def _list_types(entity_ids: Iterable[str], table: KnowledgeBase) -> list[str]:
    """Empty, which permits any type, if most of the entities have none."""
    types = [table.types.get(entity_id, ()) for entity_id in entity_ids]
    return sorted(set().union(*types)) if 2 * sum(map(bool, types)) >= len(types) else []


def _draft_type(label: str, names: list[str], language: str) -> TypeSchema:
    noun = " ".join(_split_words(label))
    return TypeSchema(_add_article(_TYPE_NOUNS.get(noun, noun)), infer_value_kind(names, language))


def _split_words(name: str) -> list[str]:
    """Those of the last part of a path, an IRI or a prefixed name."""
    last_part = re.split(r"[/#:]", name.rstrip("/#:"))[-1]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", last_part).lower())
    return words or [name]


def _add_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeio' else 'a'} {noun}"
