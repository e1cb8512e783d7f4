"""Checkpoints and reviews of files that a release read differently. See fixtures/README.md."""

import json
import os
import shutil
from pathlib import Path

import pytest

import relabel_plugin
from relabel_plugin.runs.decisions import read_decisions
from relabel_plugin.runs.reviewed_corpus import read_reviewed_corpus
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.text import format_1
from tests.helpers import ROOT, read_jsonl, train_small, write_jsonl

STORED = ROOT / "fixtures" / "stored" / "format-1" / "corpus-formats"
CASES = {
    f"{c['file']}-{c['task']}-{c['text_rules']}": c for c in read_jsonl(STORED / "expected.jsonl")
}
PUBTATOR_REVIEW = CASES["pubtator.txt-relations-1"]["review"]
RELEASED_TRAINING_LOSS = 1.0832221508026123  # after 0.2 recovered checkpoint-pubtator.tar.gz


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "pubtator.txt", tmp_path)
    shutil.unpack_archive(STORED / "checkpoint-pubtator.tar.gz", tmp_path, filter="data")
    return RunDirectory(tmp_path / "run")


@pytest.mark.parametrize("name", CASES)
def test_released_rules_give_released_digest(name):
    case = CASES[name]
    with format_1.use_rules(case["text_rules"]):
        corpus = TASKS[case["task"]].load_parser_class()().read_corpus(STORED / case["file"])
    assert corpus.compute_digest() == case["digest"]


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["review"]])
def test_released_decision_on_every_example_matches(tmp_path, name):
    case = CASES[name]
    parser = TASKS[case["task"]].load_parser_class()()
    review = write_jsonl(tmp_path / "review.jsonl", case["review"])
    decisions = read_reviewed_corpus(parser.read_corpus, STORED / case["file"], [review]).decisions
    assert list(decisions.labels.values()) == [line["label"] for line in case["review"]]


def test_released_rules_keep_overlapping_entity_decisions(tmp_path):
    """Both are in the digest of a run that 0.2 began with this review."""
    parser = TASKS["ner"].load_parser_class()()
    lines = [{"id": "0:0-1", "label": "PER"}, {"id": "0:0-2", "label": "PER"}]
    review = write_jsonl(tmp_path / "review.jsonl", lines)
    with format_1.use_rules(format_1.RELEASE_0_2):
        decisions = read_decisions(parser.read_corpus(STORED / "prodigy.jsonl"), [review])
    assert list(map(decisions.corpus.get_example_id, decisions.labels)) == ["0:0-1", "0:0-2"]


def test_later_overlapping_decision_wins_in_file_read_by_released_rules(tmp_path):
    task = {"text": "Ada Quill left", "_input_hash": 1, "answer": "accept"}
    task["spans"] = [{"start": 0, "end": 3, "label": "PER"}]
    corpus = write_jsonl(tmp_path / "corpus.jsonl", [task, task])  # only 0.2 has a second line
    lines = [{"id": "1:0-1", "label": "PER"}, {"id": "1:0-2", "label": "PER"}]
    review = write_jsonl(tmp_path / "review.jsonl", lines)
    result = relabel_plugin.apply(review, corpus=corpus, output=tmp_path / "out", task="ner")
    assert [[span["end"] for span in t["spans"]] for t in read_jsonl(result.output)] == [[3], [9]]


def test_review_that_current_reader_matches_keeps_current_rules(tmp_path):
    parser = TASKS["relations"].load_parser_class()()
    present = next(line for line in PUBTATOR_REVIEW if line["label"] == "Bind")
    absent = {"id": ["3:C1", "3:D1", "CID"], "label": "NA"}
    review = write_jsonl(tmp_path / "review.jsonl", [present, absent])
    reviewed = read_reviewed_corpus(parser.read_corpus, STORED / "pubtator.txt", [review])
    assert (reviewed.text_rules, len(reviewed.decisions.labels)) == (format_1.CURRENT, 1)


def test_apply_edits_only_the_decided_one_of_merged_tasks(tmp_path):
    [line] = [x for x in CASES["prodigy.jsonl-ner-1"]["review"] if x["spans"] == [[0, 3]]]
    review = write_jsonl(tmp_path / "review.jsonl", [line | {"label": "ORG"}])
    corpus, output = STORED / "prodigy.jsonl", tmp_path / "corrected.jsonl"
    assert relabel_plugin.apply(review, corpus=corpus, output=output, task="typing").unmatched == []
    expected = read_jsonl(corpus)
    expected[0]["spans"][0]["label"] = "ORG"
    assert read_jsonl(output) == expected


def test_decision_on_misread_example_is_explained(tmp_path, caplog):
    spans = [{"start": 0, "end": 3, "label": "PER"}, {"start": 4, "end": 8, "label": "PER"}]
    spans[1]["answer"] = "reject"  # 0.2 read it as a mention
    corpus = write_jsonl(tmp_path / "corpus.jsonl", [{"text": "Ada left", "spans": spans}])
    line = {"text": "Ada left", "given": ["PER"], "label": "PER", "verified": True}
    lines = [line | {"id": 0, "spans": [[0, 3]]}, line | {"id": 1, "spans": [[4, 8]]}]
    review = write_jsonl(tmp_path / "review.jsonl", lines)
    result = relabel_plugin.apply(review, corpus=corpus, output=tmp_path / "out", task="typing")
    assert result.unmatched == [f"{review}:2"]
    assert "misread the examples of the unmatched decisions; review them again" in caplog.text


@pytest.mark.integration
def test_stored_checkpoint_recovers_to_released_loss(run):
    metrics = relabel_plugin.train(run.config_path, run, recover=True).read_metrics()
    assert metrics["training_examples"] == len(PUBTATOR_REVIEW)
    assert metrics["training_loss"] == pytest.approx(RELEASED_TRAINING_LOSS, abs=1e-3)
    assert len(read_jsonl(run.relabeled_path)) == len(PUBTATOR_REVIEW)


@pytest.mark.integration
def test_stored_checkpoint_refuses_modified_file_and_stays_recoverable(run):
    path, digests = Path("pubtator.txt"), run.digests_path.read_bytes()
    path.write_text(path.read_text().replace("CID", "Treats", 1))
    os.utime(path, (0, 0))
    message = "the data has changed.*If the file is unmodified.*misread it: start a new run"
    with pytest.raises(relabel_plugin.InputError, match=message):
        relabel_plugin.train(run.config_path, run, recover=True)
    assert run.digests_path.read_bytes() == digests
    assert run.read_classes() == ["Bind", "CID", "NA"]


@pytest.mark.integration
def test_new_run_keeps_every_released_decision(tmp_path):
    review = write_jsonl(tmp_path / "review.jsonl", PUBTATOR_REVIEW)
    settings = {"train": str(STORED / "pubtator.txt"), "verified": review, "epochs": 1}
    run = RunDirectory(train_small("nyt_att", tmp_path / "run", **settings))
    assert [r["verified"] for r in read_jsonl(run.relabeled_path)] == [True] * len(PUBTATOR_REVIEW)
    assert json.loads(run.digests_path.read_text())["text_rules"] == format_1.READERS_0_2
