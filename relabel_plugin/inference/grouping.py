"""Grouping the mentions of a document into entities, and linking those to the table."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from relabel_plugin.inference.mentions import TokenizedSentence, TokenMention, get_terminal_types
from relabel_plugin.kb.linker import Linker
from relabel_plugin.text.names import MAX_NAMESAKES, PersonName, parse_person_name


@dataclass(eq=False, slots=True)
class _Group:
    """The mentions of one name, in all its spellings."""

    name: str
    ids: tuple[str, ...]
    mentions: list[TokenMention] = field(default_factory=list)
    parent: "_Group | None" = None  # that of the full name

    def get_root(self) -> "_Group":
        group = self
        while group.parent is not None:
            group = group.parent
        return group

    def attach(self, full_name: "_Group") -> None:
        root, parent = self.get_root(), full_name.get_root()
        if root is not parent:
            root.parent, parent.ids = parent, parent.ids or root.ids


def group_mentions(
    sentences: list[TokenizedSentence], acronyms: Mapping[str, str], linker: Linker
) -> None:
    """Set each mention's `entity`. The mentions of an entity get the same ids and type."""
    by_name: defaultdict[tuple[str, tuple[str, ...]], list[TokenMention]] = defaultdict(list)
    entities: defaultdict[Hashable, list[TokenMention]] = defaultdict(list)
    for sentence in sentences:
        for m in sentence.mentions:
            if m.value is None:
                by_name[sentence.get_name(m.start, m.end), m.kb_ids].append(m)
            else:
                entities["value", m.value].append(m)
    groups_by_name = _group_spellings(by_name, acronyms, linker)
    groups = list(dict.fromkeys(groups_by_name.values()))
    by_text = {name: group for (name, _), group in groups_by_name.items()}
    _group_people(groups, linker)
    for acronym, name in acronyms.items():
        if acronym in by_text and name in by_text:
            by_text[acronym].attach(by_text[name])
    ids_by_key: dict[Hashable, tuple[str, ...]] = {}
    for group in groups:
        root = group.get_root()
        key: Hashable = root.ids or root
        entities[key].extend(group.mentions)
        ids_by_key[key] = root.ids
    for index, (key, mentions) in enumerate(entities.items()):
        if key in ids_by_key and (len(mentions) > 1 or mentions[0].kb_ids != ids_by_key[key]):
            _unify_mentions(mentions, ids_by_key[key], linker)
        for mention in mentions:
            mention.entity = index
    numbers: dict[int, int] = {}  # in the order of the first mentions
    for sentence in sentences:
        for mention in sentence.mentions:
            mention.entity = numbers.setdefault(mention.entity, len(numbers))


def _group_spellings(
    by_name: Mapping[tuple[str, tuple[str, ...]], list[TokenMention]],
    acronyms: Mapping[str, str],
    linker: Linker,
) -> dict[tuple[str, tuple[str, ...]], _Group]:
    """Names that the table gives different ids stay apart."""
    groups, by_key = {}, dict[str, _Group]()
    needs_keys = not all(ids for _, ids in by_name)
    for (name, ids), mentions in sorted(by_name.items(), key=lambda item: not item[0][1]):
        key = linker.make_key(name, mentions[0].type) if needs_keys else name
        if ids or key not in by_key:
            linked_ids = ids or (
                () if name in acronyms else linker.link_name(name, mentions[0].type)
            )
            by_key.setdefault(key, group := _Group(name, linked_ids))
        else:
            group = by_key[key]
        group.mentions += mentions
        groups[name, ids] = group
    return groups


def _group_people(groups: list[_Group], linker: Linker) -> None:
    """Attach a short name to the one person of the document whom it fits."""
    people, single_words = [], []
    for group in groups:
        person = linker.parse_person(group.name, group.mentions[0].type)
        if person and person.given_names:
            people.append((person, group))
        elif person or not group.ids or _is_predicted_person(group, linker):
            single_words.append(group)
    people.sort(key=lambda item: (-len(item[0].given_names), -len(item[1].name)))
    by_surname: defaultdict[str, list[tuple[list[PersonName], _Group]]] = defaultdict(list)
    for person, group in people:
        namesakes = by_surname[person.surname]
        fitting = [
            (variants, other)
            for variants, other in namesakes[:MAX_NAMESAKES]
            if all(map(person.is_variant, variants))
            and not (group.ids and other.ids and group.ids != other.ids)
        ]
        if len(fitting) == 1:
            fitting[0][0].append(person)
            group.attach(fitting[0][1])
        elif not fitting:
            namesakes.append(([person], group))
    _link_people((item for items in by_surname.values() for item in items), linker)
    by_given_name = defaultdict(list)
    for variants, group in (item for items in by_surname.values() for item in items):
        by_given_name[variants[0].given_names[0]].append((variants, group))
    for group in single_words if people else ():
        word = parse_person_name(group.name)
        if word and not word.given_names:
            is_person = linker.is_person_type(group.mentions[0].type)
            fitting = (
                by_surname.get(word.surname) or by_given_name.get(word.surname, []) * is_person
            )
            if len({other.ids or other for _, other in fitting[:MAX_NAMESAKES]}) == 1:
                group.attach(fitting[0][1])


def _link_people(people: Iterable[tuple[list[PersonName], _Group]], linker: Linker) -> None:
    """A row of the table that fits several people of the document is linked to none of them."""
    claims = defaultdict(list)
    for variants, group in people:
        claims[group.ids or linker.link_person(variants[0])].append(group)
    for ids, groups in claims.items():
        if len(groups) == 1:
            groups[0].ids = ids


def _is_predicted_person(group: _Group, linker: Linker) -> bool:
    return any(linker.is_person_type(mention.predicted_type) for mention in group.mentions)


def _unify_mentions(mentions: list[TokenMention], ids: tuple[str, ...], linker: Linker) -> None:
    """The type is the table's, or that with the most votes; a long name's vote counts more."""
    kb_types = get_terminal_types(ids, linker.knowledge_base)
    votes: dict[str | None, float] = dict.fromkeys(kb_types, 0.0)
    for mention in mentions:
        if mention.type in kb_types or not kb_types:
            weight = mention.score * (mention.end - mention.start) ** 2
            votes[mention.type] = votes.get(mention.type, 0.0) + weight
    label = max(votes, key=votes.__getitem__)
    for mention in mentions:
        mention.type, mention.kb_ids, mention.kb_types = label, ids, kb_types
