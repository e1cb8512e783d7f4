import csv
import shutil

import pytest

import relabel_plugin
from tests.formats.helpers import read_facts, read_mentions, write_documents
from tests.helpers import make_relation_record, make_typing_record, read_jsonl, run_cli, write_jsonl
from tests.workflows.review.helpers import TYPING_RECORDS, make_run


def read_csv(path):
    with open(path, encoding="utf-8-sig") as stream:
        return list(csv.reader(stream))


def test_apply_changes_only_decided_rows_of_reordered_corpus(tmp_path, capsys):
    records = [
        make_typing_record(f"{name} here", 0, 1, "a") | {"page": 2**70} for name in ("=x", "y")
    ]
    records += [make_typing_record("z", 0, 1, "b"), make_typing_record("invalid", 5, 6, "a")]
    first = [{"id": 0, "label": "a", "text": "=x here", "spans": [[0, 2]]}]
    second = [
        first[0] | {"label": "b", "is_false": True},
        {"id": 9, "label": "a", "text": "gone", "spans": [[0, 4]]},
    ]
    reviews = write_jsonl(tmp_path / "r1", first), write_jsonl(tmp_path / "r2", second)
    corpus, output = write_jsonl(tmp_path / "corpus", records[::-1]), tmp_path / "out.jsonl"
    status, _, stderr = run_cli(capsys, "apply", *reviews, "--corpus", corpus, "--output", output)
    assert status == 0
    assert f"{reviews[1]}:2: the corpus has no such example" in stderr
    records[0]["mentions"][0] |= {"labels": ["b"], "original_labels": ["a"], "verified": True}
    assert read_jsonl(output) == records[::-1]
    assert read_csv(tmp_path / "out.kb_changes.csv") == [
        ["action", "name", "type", "decisions"],
        ["add", "'=x", "b", "1"],
        ["remove", "'=x", "a", "1"],
    ]
    with pytest.raises(relabel_plugin.InputError, match="is also an input"):
        relabel_plugin.apply(*reviews, corpus=corpus, output=corpus, force=True)


def test_apply_to_bags_is_idempotent_and_suggests_facts(tmp_path):
    rows = [("A", "NA"), ("C", "r"), ("A", "NA"), ("D", "r")]
    records = [make_relation_record(f"{head} B", head, "B", label) for head, label in rows]
    lines = [{"id": ["A", "B", "NA"], "label": "r"}, {"id": ["D", "B", "r"], "label": "NA"}]
    lines.append({"id": ["C", "B", "r"], "label": "NA", "is_false": True})
    review, corpus = write_jsonl(tmp_path / "review", lines), write_jsonl(tmp_path / "f", records)
    result = relabel_plugin.apply(review, corpus=corpus, output=tmp_path / "once")
    assert [record["relation"] for record in read_jsonl(result.output)] == ["r", "NA", "r", "NA"]
    assert [(row["action"], row["head"]) for row in result.kb_changes] == [
        ("add", "A"),
        ("remove", "C"),
    ]
    again = relabel_plugin.apply(review, corpus=result.output, output=tmp_path / "twice")
    assert (read_jsonl(again.output), again.unmatched) == (read_jsonl(result.output), [])


def test_apply_marks_inferred_labels_of_run(tmp_path):
    run = make_run(tmp_path / "run")
    relabel_plugin.open_review(run).set_decisions(
        dict.fromkeys(range(0, 40, 4), "/person"), "queue"
    )
    corpus = write_jsonl(tmp_path / "corpus", TYPING_RECORDS[::-1])
    result = relabel_plugin.apply(run, corpus=corpus, output=tmp_path / "out")
    assert (result.decision_count, result.inferred_count) == (10, 20)
    for index, record in enumerate(read_jsonl(result.output)[::-1]):
        expected = TYPING_RECORDS[index]["mentions"][0]
        if index % 4 == 0:
            source = "verified" if index < 40 else "inferred"
            expected = expected | {"labels": ["/person"], "original_labels": ["/org"], source: True}
        assert record["mentions"] == [expected]
    options = {"corpus": corpus, "output": tmp_path / "out", "force": True}
    assert relabel_plugin.apply(run, decisions_only=True, **options).inferred_count == 0
    assert (
        relabel_plugin.apply(shutil.copy(run.review_path, tmp_path), **options).inferred_count == 0
    )


def test_apply_keeps_bag_on_its_line(tmp_path):
    sentences = [{"text": "A met B"}, {"text": "B saw A", "page": 2}]
    bag = {"h": {"name": "A"}, "t": {"name": "B"}, "relation": "NA", "sentences": sentences}
    other = make_relation_record("C B", "C", "B", "r")
    review = write_jsonl(tmp_path / "review", [{"id": ["A", "B", "NA"], "label": "r"}])
    corpus = write_jsonl(tmp_path / "f", [bag, other])
    output = relabel_plugin.apply(review, corpus=corpus, output=tmp_path / "out").output
    expected = bag | {"relation": "r", "original_relation": "NA", "verified": True}
    assert read_jsonl(output) == [expected, other]


def test_apply_writes_format_of_corpus_and_reports_losses(tmp_path, capsys):
    content = "-DOCSTART- X O\n\nAda N I-LOC\nBo N I-PER\nleft V O\n"
    (corpus := tmp_path / "f").write_text(content)
    review = write_jsonl(tmp_path / "review", [{"id": 0, "label": "PER"}])
    arguments = "apply", review, "--corpus", corpus, "--output"
    status, _, stderr = run_cli(capsys, *arguments, tmp_path / "out")
    expected = "-DOCSTART- X O\n\nAda N I-PER\nBo N B-PER\nleft V O\n"
    assert (status, (tmp_path / "out").read_text()) == (0, expected)
    assert "as conll" in stderr
    assert "`verified` marks  1" in stderr
    run_cli(capsys, *arguments, tmp_path / "records", "--to", "records")
    assert read_jsonl(tmp_path / "records")[0]["mentions"][0]["verified"] is True


def test_apply_selects_task_that_review_refers_to(tmp_path):
    document = ("A met B", [(0, 1, "PER"), (6, 7, "ORG")], [(0, 1, "met")])
    corpus = write_documents(tmp_path, "doccano", [document])
    review = write_jsonl(tmp_path / "review", [{"id": ["B", "A", "NA"], "label": "met"}])
    output = relabel_plugin.apply(review, corpus=corpus, output=tmp_path / "out").output
    assert read_facts(output) == [("A", "met", "B"), ("B", "met", "A")]


def test_review_matches_source_text_and_joined_tokens(tmp_path):
    mentions = [{"start": 7, "end": 10, "labels": ["a"]}, {"start": 0, "end": 5, "labels": ["b"]}]
    corpus = write_jsonl(tmp_path / "f", [{"text": "Hello, Ada!", "mentions": mentions}])
    for text, span in [("Hello, Ada!", [7, 10]), ("Hello , Ada !", [8, 11])]:
        line = {"id": "stale", "label": "b", "text": text, "spans": [span]}
        review = write_jsonl(tmp_path / "review", [line])
        result = relabel_plugin.apply(review, corpus=corpus, output=tmp_path / "out", force=True)
        assert read_jsonl(result.output)[0]["mentions"][0]["labels"] == ["b"]


@pytest.mark.parametrize("name", ["conll", "docbin", "prodigy", "label_studio", "brat"])
def test_apply_adds_removes_and_resizes_entities(tmp_path, name):
    text = "Dr Ada met Bo in Oslo"
    source = write_documents(tmp_path, "doccano", [(text, [(3, 6, "PER"), (11, 13, "LOC")])])
    corpus = relabel_plugin.convert("ner", source, to=name, output=tmp_path / "in").output
    lines = [{"id": "0:0-2", "label": "PER"}, {"id": "0:3-4", "label": "O"}]
    review = write_jsonl(tmp_path / "review", [*lines, {"id": "0:5-6", "label": "LOC"}])
    result = relabel_plugin.apply(review, corpus=corpus, output=tmp_path / "out")
    assert (result.output_format, result.losses["`non_entities` marks"]) == (name, 2)
    assert read_mentions(result.output) == [("Dr Ada", "PER"), ("Oslo", "LOC")]
