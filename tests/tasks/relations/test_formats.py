import json

import pytest

from relabel_plugin.errors import InputError
from relabel_plugin.formats.relation_records import parse_record
from relabel_plugin.tasks.relations.corpus import BagCorpus
from relabel_plugin.tasks.relations.formats import RelationParser
from tests.helpers import write_jsonl

TOKENS = ["Ada", "Quill", "left", "Oslo", "."]


def read_entities(path, **settings):
    corpus = RelationParser(**settings).read_corpus(path)
    corpus.skipped_rows.check_fraction(path)
    sentences = map(corpus.serialize_sentence, range(corpus.skipped_rows.retained_count))
    return [[s["text"][start:end] for start, end in s["spans"]] for s in sentences]


def make_record(head, tail, **sentence):
    h, t = {"name": "ada quill", "pos": head}, {"name": "Oslo", "pos": tail}
    return (sentence or {"token": TOKENS}) | {"h": h, "t": t, "relation": "left"}


@pytest.mark.parametrize(
    ("line", "head"),
    [
        (json.dumps(make_record([0, 2], [3, 4]) | {"sentences": 1}), "Ada Quill"),
        (json.dumps(make_record([0, 9], [15, 19], text="Ada Quill left Oslo.")), "Ada Quill"),
        (json.dumps(make_record(None, None, text="Ada Quill left Oslo.")), "Ada Quill"),
        ('m1\tm2\tada_quill\toslo\tleft\t" Ada_Quill left Oslo . ###END###', "Ada_Quill"),
        ("m1\tm2\tAda_Quill\tOslo\tleft\tAda_Quill left Oslo.\t###END### ", "Ada_Quill"),
        (
            '{"sentText": "Ada Quill left Oslo .", "relationMentions": '
            '[{"em1Text": "Ada Quill", "em2Text": "Oslo", "label": "left"}]}',
            "Ada Quill",
        ),
    ],
)
def test_parser_detects_format(tmp_path, line, head):
    (tmp_path / "f").write_text(line + "\n")
    assert read_entities(tmp_path / "f") == [[head, "Oslo"]]


@pytest.mark.parametrize(
    ("spans", "head", "tail"),
    [
        ("inclusive", [0, 1], [3, 3]),
        ("one_based", [1, 3], [4, 5]),
        ("one_based_inclusive", [1, 2], [4, 4]),
        ("characters", [0, 9], [15, 19]),
    ],
)
def test_span_error_names_matching_convention(tmp_path, spans, head, tail):
    path = write_jsonl(tmp_path / "f", [make_record(head, tail)])
    with pytest.raises(InputError, match=rf"f:1: span .* spans={spans} reads it"):
        read_entities(path)
    assert read_entities(path, spans=spans) == [["Ada Quill", "Oslo"]]


def test_repeated_name_resolves_to_nearest_disjoint_span():
    tokens = "York is not New York , said York to New York , far from York".split()
    occurrence = parse_record({"token": tokens, "h": {"name": "New York"}, "t": {"name": "York"}})
    assert occurrence.spans == (9, 11, 7, 8)


def test_missing_entity_is_skipped(tmp_path):
    (tmp_path / "f").write_text("a\tb\tAda\tOslo\tNA\tAda left Osloville ###END###\n")
    skipped_rows = RelationParser().read_corpus(tmp_path / "f").skipped_rows
    assert skipped_rows.count_by_cause() == {"entity not in its sentence": 1}


@pytest.mark.parametrize("name", ["NA", "no_relation", "None", "Other"])
def test_na_label_is_found_by_name(name):
    assert BagCorpus.find_negative_label(["a", name, "z"]) == name
    assert BagCorpus.find_negative_label(["a", name], "a") == "a"
    assert BagCorpus.find_negative_label(["a", "unknown"]) is None


def test_nyt10_sentence_ends_at_marker(tmp_path):
    (tmp_path / "f").write_text("a\tb\tAda\tOslo\tNA\tAda left Oslo\t###END###\ta remark\n")
    assert (
        RelationParser().read_corpus(tmp_path / "f").serialize_sentence(0)["text"]
        == "Ada left Oslo"
    )
