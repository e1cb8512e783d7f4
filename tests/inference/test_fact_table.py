from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.inference.fact_table import FactTable
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import RelationSchema, Schema

SCHEMA = Schema({"spouse": RelationSchema("is married to", symmetric=True)})
TABLE = KnowledgeBase(
    names=dict.fromkeys([("Zofia Varga", "P2"), ("Z. Varga", "P2"), ("Ada Quill", "P1")]),
    facts={("P2", "P1"): ("spouse",)},
)


def make_record(head, label, tail, score=0.9, sentences=("A sentence.",), **extra):
    """An argument is a mention's text, or a dict of its fields with its entity's `other` names."""
    record, relation = {"id": "d", "entities": []}, {"relation": label, "score": score, **extra}
    for number, (role, argument) in enumerate({"head": head, "tail": tail}.items()):
        mention = {"text": argument} if isinstance(argument, str) else argument
        for text in (mention["text"], *mention.get("other", ())):
            record["entities"].append(mention | {"text": text, "entity": number})
        relation |= {role: mention["text"], f"{role}_entity": number}
        relation[f"{role}_ids"] = mention.get("kb_ids", [])
    relation["evidence"] = [
        {"start": index, "text": text, "head_span": [0, 1], "tail_span": [2, 3]}
        for index, text in enumerate(sentences)
    ]
    return record | {"relations": [relation]}


def list_facts(*records):
    with closing(FactTable(TABLE, SCHEMA)) as table:
        for record in records:
            table.add_record(record)
        return list(table.iter_facts())


def test_fact_table_does_not_add_up_sentences_of_bag():
    bag = make_record("A", "owns", "B", 0.5, [f"Sentence {n}." for n in range(5)])
    facts = list_facts(bag, make_record("C", "owns", "D", 0.95))
    assert [(f.head, f.score, f.sentences) for f in facts] == [("C", 0.95, 1), ("A", 0.5, 5)]


@given(st.lists(st.tuples(st.sampled_from("ABC"), st.floats(0.5, 1)), min_size=1))
def test_fact_table_score_is_highest_of_records(proposals):
    facts = list_facts(*(make_record(head, "owns", "X", score) for head, score in proposals))
    assert {fact.head: fact.score for fact in facts} == dict(sorted(proposals))


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("Korva Labs", "the KORVA\nLabs", "Korva Labs"),
        ("Korva Labs, Inc.", "Korva-Labs Inc", "Korva Labs, Inc."),
        ({"text": "Renn", "other": ["Ilva Renn"]}, "Ilva Renn", "Ilva Renn"),
        ({"text": "Varga", "kb_ids": ["P2"]}, {"text": "Z. V.", "kb_ids": ["P2"]}, "Zofia Varga"),
        (
            {"text": "13 March 1963", "value": "1963-03-13"},
            {"text": "March 13, 1963", "value": "1963-03-13"},
            "1963-03-13",
        ),
    ],
)
def test_fact_table_merges_spellings(first, second, name):
    [fact] = list_facts(make_record("A", "has", first), make_record("A", "has", second, 0.6))
    assert (fact.tail, fact.documents) == (name, 2)


@pytest.mark.parametrize(
    "tails",
    [
        ("C++", "C#"),
        ("Model 1.5", "Model 15"),
        ({"text": "Varga", "kb_ids": ["P2"]}, {"text": "Varga", "kb_ids": ["P1"]}),
    ],
)
def test_fact_table_keeps_different_entities_apart(tails):
    assert len(list_facts(*(make_record("A", "has", tail) for tail in tails))) == 2


def test_fact_table_writes_symmetric_fact_once_in_direction_of_table():
    ada, zofia = {"text": "Quill", "kb_ids": ["P1"]}, {"text": "Varga", "kb_ids": ["P2"]}
    pairs = (ada, zofia), (zofia, ada)
    [fact] = list_facts(*(make_record(head, "spouse", tail) for head, tail in pairs))
    assert (fact.head, fact.head_id, fact.tail_id) == ("Zofia Varga", "P2", "P1")
    assert len(list_facts(*(make_record(head, "hired", tail) for head, tail in pairs))) == 2


def test_fact_table_shows_sentences_of_both_arguments():
    record = make_record("A", "owns", "B", sentences=["She owns B.", "Other.", "A is a baker."])
    spans = [(9, None, [0, 1]), (5, None, None), (0, [0, 1], None)]
    for sentence, (start, head, tail) in zip(
        record["relations"][0]["evidence"], spans, strict=True
    ):
        sentence |= {"start": start, "head_span": head, "tail_span": tail}
    assert list_facts(record)[0].evidence == "A is a baker. […] She owns B."


def test_fact_table_prefers_verified_document():
    verified = make_record("A", "owns", "B", 0.6, verified=True) | {"id": "reviewed"}
    [fact] = list_facts(make_record("A", "owns", "B", 0.9), verified)
    assert (fact.document, fact.verified) == ("reviewed", True)
