"""Mentions that a dictionary matched only because a sentence begins with a capital letter."""

import numpy as np

from relabel_plugin.corpus.arrays import IntArray, Sentences
from relabel_plugin.tasks.ner.ranges import list_range_tokens
from relabel_plugin.tasks.ner.settings import SpanSettings


def trim_common_words(sentences: Sentences, mentions: IntArray, settings: SpanSettings) -> IntArray:
    """`mentions` without an initial word that is mostly in lowercase and unlabelled elsewhere.

    `It` becomes an empty range, and `The Council` becomes `Council`.
    """
    is_initial, is_labelled = np.zeros((2, len(sentences.word_ids) + 1), bool)
    is_initial[sentences.offsets] = is_labelled[list_range_tokens(mentions)] = True
    inner_counts, unlabelled_counts = (
        np.bincount(sentences.word_ids[~mask[:-1]], minlength=len(sentences.words) + 1)
        for mask in (is_initial, is_initial | is_labelled)
    )
    id_by_word = {word: word_id for word_id, word in enumerate(sentences.words)}
    lowercase_ids = [id_by_word.get(w.lower(), -1) if w.istitle() else -1 for w in sentences.words]
    word_ids = sentences.word_ids[mentions[:, 0]]
    lowercase_counts = unlabelled_counts[lowercase_ids][word_ids]
    min_counts = np.maximum(2 * inner_counts[word_ids] + 1, settings.min_lowercase_count)
    is_long = mentions[:, 1] - mentions[:, 0] > 1
    min_counts = np.maximum(min_counts, is_long * settings.function_word_fraction * len(is_initial))
    is_trimmed = is_initial[mentions[:, 0]] & (lowercase_counts >= min_counts)
    if is_trimmed.mean() < settings.min_trimmed_fraction or is_trimmed.all():
        return mentions
    return np.column_stack([mentions[:, 0] + is_trimmed, mentions[:, 1]])
