"""Labelling the names that a corpus omits with a pretrained tagger, where it fits the labels."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from relabel_plugin.errors import InputError
from relabel_plugin.runs.entity_settings import EntitySettings

logger = logging.getLogger(__name__)

TYPE_SEPARATOR = "|"  # no type of a table contains it

TaggerClass = tuple[str, bool]  # the tagger's label, and whether the name has several tokens


class LabeledSentence(NamedTuple):
    tokens: list[str]
    mentions: list[tuple[int, int, str]]  # start, end and type

    def get_name(self, start: int, end: int) -> str:
        return " ".join(self.tokens[start:end])


class EntityTeacher:
    """A NER predictor with the corpus's types. An entity's `type` joins its candidate types.

    types_by_class: see `map_classes`. The tagger's other classes are dropped.
    """

    language = "en"

    def __init__(self, tagger: Any, types_by_class: dict[TaggerClass, tuple[str, ...]]) -> None:
        self._tagger, self._types_by_class = tagger, types_by_class
        self.types = {label for labels in types_by_class.values() for label in labels}

    def predict_tokens(self, sentences: Iterable[list[str]]) -> list[list[Any]]:
        return [
            [
                replace(entity, type=TYPE_SEPARATOR.join(labels))
                for entity in entities
                if (labels := self._types_by_class.get(_get_class(entity)))
            ]
            for entities in self._tagger.predict_tokens(sentences)
        ]


def load_teacher(
    sentences: Iterable[LabeledSentence],
    settings: EntitySettings,
    types: set[str] | None = None,
) -> EntityTeacher | None:
    """`None` if `settings.tagger` is unavailable, or finds none of the types of `sentences`.

    types: use only the tagger's classes that stand for none but these.
    """
    if not (settings.tagger and (probes := select_probes(sentences, settings))):
        return None
    from relabel_plugin.tasks.ner.tagger import PretrainedTagger  # imports torch

    try:
        tagger = PretrainedTagger(settings.tagger)
    except InputError as error:
        logger.warning(f"Labelling entities without a tagger: {error}")
        return None
    types_by_class = {
        tagger_class: labels
        for tagger_class, labels in map_classes(probes, tagger, settings).items()
        if types is None or types.issuperset(labels)
    }
    return EntityTeacher(tagger, types_by_class) if types_by_class else None


def select_probes(
    sentences: Iterable[LabeledSentence], settings: EntitySettings
) -> list[LabeledSentence]:
    """Sentences with a sample of the distinct names of each type that is written with capitals."""
    probes_by_type: defaultdict[str, dict[str, LabeledSentence]] = defaultdict(dict)
    is_capitalized: defaultdict[str, list[bool]] = defaultdict(list)
    for sentence in sentences:
        for start, end, label in sentence.mentions:
            name = sentence.get_name(start, end)
            is_capitalized[label].append(name[0].isupper())
            if len(probes_by_type[label]) < settings.probes_per_type:
                probes_by_type[label].setdefault(name, sentence)
    probes = {
        id(sentence): sentence
        for label, by_name in probes_by_type.items()
        if sum(is_capitalized[label]) >= settings.min_agreement * len(is_capitalized[label])
        for sentence in by_name.values()
    }
    return list(probes.values())


def map_classes(
    probes: Sequence[LabeledSentence], tagger: Any, settings: EntitySettings
) -> dict[TaggerClass, tuple[str, ...]]:
    """The corpus's types that each class of the tagger stands for, by the names that both find.

    A type takes part if the tagger finds most of its names, and a class if most of its names
    have such types.
    """
    names, found_names = defaultdict(set), defaultdict(set)  # by type
    agreements: set[tuple[TaggerClass, str, str]] = set()  # with the type and the name
    results = tagger.predict_tokens([sentence.tokens for sentence in probes])
    for sentence, entities in zip(probes, results, strict=True):
        for start, end, label in sentence.mentions:
            name = sentence.get_name(start, end)
            names[label].add(name)
            for entity in entities:
                if entity.start <= start and end <= entity.end:
                    found_names[label].add(name)
                if (entity.start, entity.end) == (start, end):
                    agreements.add((_get_class(entity), label, name))
    known_types = {
        label
        for label, found in found_names.items()
        if len(found) >= settings.min_agreement * len(names[label])
    }
    counts: defaultdict[Any, Counter[str]] = defaultdict(Counter)  # by class, and by label alone
    for tagger_class, label, _ in agreements:
        counts[tagger_class][label] += 1
        counts[tagger_class[0]][label] += 1
    types_by_class = {}
    for tagger_class in ((c[0], is_long) for c, *_ in agreements for is_long in (False, True)):
        is_frequent = counts[tagger_class].total() >= settings.min_class_names
        type_counts = counts[tagger_class if is_frequent else tagger_class[0]]
        min_count = settings.min_type_fraction * max(type_counts.values())
        labels = sorted(x for x in known_types if type_counts[x] >= min_count)
        agreed_count = sum(type_counts[label] for label in labels)
        if agreed_count >= max(
            settings.min_agreement * type_counts.total(), settings.min_class_names
        ):
            types_by_class[tagger_class] = tuple(labels)
    return types_by_class


def _get_class(entity: Any) -> TaggerClass:
    return entity.type, entity.end - entity.start > 1
