import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.corpus.parser import NewLabels
from relabel_plugin.formats.mention_records import edit_record
from relabel_plugin.tasks.ner.formats import NerParser, SpanCorpusBuilder


def make_record(sentence, *mentions):
    annotations = [
        {"start": start, "end": end, "labels": [label]} for start, end, label in mentions
    ]
    return {"tokens": sentence.split(), "mentions": annotations}


def build_corpus(*records):
    builder = SpanCorpusBuilder()
    for line_number, record in enumerate(records, 1):
        builder.add_record(line_number, record)
    return builder.build()


def apply_decisions(records, decisions, inferred=()):
    """`decisions` and `inferred` are labels by example id."""
    labels = dict(inferred) | decisions
    references = [ExampleReference(key, label) for key, label in labels.items()]
    corpus = build_corpus(*records).add_referenced_examples(references)
    ids = [corpus.get_example_id(index) for index in range(len(corpus))]
    index_sets = ({ids.index(key) for key in keys} for keys in (decisions, inferred))
    new_labels = NewLabels(corpus, {ids.index(key): x for key, x in labels.items()}, *index_sets)
    records = copy.deepcopy(records)
    for record, edits in NerParser().iter_edits(new_labels, records, normalize=False):
        edit_record(record, [edit for edit in edits.values() if edit.label or edit.mark])
    return records


def list_spans(record, key="mentions"):
    return [(m["start"], m["end"], m["labels"][-1]) for m in record.get(key, ())]


RECORDS = [make_record("Ilva Renn left It", (0, 1, "city"), (3, 4, "film")), make_record("To Oslo")]


def test_corrections_add_resize_and_remove_mentions():
    first, second = apply_decisions(RECORDS, {"0:0-2": "person", "0:3-4": "O", "1:1-2": "city"})
    assert list_spans(first) == [(0, 2, "person")]
    assert list_spans(first, "non_entities") == [(0, 1, "O"), (3, 4, "O")]
    assert [m["original_labels"] for m in first["non_entities"]] == [["city"], ["film"]]
    assert second["mentions"] == [
        {"start": 1, "end": 2, "labels": ["city"], "original_labels": ["O"], "verified": True}
    ]


def test_rejected_span_stays_verified_in_corrected_corpus():
    corpus = build_corpus(*apply_decisions(RECORDS, {"0:3-4": "O", "1:0-1": "O"}))
    labels = {corpus.get_example_id(i): x for i, x in corpus.get_verified_labels().items()}
    assert labels == {"0:3-4": "O", "1:0-1": "O"}


def test_decided_mention_takes_precedence_over_inferred_one():
    first, _ = apply_decisions(RECORDS, {"0:0-1": "city"}, {"0:0-2": "person"})
    assert list_spans(first) == [(0, 1, "city"), (3, 4, "film")]


def test_added_mention_of_text_record_has_character_offsets():
    record = {"text": "😀  Ada\r\nsaw Oslo.", "mentions": [{"start": 3, "end": 6, "labels": ["p"]}]}
    [corrected] = apply_decisions([record], {"0:3-4": "city"})
    assert list_spans(corrected) == [(3, 6, "p"), (12, 16, "city")]


def test_reference_follows_its_text_to_another_line():
    reference = ExampleReference("0:1-2", "city", "To Oslo", ((3, 7),))
    corpus = build_corpus(*RECORDS).add_referenced_examples([reference])
    [[index]] = corpus.find_examples([reference])
    assert corpus.get_example_id(index) == "1:1-2"


@pytest.mark.parametrize("example_id", ["2:0-1", "1:0-3", "1:1-1", "m1", 7])
def test_invalid_reference_adds_no_example(example_id):
    references = [ExampleReference(example_id, "city")]
    assert build_corpus(*RECORDS).add_referenced_examples(references).find_examples(references) == [
        []
    ]


def test_nested_mention_is_skipped_and_preserved():
    record = make_record("Bank of Oslo", (2, 3, "city"), (0, 3, "company"))
    corpus = build_corpus(record)
    assert corpus.spans.tolist() == [[0, 3]]
    assert corpus.skipped_rows.count_by_cause() == {"span overlaps another mention": 1}
    [corrected] = apply_decisions([record], {"0:0-3": "bank"})
    assert list_spans(corrected) == [(2, 3, "city"), (0, 3, "bank")]


def test_evaluation_split_covers_sentences_without_mentions():
    split = build_corpus(*RECORDS).make_evaluation_split(np.arange(2))
    labels = [split.corpus.get_candidates(index)[0] for index in split.example_indices]
    assert labels == ["city", "O", "O", "film", "O", "O"]


SPANS = st.tuples(st.integers(0, 4), st.integers(1, 2)).map(lambda s: f"0:{s[0]}-{s[0] + s[1]}")


@given(st.dictionaries(SPANS, st.sampled_from(["O", "a", "b"])))
def test_inferred_labels_leave_mentions_disjoint(inferred):
    record = make_record("t u v w x y", (0, 2, "a"), (3, 4, "b"))
    [corrected] = apply_decisions([record], {}, inferred)
    tokens = [index for start, end, _ in list_spans(corrected) for index in range(start, end)]
    assert tokens == sorted(set(tokens))
    assert (corrected == record) or inferred
