import json
import zipfile

import pytest

from relabel_plugin.errors import InputError
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from tests.formats import helpers
from tests.formats.helpers import correct_file, read_facts, read_mentions, write_text
from tests.helpers import write_jsonl


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a I-LOC\nb I-MISC\nc I-PER\nd I-PER\ne B-PER", ["a LOC", "b MISC", "c d PER", "e PER"]),
        ("a\tB-PER\nb\tE-PER\nc\tS-PER\nd\tU-LOC", ["a b PER", "c PER", "d LOC"]),
        ("a NN B-NP O\n# SYM I-NP B-X\n# a comment\nb NN O I-X", ["# b X"]),
        ("1\ta\tB-ORG\tB-LOC\n2\tb\tI-ORG\tO\n3\tc\tB-LOC\tO", ["a b ORG", "c LOC"]),
        ("token\ttag\na\tO\nb\tB-PER", ["b PER"]),
        ("a O\nb B\nc I\nd B", ["b c ENTITY", "d ENTITY"]),
        ("a PERSON\nb PERSON\nc O", ["a b PERSON"]),
        ("甲 B-X\n\u3000 M-X\n  M-X\n乙 E-X", ["甲 \u3000   乙 X"]),
    ],
    ids="iob1 iobes chunks nested header untyped io whitespace".split(),
)
def test_column_file_is_decoded(tmp_path, content, expected):
    assert list(map(" ".join, read_mentions(write_text(tmp_path / "f", content)))) == expected


def test_docstart_is_document_boundary(tmp_path):
    content = "-DOCSTART- -X- O O\n\na N O O\n\nb N O B-X\n-DOCSTART- -X- O O\nc N O O\n"
    records = TypingParser().read_records(write_text(tmp_path / "f", content))
    assert [(r["tokens"], r["document"]) for r in records] == [(["a"], 0), (["b"], 0), (["c"], 1)]


def test_tag_column_option_selects_column(tmp_path):
    path = write_text(tmp_path / "f", "a B-NP B-PER\nb I-NP O\n")
    assert read_mentions(path, tag_column=2) == [("a b", "NP")]
    with pytest.raises(InputError, match="tag_column must be from 1 to 3"):
        read_mentions(path, tag_column=4)


@pytest.mark.parametrize(
    ("last_line", "message"),
    [("New York B-LOC", "expected 2 columns, found 3"), ("c o", "'o' is not a tag")],
)
def test_column_error_names_line(tmp_path, last_line, message):
    with pytest.raises(InputError, match=f"f:21: {message}"):
        read_mentions(write_text(tmp_path / "f", "a O\nb B-X\n" * 10 + last_line))


def test_integer_tags_need_names(tmp_path):
    path = write_jsonl(tmp_path / "f", [{"tokens": ["a", "b"], "tags": [0, 1]}])
    with pytest.raises(InputError, match="holds integers; give their names with --tag-names"):
        read_mentions(path)
    assert read_mentions(path, tag_names="O, B-PER") == [("b", "PER")]
    with pytest.raises(InputError, match="f:1: the tag 1 has no name"):
        read_mentions(path, tag_names=["O"])
    write_text(tmp_path / "label.json", json.dumps({"B-LOC": 1, "O": 0}))
    assert read_mentions(path) == [("b", "LOC")]


@pytest.mark.parametrize(
    ("text", "start"),
    [("😀😀 to Tarnby now", 8), ("a\r\nb\r\nTarnby x", 4), ("😀😀😀\r\nTarnby x", 7)],
)
def test_name_resolves_utf16_and_crlf_offsets(tmp_path, text, start):
    span = {"start": start, "end": start + 6, "labels": ["city"]}
    record = {"text": text, "mentions": [span | {"name": "Tarnby"}]}
    minimal_task = {"text": text, "ner": [span | {"text": "Tarnby"}], "annotator": 1}
    for item in (record, minimal_task):
        assert read_mentions(write_jsonl(tmp_path / "f", [item])) == [("Tarnby", "city")]


@pytest.mark.parametrize("start", [6, 8])
def test_doccano_offsets_fall_on_word_boundaries(tmp_path, start):
    example = {"text": "😀😀 to Tarnby now", "label": [[start, start + 6, "city"]]}
    assert read_mentions(write_jsonl(tmp_path / "f", [example])) == [("Tarnby", "city")]


def test_chinese_export_is_tokenized_by_character(tmp_path):
    path = write_jsonl(tmp_path / "f", [{"text": "林舟住在青禾", "label": [[0, 2, "PER"]]}])
    sentences = TypingParser().read_corpus(path).sentences
    assert (sentences.language, sentences.get_tokens(0)) == ("zh", list("林舟住在青禾"))
    assert TypingParser(language="de").read_corpus(path).sentences.language == "de"


def test_unaccepted_and_unannotated_tasks_are_omitted_and_kept(tmp_path, caplog):
    task = helpers.make_prodigy_task("a b", [(0, 1, "X")])
    path = tmp_path / "f"
    write_jsonl(path, [task | {"answer": "reject"}, task])
    assert read_mentions(path) == [("a", "X")]
    assert "omitted 1 tasks with the answer 'reject'" in caplog.text
    correct_file(TypingParser(), path, tmp_path / "out", lambda r: r[0]["mentions"].clear())
    assert (tmp_path / "out").read_text().split("\n")[0] == path.read_text().split("\n")[0]

    task = helpers.make_label_studio_task("a b", [(0, 1, "X")])
    task["annotations"].append({"result": [], "was_cancelled": True})
    write_jsonl(path, [task | {"annotations": [], "predictions": []}, task])
    assert [len(record["mentions"]) for record in TypingParser().read_records(path)] == [1]


def test_label_studio_text_is_field_that_regions_quote(tmp_path):
    tasks = [helpers.make_label_studio_task(*task) for task in [("b", []), ("c", [(0, 1, "X")])]]
    records = TypingParser().read_records(write_jsonl(tmp_path / "f", tasks))
    assert [(record["text"], record["ref"]) for record in records] == [("b", "a/b"), ("c", "a/b")]


def test_label_studio_relation_directions(tmp_path):
    task = helpers.make_label_studio_task("a b", [(0, 1, "X"), (2, 3, "X")], [(0, 1, "r")])
    expected = {
        "left": [("b", "r", "a"), ("a", "NA", "b")],
        "bi": [("a", "r", "b"), ("b", "r", "a")],
    }
    for direction, facts in expected.items():
        task["annotations"][0]["result"][-1]["direction"] = direction
        assert read_facts(write_jsonl(tmp_path / "f", [task])) == facts


def test_brat_removal_leaves_no_dangling_reference(tmp_path):
    write_text(tmp_path / "d.txt", "Ada\r\nleft the old Oslo")
    kept = "T2\tLOC 10 13;18 22\tthe Oslo\n#2\tAnnotatorNotes T2\tnot T1\n"
    content = "T1\tPER 0 3\tAda\r\nE1\tGo:T1 To:T2\nA1\tNegated E1\n" + kept
    path = write_text(tmp_path / "d.ann", content)
    assert read_mentions(path) == [("Ada", "PER"), ("the old Oslo", "LOC")]
    losses = correct_file(
        TypingParser(), path, tmp_path / "e.ann", lambda r: r[0]["mentions"].pop(0)
    )
    assert losses == {"annotations that refer to a removed one": 2}
    assert (tmp_path / "e.ann").read_text() == kept
    assert (tmp_path / "e.txt").read_bytes() == (tmp_path / "d.txt").read_bytes()


def test_span_that_misses_its_text_is_skipped(tmp_path):
    content = "1|t|Ada left.\n1|a|Oslo is far.\n1\t10\t14\tOslo\tLOC\t-\n1\t1\t4\tAda\tPER\n"
    path = write_text(tmp_path / "f", content)
    assert read_mentions(path) == [("Oslo", "LOC")]
    skipped_rows = TypingParser().read_corpus(path).skipped_rows
    assert skipped_rows.count_by_cause() == {"span does not cover its text": 1}


@pytest.mark.parametrize(
    ("member", "message"),
    [("train.txt", "a zip archive"), ("xl/workbook.xml", "an Excel workbook")],
)
def test_unreadable_container_is_rejected_by_name(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "f", "w") as archive:
        archive.writestr(member, "a O")
    with pytest.raises(InputError, match=message):
        read_mentions(tmp_path / "f")


@pytest.mark.parametrize(("start", "message"), [(b"PAR1", "Parquet"), (b"x\x9c", "DocBin")])
def test_truncated_binary_file_is_rejected_by_name(tmp_path, start, message):
    (tmp_path / "f").write_bytes(start + b"\x01" * 20)
    with pytest.raises(InputError, match=message):
        read_mentions(tmp_path / "f")


def test_long_text_is_rejected_before_tokenizing(tmp_path):
    path = write_jsonl(tmp_path / "f", [{"text": "a" * 1_000_001, "mentions": []}])
    with pytest.raises(InputError, match="f:1: the text has more than 1,000,000 characters"):
        read_mentions(path)
