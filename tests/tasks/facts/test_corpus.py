from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.corpus.base import split_train_dev
from relabel_plugin.errors import MalformedRecordError
from tests.tasks.facts.helpers import build_corpus, list_facts, make_document

TEXT = "Ada was born in Oslo. She married Ben. Ada still lives in Oslo."
TYPES = {"Ada": "person", "Oslo": "city", "Ben": "person"}


def test_builder_pairs_entities_across_sentences_by_schema():
    facts = [["Ada", "born_in", "Oslo"], ["Ada", "lives_in", "Oslo"], ["Ben", "spouse", "Ada"]]
    corpus = build_corpus(make_document(TEXT, TYPES, [*facts, ["Oslo", "born_in", "Ada"]]))
    assert list_facts(corpus) == [
        ("Ada", "born_in", "Oslo"),
        ("Ada", "lives_in", "Oslo"),
        ("Ada", "spouse", "Ben"),
        ("Ben", "NA", "Oslo"),
        ("Ben", "spouse", "Ada"),
    ]
    assert corpus.unpaired_fact_count == 1
    split = corpus.make_evaluation_split(np.arange(len(corpus)))
    assert len(split.corpus) == 4
    assert split.corpus.get_candidates(0) == ("born_in", "lives_in")


def test_builder_lets_verified_answers_override_the_table():
    verified = [["Ada", "born_in", "Oslo", False], ["Ben", "lives_in", "Oslo", True]]
    corpus = build_corpus(
        make_document(TEXT, TYPES, [["Ada", "born_in", "Oslo"]], verified=verified)
    )
    assert [corpus.get_fact(i) for i in np.flatnonzero(corpus.verified)] == [
        ("Ada", "NA", "Oslo"),
        ("Ben", "lives_in", "Oslo"),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"facts": [["Ada", "spouse", "Cy"]]}, "'Cy', which is not an entity"),
        ({"entities": [{"id": 1, "mentions": [[60, 99]]}]}, r"\[60, 99\].* 63 characters"),
        ({"entities": [{"id": 1, "mentions": []}, {"id": "1", "mentions": []}]}, "same `id`"),
    ],
)
def test_builder_rejects_inconsistent_record(change, message):
    with pytest.raises(MalformedRecordError, match=message):
        build_corpus(make_document(TEXT, TYPES) | change)


def test_split_never_holds_out_training_only_documents():
    corpus = build_corpus(*(make_document(TEXT, TYPES, training_only=i % 2 > 0) for i in range(80)))
    _, dev_indices = split_train_dev(corpus, 0.4, 1000)
    assert set(corpus.get_document_indices()[dev_indices] % 2) == {0}


NAMES = ["Ada", "Ben", "Cy", "Dora", "Eli", "Fay"]
sentences = st.lists(st.sampled_from([*NAMES, "met", "often"]), max_size=5)


@given(st.lists(sentences, min_size=1, max_size=25), st.integers(24, 60), st.integers(15, 40))
def test_windows_cover_adjacent_sentences_with_exact_mentions(words, max_tokens, max_mentions):
    text = " ".join(" ".join(["Then", *own, "left."]) for own in words)
    document = make_document(text, dict.fromkeys(NAMES))
    corpus = build_corpus(document, schema={}, max_tokens=max_tokens, max_mentions=max_mentions)
    pairs = {(head, tail) for head, _, tail in list_facts(corpus)}
    for first, second in zip(words, [*words[1:], []], strict=True):
        assert set(permutations({*first, *second} & set(NAMES), 2)) <= pairs
    assert corpus.sentences.lengths.max(initial=0) <= max_tokens
    for index in range(len(corpus)):
        head, _, tail = corpus.get_fact(index)
        for occurrence in corpus.serialize_sentences(index):
            assert [occurrence["text"][a:b] for a, b in occurrence["spans"]] == [head, tail]


def test_corpus_grows_linearly_with_document_length():
    def count_pairs(sentence_count):
        names = [f"P{index}" for index in range(sentence_count)]
        text = " ".join(f"Then {name} spoke at some length." for name in names)
        return len(build_corpus(make_document(text, dict.fromkeys(names, "person"))))

    assert 3.8 < count_pairs(1200) / count_pairs(300) < 4.3


def test_find_occurrences_returns_closest_mentions_first():
    corpus = build_corpus(make_document("Ada sang for hours. Ben met Ada. Then Ben left.", TYPES))
    [index] = [i for i in range(len(corpus)) if corpus.get_fact(i)[0] == "Ada"]
    mentions, counts = corpus.find_occurrences(np.array([index]), 2)
    assert corpus.mention_tokens[mentions, 0].tolist() == [[7, 5], [7, 10]]
    assert counts.tolist() == [2]
