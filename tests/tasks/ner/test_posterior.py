import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.corpus.arrays import SentencesBuilder
from relabel_plugin.tasks.ner.common_words import trim_common_words
from relabel_plugin.tasks.ner.posterior import GivenMentions, compute_posterior
from relabel_plugin.tasks.ner.settings import SpanSettings


def select_spans(scores, mentions, is_fixed=False):
    """The entities of the posterior. Classes are O, a and b; `scores` are of a and b by span."""
    ranges, logits = np.array(list(scores)), torch.tensor([[0.0, *s] for s in scores.values()])
    candidates = torch.tensor([[False, True, False]] * len(mentions))
    fixed_mask = torch.tensor([is_fixed] * len(mentions))
    posterior = compute_posterior(
        ranges,
        logits,
        GivenMentions(np.array(mentions), candidates, fixed_mask, torch.zeros(3, dtype=bool)),
        0,
        SpanSettings(),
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


def test_fixed_mask_mention_is_unchanged():
    assert select_spans({(0, 1): (-9, 5), (0, 2): (9, 9)}, [(0, 1)], True) == {(0, 1): "a"}


@given(st.lists(st.tuples(*[st.floats(-8, 8)] * 2), min_size=9, max_size=9))
def test_entities_are_disjoint(scores):
    spans = [(start, start + length) for start in range(3) for length in (1, 2, 3)]
    entities = select_spans(dict(zip(spans, scores, strict=True)), [(1, 3)])
    tokens = [index for span in entities for index in range(*span)]
    assert len(tokens) == len(set(tokens))


def count_entities(given_spans, unmarked_spans, logit):
    """How many of `unmarked_spans`, whose score is `logit`, the posterior makes entities."""
    scores = dict.fromkeys(given_spans, (5, -9)) | dict.fromkeys(unmarked_spans, (logit, -9))
    return len(select_spans(scores, given_spans).keys() & unmarked_spans)


@pytest.mark.parametrize(("given_count", "expected"), [(5, 5), (95, 0)])
def test_unmarked_names_are_added_only_where_many_are_unmarked(given_count, expected):
    spans = [(2 * index, 2 * index + 1) for index in range(given_count + 5)]
    assert count_entities(spans[5:], spans[:5], logit=2) == expected


@pytest.mark.parametrize(("given_length", "expected"), [(1, 10), (2, 0)])
def test_doubtful_long_names_are_added_only_where_given_names_are_short(given_length, expected):
    given_spans = [(3 * index, 3 * index + given_length) for index in range(10)]
    long_spans = [(3 * index, 3 * index + 2) for index in range(10, 20)]
    assert count_entities(given_spans, long_spans, logit=-1) == expected


def test_sentence_initial_common_words_are_trimmed():
    builder = SentencesBuilder()
    for text in ["It fell", "The Council met", "Oslo froze", *["so it hit the wall"] * 3]:
        builder.add_sentence(text.split())
    trimmed = trim_common_words(builder.build(), np.array([(0, 1), (2, 4), (5, 6)]), SpanSettings())
    assert trimmed.tolist() == [[1, 1], [3, 4], [5, 6]]
