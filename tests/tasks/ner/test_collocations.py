import math
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.corpus.arrays import SentencesBuilder
from relabel_plugin.tasks.ner.collocations import compute_cohesion


def compute_for_texts(texts):
    builder = SentencesBuilder()
    for text in texts:
        builder.add_sentence(list(text))
    return compute_cohesion(builder.build()).tolist()


def test_words_that_only_occur_together_have_cohesion_1():
    assert compute_for_texts(["xab", "ABy"]) == pytest.approx([0, 0, 1, 0, 1, 0, 0])


@given(st.lists(st.text("abcA", max_size=6), min_size=1).filter(any))
def test_cohesion_equals_its_definition(texts):
    distinct = [text.lower() for text in set(texts)]
    words = Counter("".join(distinct))
    pairs = Counter(pair for text in distinct for pair in pairwise(text))
    expected, total = [], words.total()
    for text in filter(None, texts):
        expected.append(0)
        for left, right in pairwise(text.lower()):
            joint = pairs[left, right] / total
            information = math.log(joint / (words[left] / total) / (words[right] / total))
            expected.append(information / -math.log(joint) if pairs[left, right] > 1 else 0)
    assert compute_for_texts(texts) == pytest.approx([*expected, 0], abs=1e-5)
