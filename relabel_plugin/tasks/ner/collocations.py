"""How strongly adjacent words are associated. A name rarely ends between two such words."""

import numpy as np

from relabel_plugin.corpus.arrays import Sentences, make_id_map

_MIN_PAIR_COUNT = 2


def compute_cohesion(sentences: Sentences) -> np.ndarray:
    """(tokens + 1,): the normalized pointwise mutual information across each token boundary.

    It is 0 between sentences and for a rare pair. Case is ignored, and a sentence counts once.
    """
    id_map = make_id_map()
    word_ids = np.array([id_map[word.lower()] for word in sentences.words])[sentences.word_ids]
    is_first_copy = sentences.canonical_sentence_ids == np.arange(len(sentences.lengths))
    weights = is_first_copy.repeat(sentences.lengths)
    ends = np.setdiff1d(np.arange(len(word_ids)), sentences.offsets, assume_unique=True)
    left, right = word_ids[ends - 1], word_ids[ends]
    pair_ids = np.unique(left * len(id_map) + right, return_inverse=True)[1]
    pair_counts = np.bincount(pair_ids, weights[ends])[pair_ids]
    word_counts, total = np.bincount(word_ids, weights), weights.sum()
    information = np.log(pair_counts * total / word_counts[left] / word_counts[right])
    cohesion = np.zeros(len(word_ids) + 1, np.float32)
    cohesion[ends] = information / np.log(total / pair_counts) * (pair_counts >= _MIN_PAIR_COUNT)
    return cohesion
