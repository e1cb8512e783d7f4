import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.data.arrays import SentencesBuilder
from relabel_plugin.tasks.ner.common_words import trim_common_words
from relabel_plugin.tasks.ner.posterior import GivenMentions, compute_posterior, estimate_coverage


def select_spans(scores, mentions, is_trusted=False):
    """The entities of the posterior. Classes are O, a and b; `scores` are of a and b by span."""
    ranges, logits = np.array(list(scores)), torch.tensor([[0.0, *s] for s in scores.values()])
    candidates = torch.tensor([[False, True, False]] * len(mentions))
    trusted = torch.tensor([is_trusted] * len(mentions))
    posterior = compute_posterior(
        ranges,
        logits,
        GivenMentions(np.array(mentions), candidates, trusted, torch.zeros(3, dtype=bool)),
        0,
    )
    assert posterior.sum(1).tolist() == pytest.approx([1] * len(scores), abs=1e-5)
    rows = zip(scores, posterior, strict=True)
    return {span: "ab"[row[1:].argmax()] for span, row in rows if row[0] < 0.5}


def test_posterior_extends_adds_removes_and_retypes():
    scores = {
        (0, 1): (2, -9), (0, 2): (3, -9),  # a name that was cut short
        (3, 4): (-9, 3),  # an unmarked name
        (5, 6): (-9, -9),  # a false match
        (7, 8): (-3, 4),  # a wrong type
        (9, 10): (-1, -9), (11, 12): (-1, -9),  # equally doubtful; only the first is given
    }  # fmt: skip
    entities = select_spans(scores, [(0, 1), (5, 6), (7, 8), (9, 10)])
    assert entities == {(0, 2): "a", (3, 4): "b", (7, 8): "b", (9, 10): "a"}


def test_trusted_mention_is_unchanged():
    assert select_spans({(0, 1): (-9, 5), (0, 2): (9, 9)}, [(0, 1)], True) == {(0, 1): "a"}


@given(st.lists(st.tuples(*[st.floats(-8, 8)] * 2), min_size=9, max_size=9))
def test_entities_are_disjoint(scores):
    spans = [(start, start + length) for start in range(3) for length in (1, 2, 3)]
    entities = select_spans(dict(zip(spans, scores, strict=True)), [(1, 3)])
    tokens = [index for span in entities for index in range(*span)]
    assert len(tokens) == len(set(tokens))


def test_trust_grows_with_agreement():
    ranges, scores = np.arange(98)[:, None] + [0, 1], np.ones(98)
    assert estimate_coverage(ranges, scores, np.arange(98) < 40)[1] == 0
    expected = 1.5 * np.log(9 / (65 / 35))
    assert estimate_coverage(ranges, scores, np.arange(98) < 89)[1] == pytest.approx(expected)


def test_long_spans_are_favored_where_fewer_are_given():
    ranges = 2 * np.arange(16)[:, None] + np.array([(0, 1)] * 8 + [(0, 2)] * 8)
    is_given = np.arange(16) % 8 < np.repeat([7, 3], 8)  # smoothed, 8 / 10 and 4 / 10
    assert estimate_coverage(ranges, np.ones(16), is_given)[0] == pytest.approx(1 + 2 * np.log(2))


def test_sentence_initial_common_words_are_trimmed():
    builder = SentencesBuilder()
    for text in ["It fell", "The Council met", "Oslo froze", *["so it hit the wall"] * 3]:
        builder.add_sentence(text.split())
    trimmed = trim_common_words(builder.build(), np.array([(0, 1), (2, 4), (5, 6)]))
    assert trimmed.tolist() == [[1, 1], [3, 4], [5, 6]]
