import numpy as np

from relabel_plugin.corpus.lexicon import UNKNOWN_INDEX, Lexicon
from relabel_plugin.corpus.vectors import WordVectors


def test_lookup_falls_back_to_lower_case_and_unescaped():
    words = ["Apple", "apple", "(", "zo\u00eb"]
    lexicon = Lexicon.build_frozen(
        WordVectors(words, np.zeros((4, 2), np.float16), {}), np.random.default_rng(0)
    )
    assert lexicon.get_embedding_indices(["Apple", "APPLE", "-LRB-", "pear"]).tolist() == [
        1,
        2,
        3,
        UNKNOWN_INDEX,
    ]
    assert lexicon.get_embedding_indices([" Apple ", "Zoe\u0308"]).tolist() == [1, 4]


def test_only_training_words_are_trainable():
    vectors, counts = np.array([[1], [2]], np.float16), {"Seen": 1, "new": 2, "once": 1}
    lexicon = Lexicon.build_trainable(
        WordVectors(["other", "seen"], vectors, {}), np.random.default_rng(0), counts, 2
    )
    assert (lexicon.words, lexicon.trainable_count) == (["new", "seen", "other"], 3)
    assert lexicon.vectors[2:].tolist() == [[2], [1]]
