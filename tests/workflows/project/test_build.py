import csv
import json
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy

from relabel_plugin import Extractor, InputError, build, export, open_review
from relabel_plugin.inference.project_pipeline import ProjectPipeline
from relabel_plugin.workflows.project import training_steps
from relabel_plugin.workflows.project.model_training import train_model
from tests.helpers import NER_SAMPLE, PROJECT_SAMPLE, read_jsonl, run_cli, write_jsonl

pytestmark = pytest.mark.integration

TABLE, DOCUMENTS = PROJECT_SAMPLE / "kb.csv", PROJECT_SAMPLE / "documents.jsonl"
NEW_DOCUMENTS = PROJECT_SAMPLE / "new_documents"


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_outputs(project):
    paths = (p for p in project.rglob("*") if p.is_file() and "staging" not in p.parts)
    skipped = "project.toml", "cache.sqlite", "build.lock"
    return {path: path.read_bytes() for path in paths if path.name not in skipped}


def edit_config(project, old, new):
    text = (project / "project.toml").read_text()
    assert old in text
    (project / "project.toml").write_text(text.replace(old, new, 1))


def list_triples(record):
    return sorted((r["head"], r["relation"], r["tail"]) for r in record["relations"])


@pytest.fixture
def trained_corpora(monkeypatch, built_project):
    """The corpus of each model that a build trains. It gets a copy of the sample's model."""
    corpora = {}

    def copy_model(config_name, arguments, device, verbose, path):
        corpora[path.name] = read_jsonl(arguments["train"])
        shutil.copytree(built_project / "models" / path.name, path, dirs_exist_ok=True)

    monkeypatch.setattr(training_steps, "train_model", copy_model)
    return corpora


def test_build_writes_new_facts_that_join_to_table(built_project):
    rows, table = read_csv(built_project / "facts.csv"), read_csv(TABLE)
    true_facts = {
        tuple(fact)
        for record in read_jsonl(PROJECT_SAMPLE / "documents_true.jsonl")
        for h, relation, t in record["facts"]
        for fact in [(h, relation, t), *[(t, relation, h)] * (relation == "spouse")]
    }
    new_facts = {(r["head"], r["relation"], r["tail"]) for r in rows if r["new"] == "true"}
    assert len(new_facts & true_facts) > max(80, 0.8 * len(new_facts))
    keys = "head", "head_id", "relation", "tail"
    known = [tuple(map(row.get, keys)) for row in rows if row["new"] == "false"]
    assert len(known) == len(set(known)) > 100
    assert set(known) <= {tuple(map(row.get, keys)) for row in table}

    records = {record["id"]: record for record in read_jsonl(built_project / "build/records.jsonl")}
    for row in rows:
        scores = [relation["score"] for relation in records[row["document"]]["relations"]]
        assert float(row["score"]) in scores and float(row["score"]) >= 0.5
    embeddings = np.load(built_project / "build/fact_embeddings.npy")
    assert len(embeddings) == sum(len(record["relations"]) for record in records.values())


def test_build_without_changes_prints_report_and_writes_nothing(capsys, project_copy):
    facts = project_copy / "facts.csv"
    modification_time = facts.stat().st_mtime_ns
    status, output, messages = run_cli(capsys, "build", project_copy)
    assert (status, output, facts.stat().st_mtime_ns) == (0, f"{facts}\n", modification_time)
    assert messages.startswith("Nothing has changed") and "rows that were withheld" in messages
    advised = [line.partition(":")[0] for line in messages.splitlines() if "too few ex" in line]
    assert "acquired" in advised and "born_in" not in advised


def test_build_extracts_only_new_documents_unless_told_to_retrain(
    monkeypatch, project_copy, trained_corpora
):
    texts, find_entities = [], ProjectPipeline.find_entities

    def record_texts(pipeline, batch):
        texts.extend(batch)
        return find_entities(pipeline, batch)

    monkeypatch.setattr(ProjectPipeline, "find_entities", record_texts)
    messages = []
    build(project_copy, text=[DOCUMENTS, NEW_DOCUMENTS], print_message=messages.append)
    assert (len(texts), trained_corpora) == (3, {})
    assert any(message.startswith("Not retraining for 3 new") for message in messages)
    assert any(row["document"].endswith(".txt") for row in read_csv(project_copy / "facts.csv"))
    build(project_copy, retrain=True)
    assert list(trained_corpora) == ["ner", "facts"]


def test_build_applies_min_score_without_models(project_copy):
    scores = sorted(float(row["score"]) for row in read_csv(project_copy / "facts.csv"))
    edit_config(project_copy, "min_score = 0.5", f"min_score = {scores[-50]}")
    assert build(project_copy).executed_steps == ["Writing the results", "Storing the settings"]
    remaining = sorted(float(row["score"]) for row in read_csv(project_copy / "facts.csv"))
    assert remaining == [score for score in scores if score >= scores[-50]]


def test_build_ignores_order_of_table(tmp_path, project_copy, trained_corpora):
    header, *lines = TABLE.read_text().splitlines()
    (tmp_path / "kb.tsv").write_text("\n".join([header, *lines[::-1]]).replace(",", "\t"))
    build(project_copy, tmp_path / "kb.tsv")
    assert (trained_corpora, os.listdir(project_copy / "models/table/1")) == ({}, ["kb.tsv"])


def test_build_learns_from_decisions_and_keeps_review(project_copy, trained_corpora):
    review = open_review(project_copy)
    row = next(row for row in read_csv(project_copy / "facts.csv") if row["new"] == "true")
    key = [row[column] for column in ("head", "relation", "tail")]
    for document in review.list_document_ids():
        for fact in review.get_document(document)["facts"]:
            if fact["relation"] == row["relation"] and row["head"] in (fact["head"], fact["tail"]):
                review.add_decision(fact, "NA")
    log = (project_copy / "review.jsonl").read_bytes()
    assert "Extracting" not in build(project_copy).executed_steps and trained_corpora == {}
    assert key not in [list(each.values())[:3] for each in read_csv(project_copy / "facts.csv")]
    build(project_copy, retrain=True)
    [record] = (r for r in trained_corpora.pop("facts") if r["id"] == row["document"])
    assert {(fact[1], fact[3]) for fact in record["verified"]} == {(row["relation"], False)}
    assert trained_corpora == {} and (project_copy / "review.jsonl").read_bytes() == log


def test_retrained_project_estimates_precision_only_from_new_sample(monkeypatch, project_copy):
    """The earlier sample favors the facts on which both models agree."""

    def answer_items(count):
        review = open_review(project_copy)
        items = review.get_next_items(count)
        for item in items:
            review.add_decision(item, item.get("relation") or item["type"])
        return sum(item["origin"] == "sample" for item in items)

    def get_sample_size():
        return (open_review(project_copy).get_progress()["precision"] or {}).get("sample_size")

    def copy_model_during_review(config_name, arguments, device, verbose, path):
        shutil.copytree(project_copy / "models" / path.name, path, dirs_exist_ok=True)
        answer_items(12)

    sample_size = answer_items(20)
    build(project_copy)
    assert get_sample_size() == sample_size == 10
    monkeypatch.setattr(training_steps, "train_model", copy_model_during_review)
    build(project_copy, retrain=True)
    assert get_sample_size() is None
    with pytest.raises(InputError, match="needs about 22 more decisions"):
        export(project_copy, project_copy / "export.csv", precision=0.8)
    sample_size = answer_items(14)
    build(project_copy)
    assert get_sample_size() == sample_size == 7


def test_build_failure_keeps_earlier_results(monkeypatch, project_copy):
    def fail_training(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(training_steps, "train_model", fail_training)
    build(project_copy)  # records the new location
    outputs = read_outputs(project_copy)
    with pytest.raises(OSError, match="No space"):
        build(project_copy, text=NER_SAMPLE / "documents", kb=NER_SAMPLE / "kb.csv")
    assert read_outputs(project_copy) == outputs


def test_concurrent_builds_take_turns(project_copy):
    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(build, project_copy, min_score=0.6) for _ in range(3)]
    assert sorted(bool(future.result().executed_steps) for future in futures) == [
        False,
        False,
        True,
    ]


def test_moved_project_works_without_its_inputs(
    tmp_path, built_project, project_copy, trained_corpora
):
    inputs = [shutil.copy(path, tmp_path) for path in (TABLE, DOCUMENTS)]
    build(project_copy, *inputs)
    for path in inputs:
        os.remove(path)
    messages, moved = [], project_copy.rename(tmp_path / "moved")
    assert build(moved, print_message=messages.append).executed_steps == []
    assert ["the project's copy is used" in message for message in messages] == [True, True]
    edit_config(moved, "documents.jsonl", "docments.jsonl")
    with pytest.raises(InputError, match=r"project.toml: text: .*docments.jsonl: No such file"):
        build(moved)

    shutil.rmtree(moved / "build")
    extractor = pickle.dumps(Extractor(project=moved))
    nlp = spacy.blank("en")
    nlp.add_pipe("relabel_extractor", config={"project": str(moved)})
    nlp.to_disk(tmp_path / "pipeline")
    shutil.rmtree(moved)
    text, stored = (
        read_jsonl(DOCUMENTS)[0]["text"],
        read_jsonl(built_project / "build/records.jsonl")[0],
    )
    stored["relations"] = [each for each in stored["relations"] if each["score"] >= 0.5]
    doc = spacy.load(tmp_path / "pipeline")(text)
    assert list_triples(pickle.loads(extractor)(text)) == list_triples(stored) != []
    assert list_triples({"relations": doc._.relations}) == list_triples(stored)


def test_extract_and_evaluate_take_project(capsys, tmp_path, built_project):
    arguments = "extract", "--project", built_project, NEW_DOCUMENTS
    _, output, _ = run_cli(capsys, *arguments, "--min-score", 0.02, "--facts", tmp_path / "f.csv")
    records = [json.loads(line) for line in output.splitlines()]
    assert len(read_csv(tmp_path / "f.csv")) == sum(len(r["relations"]) for r in records) >= 3
    assert "omit kb" in run_cli(capsys, *arguments, "--kb", TABLE)[2]
    options = "--output", built_project / "review.jsonl", "--force"
    assert "belongs to the project" in run_cli(capsys, *arguments, *options)[2]
    _, output, _ = run_cli(capsys, "evaluate", built_project, PROJECT_SAMPLE / "test_true.jsonl")
    assert json.loads(output)["f1"] > 0.5


def test_build_accepts_schema_without_table(tmp_path):
    documents = [{"id": 1, "text": text} for text in ("One text.", "Another.", "One text.")]
    write_jsonl(tmp_path / "documents.jsonl", documents)
    project = build(tmp_path / "project", text=tmp_path, draft=True).project
    with project.config_path.open("a") as stream:
        stream.write('[types.dog]\ndescription = "a dog"\n[relations.bit]\ndescription = "bit"\n')
    report = build(project).report
    assert (report.documents, report.types_without_entities) == (2, ["dog"])
    assert "relabel annotate" in report.relations["bit"].advice
    assert build(project).executed_steps == []  # its own files are not documents
    assert len(open_review(project).list_document_ids()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("new --kb kb.csv", "needs --text"),
        ("new --text a.txt", "no relation to extract"),
        ("new --kb absent.csv --text a.txt", "absent.csv: No such file"),
        ("new --kb kb.csv --text -", "must be a file or a directory"),
        ("new --kb kb.csv --text empty.txt", "the documents have no text"),
        ("new --kb kb.csv --text a.txt --device gpu", "device must be"),
        ("new --kb kb.csv --text a.txt --min-score 50", "min_score must be"),
        ("kb.csv --kb kb.csv --text a.txt", "is a file"),
        (". --kb kb.csv --text a.txt", "would replace facts.csv"),
    ],
)
def test_build_refuses_and_leaves_no_file(capsys, monkeypatch, tmp_path, arguments, message):
    files = {"kb.csv": "head,relation,tail\nA,r,B\n", "a.txt": "A, B.", "empty.txt": " "}
    for name, content in (files := files | {"facts.csv": "mine"}).items():
        (tmp_path / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    status, _, error = run_cli(capsys, "build", *arguments.split())
    assert (status, message in error) == (1, True), error
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_train_model_continues_from_checkpoint(monkeypatch, tmp_path):
    from relabel_plugin.training.callbacks import ProgressCallback

    epochs = []

    def interrupt_once(self, trainer, metrics, epoch, **_):
        epochs.append(epoch)
        if epochs == [0, 1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(ProgressCallback, "on_epoch", interrupt_once)
    corpus = write_jsonl(tmp_path / "train.jsonl", read_jsonl(NER_SAMPLE / "train.jsonl")[:60])
    arguments = "ner", {"train": corpus, "pretrained": "none", "epochs": 3}, "cpu", False
    with pytest.raises(KeyboardInterrupt):
        train_model(*arguments, tmp_path / "run")
    train_model(*arguments, tmp_path / "run")
    assert (epochs.count(0), epochs[-1], (tmp_path / "run/model.tar.gz").exists()) == (1, 2, True)
