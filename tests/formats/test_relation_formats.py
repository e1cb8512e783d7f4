import json

import pytest

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.tasks.relations.formats import RelationParser
from tests.formats.helpers import correct_file, read_facts, read_mentions, write_text
from tests.helpers import make_relation_record, write_jsonl

TOKENS = ["Ada", "Quill", "left", "Oslo", "."]
TACRED = {"id": "e7", "relation": "LABEL", "token": TOKENS, "subj_start": 0, "subj_end": 1}
TACRED |= {"obj_start": 3, "obj_end": 3, "subj_type": "PERSON", "stanford_pos": ["X"] * 5}
DOCRED = {
    "title": "Ada",
    "sents": [["Ada", "Quill", "left", "."], ["Oslo", "mourned", "."]],
    "vertexSet": [
        [{"name": "Ada Quill", "sent_id": 0, "pos": [0, 2], "type": "PER"}],
        [{"name": "Oslo", "sent_id": 1, "pos": [0, 1], "type": "LOC"}],
    ],
    "labels": [{"h": 0, "t": 1, "r": "LABEL", "evidence": [0, 1]}],
}
COTYPE_MENTION = {"em1Text": "Ada Quill", "em2Text": "Oslo", "label": "LABEL"}
FILES = {
    "tacred": json.dumps([TACRED], indent=4),
    "docred": json.dumps([DOCRED]),
    "semeval": '1\t"<e1>Ada Quill</e1> left <e2>Oslo</e2>."\r\nLABEL\r\nComment: a "b"\r\n\r\n',
    "nyt10": "m1\tm2\tada quill\toslo\tLABEL\tAda Quill left Oslo . ###END###\n",
    "cotype": json.dumps({"sentText": " ".join(TOKENS), "relationMentions": [COTYPE_MENTION]}),
}


@pytest.mark.parametrize("name", FILES)
def test_corrected_file_differs_only_in_label(tmp_path, name):
    path = write_text(tmp_path / "in", FILES[name].replace("LABEL", "Cause-Effect(e2,e1)"))
    reverse = [("Oslo", "NA", "Ada Quill")] if name == "docred" else []
    assert read_facts(path) == [("Ada Quill", "Cause-Effect(e2,e1)", "Oslo"), *reverse]
    correction = {"relation": "left", "verified": True}
    losses = correct_file(
        RelationParser(), path, tmp_path / "out", lambda r: r[0].update(correction)
    )
    assert (tmp_path / "out").read_bytes() == FILES[name].replace("LABEL", "left").encode()
    assert losses == {"`verified` marks": 1}


@pytest.mark.parametrize("name", RelationParser.FORMATS.list_writable_names())
def test_conversion_keeps_facts(tmp_path, name):
    records = [make_relation_record('" Oslo , said Zoë', "Zoë", "Oslo", "in")]
    records += [
        {"text": "=Bo left (Oslo).", "h": {"name": "Bo"}, "t": {"name": "Oslo"}, "relation": "r"}
    ]
    path = write_jsonl(tmp_path / "in", records)
    output = relabel_plugin.convert("relations", path, to=name, output=tmp_path / "out").output
    facts = [fact for fact in read_facts(output) if fact[1] != "NA"]
    assert facts == [("Zoë", "in", "Oslo"), ("Bo", "r", "Oslo")]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_corrected_table_keeps_columns_and_has_no_formula(tmp_path, suffix):
    content = 'Facts\nHead;Tail;Label;Text;Page\nAda;Oslo;r;"=Ada ""left"", Oslo";3\nBo;;r;Bo;4\n'
    path, output = write_text(tmp_path / "in", content), tmp_path / f"out.{suffix}"
    assert read_facts(path) == [("Ada", "r", "Oslo")]
    correction = {"relation": "left", "verified": True}
    correct_file(RelationParser(), path, output, lambda records: records[0].update(correction))
    expected = list(RelationParser().read_records(path))
    expected[0] |= correction
    assert list(RelationParser().read_records(output)) == expected
    assert (expected[0]["page"], expected[0]["text"]) == ("3", '=Ada "left", Oslo')
    if suffix == "tsv":  # the CSV is a copy, in which that cell is as it was given
        assert b"\"'=Ada" in output.read_bytes()


def test_table_of_facts_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no `sentence` column; .* use `relabel align`"):
        read_facts(write_text(tmp_path / "f", "head,relation,tail\nAda,in,Oslo\n"))


def test_docred_serves_mentions(tmp_path):
    path = write_text(tmp_path / "f", FILES["docred"])
    assert read_mentions(path) == [("Ada Quill", "PER"), ("Oslo", "LOC")]


def test_semeval_error_names_line(tmp_path):
    path = write_text(tmp_path / "f", FILES["semeval"] + '2\t"<e1>a</e1> b"\nOther\n')
    with pytest.raises(InputError, match=r"f:5: expected one <e1>"):
        read_facts(path)


def test_nyt10_uses_last_occurrences(tmp_path):
    path = write_text(tmp_path / "f", "a\tb\tAda\tOslo\tr\tAda Oslo or far oslo ###END###\n")
    assert RelationParser().read_corpus(path).spans.tolist() == [[0, 1, 4, 5]]


@pytest.mark.parametrize(
    ("sentence", "head", "tail", "expected"),
    [
        ("Will left Oslo and no will Oslo", "Will", "Oslo", ("Will", "Oslo")),
        ("林小舟住在青禾市。", "林小舟", "青禾市", ("林小舟", "青禾市")),
        (list("林小舟住在青禾"), "林小舟", "青禾", ("林 小 舟", "青 禾")),
        ("Zoe\u0308 Quill left OSLO", "Zo\u00eb Quill", "Oslo", ("Zoe\u0308 Quill", "OSLO")),
        ("Zoe left Zoe\u0308 Oslo", "Zoe", "Oslo", ("Zoe", "Oslo")),
        (["Zo\u00eb", "left", "A", "-", "B"], "Zoe\u0308", "A-B", ("Zo\u00eb", "A - B")),
    ],
    ids="case chinese characters nfd accent tokenized".split(),
)
def test_name_is_found_in_its_sentence(tmp_path, sentence, head, tail, expected):
    record = {"text" if isinstance(sentence, str) else "token": sentence, "relation": "r"}
    path = write_jsonl(tmp_path / "f", [record | {"h": {"name": head}, "t": {"name": tail}}])
    assert read_facts(path) == [(expected[0], "r", expected[1])]
    assert RelationParser().read_corpus(path).spans[0, 0] == 0
