"""Completing the given mentions of a NER corpus with those of a pretrained tagger."""

import logging
from collections.abc import Iterator

import numpy as np
import torch
from more_itertools import chunked
from torch import Tensor
from torch.nn import functional

from relabel_plugin.corpus.arrays import IntArray, Sentences, lengths_to_offsets
from relabel_plugin.io.progress import make_progress_bar
from relabel_plugin.nn.pretrained import is_english_text
from relabel_plugin.runs.entity_settings import EntitySettings
from relabel_plugin.tasks.ner import ranges as span_ranges
from relabel_plugin.tasks.ner.corpus import SpanCorpus
from relabel_plugin.tasks.ner.posterior import GivenMentions
from relabel_plugin.tasks.ner.settings import SpanSettings
from relabel_plugin.tasks.ner.teacher import (
    TYPE_SEPARATOR,
    EntityTeacher,
    LabeledSentence,
    load_teacher,
)

logger = logging.getLogger(__name__)

_SENTENCES_PER_CHUNK = 256
# For a narrower type, such as "company", the default tagger would label too much.
_GENERAL_TYPES = {
    *("per", "pers", "person", "people", "misc", "miscellaneous"),
    *("org", "organization", "organisation", "loc", "location", "place"),
}


def add_tagged_mentions(
    given: GivenMentions, corpus: SpanCorpus, classes: list[str], settings: SpanSettings
) -> GivenMentions:
    """`given` itself if no tagger fits its types, or if the tagger finds little that it lacks."""
    sentences, teacher_settings, types = corpus.sentences, EntitySettings(), set(classes)
    if settings.tagger == "auto":
        types = {label for label in types if label.strip("/").lower() in _GENERAL_TYPES}
        if not is_english_text(sentences.count_words(np.arange(len(sentences.lengths)))):
            return given
    else:
        teacher_settings.tagger = "" if settings.tagger == "none" else settings.tagger
    probes = _iter_probes(given, sentences, classes)
    teacher = load_teacher(probes, teacher_settings, types) if types else None
    if teacher is None:
        return given
    ranges, candidates = _tag_sentences(teacher, sentences, classes)
    if 1 - _find_overlapping(ranges, given.ranges).mean() < settings.min_unmarked_fraction:
        return given
    logger.info(f"{teacher_settings.tagger} also labels {', '.join(sorted(teacher.types))}")
    is_unknown_type = torch.tensor([label not in teacher.types for label in classes])
    is_protected = given.is_fixed | (given.candidates & is_unknown_type).any(1)
    return _merge_mentions(given, is_protected.numpy(), ranges, candidates, corpus)


def _merge_mentions(
    given: GivenMentions,
    is_protected: np.ndarray,
    ranges: IntArray,
    candidates: Tensor,
    corpus: SpanCorpus,
) -> GivenMentions:
    """Tagged names replace the unprotected mentions that they overlap.

    A capitalized word that the tagger rejects, such as a month, is dropped.
    """
    tagged_keys, given_keys = map(span_ranges.encode_ranges, (ranges, given.ranges))
    _, tagged_rows, given_rows = np.intersect1d(tagged_keys, given_keys, return_indices=True)
    candidates[tagged_rows] |= given.candidates[given_rows]
    verified_keys = np.sort(span_ranges.encode_ranges(corpus.ranges[corpus.verified]))
    is_added = ~_find_overlapping(ranges, given.ranges[is_protected])
    is_added &= ~span_ranges.match_ranges(ranges, verified_keys)
    words, word_ids = corpus.sentences.words, corpus.sentences.word_ids[given.ranges[:, 0]]
    is_lowercase = np.array([words[word_id].islower() for word_id in word_ids])
    is_kept = is_protected | is_lowercase | (np.diff(given.ranges)[:, 0] > 1)
    is_kept &= ~_find_overlapping(given.ranges, ranges[is_added])
    all_ranges = np.vstack([given.ranges[is_kept], ranges[is_added]])
    order = all_ranges[:, 0].argsort()
    return GivenMentions(
        all_ranges[order],
        torch.cat([given.candidates[is_kept], candidates[is_added]])[order],
        functional.pad(given.is_fixed[is_kept], (0, int(is_added.sum())))[order],
        given.is_rare_class,
    )


def _iter_probes(
    given: GivenMentions, sentences: Sentences, classes: list[str]
) -> Iterator[LabeledSentence]:
    """One for each mention and each of its candidate types."""
    indices = sentences.find_sentence_indices(given.ranges[:, 0])
    spans = (given.ranges - sentences.offsets[indices, None]).tolist()
    for row, column in given.candidates.nonzero().tolist():
        start, end = spans[row]
        yield LabeledSentence(sentences.get_tokens(indices[row]), [(start, end, classes[column])])


def _tag_sentences(
    teacher: EntityTeacher, sentences: Sentences, classes: list[str]
) -> tuple[IntArray, Tensor]:
    """The (names, 2) ranges, and their (names, classes) candidate types."""
    ranges, candidates = [], []
    chunks = list(chunked(np.flatnonzero(sentences.lengths), _SENTENCES_PER_CHUNK))
    for indices in make_progress_bar(chunks, "Tagging", unit="chunk"):
        results = teacher.predict_tokens(map(sentences.get_tokens, indices))
        for offset, entities in zip(sentences.offsets[indices], results, strict=True):
            for entity in entities:
                ranges.append((offset + entity.start, offset + entity.end))
                candidates.append([label in entity.type.split(TYPE_SEPARATOR) for label in classes])
    return np.array(ranges), torch.tensor(candidates)


def _find_overlapping(ranges: IntArray, others: IntArray) -> np.ndarray:
    """(ranges,): whether each shares a token with one of `others`."""
    tokens, other_tokens = map(span_ranges.list_range_tokens, (ranges, others))
    counts = lengths_to_offsets(np.isin(tokens, other_tokens).astype(np.int64))
    return np.diff(counts[lengths_to_offsets(np.diff(ranges)[:, 0])]) > 0
