"""Files that released versions wrote must keep working. See fixtures/README.md."""

import json
import os
import shutil
import tarfile

import numpy as np
import pytest
import spacy

import relabel_plugin
from relabel_plugin.nn.network import parse_network_config
from relabel_plugin.runs.decisions import read_decisions
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.workflows.review.run_examples import load_run_examples
from tests.helpers import ROOT, read_jsonl, read_metrics, write_jsonl

STORED = ROOT / "fixtures" / "stored" / "format-1"
CHECKPOINT_METRICS = json.loads((STORED / "checkpoint-metrics.json").read_text())
TEXT_RECORDS = STORED / "text-records"
TEXT_RECORD_RESULTS = json.loads((TEXT_RECORDS / "expected.json").read_text())
TASK_NAMES = ["ner", "typing", "relations"]


def assert_released_metrics(run, name):
    """Rounding depends on the CPU and the thread count, and can flip up to 2 of 53 dev mentions."""
    metrics = read_metrics(run)
    for key, expected in CHECKPOINT_METRICS[name].items():
        is_discrete_score = key.endswith(("_accuracy", "_macro_f1", "_micro_f1"))
        assert metrics[key] == pytest.approx(expected, abs=2 / 53 if is_discrete_score else 1e-3)


@pytest.fixture
def extract_run(tmp_path, monkeypatch):
    """The stored configs name their data files relative to the working directory."""
    monkeypatch.chdir(tmp_path)
    for path in (*STORED.glob("*-train.jsonl"), *STORED.glob("*-dev.jsonl")):
        shutil.copy(path, tmp_path)

    def extract_files(name):
        with tarfile.open(STORED / f"{name}.tar.gz") as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path / "run"

    return extract_files


@pytest.mark.parametrize("name", ["typing", "relations", "typing-transformer"])
def test_stored_archive_gives_stored_predictions(name):
    input_path = ROOT / "fixtures" / name.split("-")[0] / "questions.jsonl"
    predictions = relabel_plugin.predict(STORED / f"archive-{name}.tar.gz", input_path)
    stored_predictions = read_jsonl(STORED / f"archive-{name}.jsonl")
    for prediction, stored in zip(predictions, stored_predictions, strict=True):
        examples = prediction.get("mentions", [prediction]), stored.get("mentions", [stored])
        for actual, expected in zip(*examples, strict=True):
            label_key = "type" if "type" in expected else "relation"
            assert actual[label_key] == expected[label_key]
            assert actual["score"] == pytest.approx(expected["score"], abs=1e-4)


@pytest.mark.integration
@pytest.mark.parametrize("name", CHECKPOINT_METRICS)
def test_stored_checkpoint_recovers_to_released_metrics(extract_run, name):
    run = extract_run(f"checkpoint-{name}")
    task, relabeler = name.split("-")
    relabel_plugin.train(task, run, train=f"{task}-train.jsonl", relabeler=relabeler, recover=True)
    if relabeler == "posterior":  # the remaining epochs use the current label estimate
        assert (
            read_metrics(run)["epoch"] + 1
            == RunDirectory(run).read_config()["trainer"]["num_epochs"]
        )
        assert len(relabel_plugin.predict(run, ROOT / "fixtures" / task / "questions.jsonl")) >= 1
    else:
        assert_released_metrics(run, name)
    assert relabel_plugin.load(run).labels == RunDirectory(run).read_classes()


@pytest.mark.integration
def test_stored_checkpoint_refuses_modified_file_with_earlier_timestamp(extract_run):
    run, path = extract_run("checkpoint-relations-soft_label"), "relations-train.jsonl"
    records = read_jsonl(path)
    records[0]["token"].append("!")
    write_jsonl(path, records)
    (run / "data_digests.json").touch()
    os.utime(path, (0, 0))
    with pytest.raises(relabel_plugin.InputError, match="the data has changed"):
        relabel_plugin.train("relations", run, train=path, relabeler="soft_label", recover=True)


@pytest.mark.integration
@pytest.mark.parametrize("name", [name for name in CHECKPOINT_METRICS if "posterior" not in name])
def test_stored_config_reproduces_released_metrics_from_same_seed(extract_run, tmp_path, name):
    relabel_plugin.train(extract_run(f"checkpoint-{name}") / "config.json", tmp_path / "new")
    assert_released_metrics(tmp_path / "new", name)


@pytest.mark.parametrize(("task", "metric"), [("typing", "strict_accuracy"), ("relations", "auc")])
def test_stored_run_is_reported_and_predicts(extract_run, task, metric):
    run = extract_run(f"run-{task}")
    page = relabel_plugin.report(run).read_text()
    assert str(read_metrics(run)[f"test_{metric}"]) in page
    assert read_jsonl(run / "label_issues.jsonl")[0]["text"] in page
    assert len(relabel_plugin.predict(run, ROOT / "fixtures" / task / "questions.jsonl")) >= 1


@pytest.mark.parametrize(
    ("task", "labels"),
    [("typing", {"/art/film", "/person/politician"}), ("relations", {"founded", "NA"})],
)
def test_stored_review_verifies_its_labels(task, labels):
    corpus = TASKS[task].load_parser_class()().read_corpus(STORED / f"{task}-train.jsonl")
    decisions = read_decisions(corpus, [STORED / f"review-{task}.jsonl"])
    assert sorted(decisions.labels.values()) == sorted(labels)


@pytest.mark.parametrize("task", ["typing", "relations"])
def test_stored_run_can_be_reviewed(extract_run, task):
    run = extract_run(f"run-{task}")
    issue = read_jsonl(run / "label_issues.jsonl")[0]
    shutil.copy(STORED / f"review-{task}.jsonl", run / "review.jsonl")
    review = relabel_plugin.open_review(run)
    review.add_decision(review.get_next_items(1)[0]["id"], issue["label"])
    assert review.get_progress()["decision_count"] == 3
    assert issue["id"] in [item["id"] for item in review.get_items(review.decisions)]


@pytest.mark.parametrize("task", ["typing", "relations"])
def test_stored_run_without_arrays_is_migrated_once(extract_run, task):
    run = RunDirectory(extract_run(f"run-{task}"))
    assert not run.examples_directory.exists()
    corpus, arrays = load_run_examples(run)
    ids = (json.dumps(corpus.get_example_id(index)) for index in range(len(corpus)))
    expected = {json.dumps(issue["id"]): issue["label"] for issue in run.read_label_issues()}
    assert dict(zip(ids, (arrays.classes[i] for i in arrays.labels), strict=True)) == expected
    assert len(np.unique(arrays.embeddings, axis=0)) > len(corpus) / 2
    os.remove(run.archive_path)
    os.remove(f"{task}-train.jsonl")
    np.testing.assert_array_equal(load_run_examples(run)[1].posterior, arrays.posterior)


def test_constructor_defaults_match_format_1(extract_run):
    """Archives of 0.1 omit these values, so changing one requires a migration."""
    for task in TASKS.values():
        task.register_components()

    def resolve_config(name):
        run = RunDirectory(extract_run(name))
        return parse_network_config(run.read_config()["model"], run).to_config()

    typing, relations = resolve_config("run-typing"), resolve_config("run-relations")
    assert [typing[key] for key in ("left_context", "right_context", "max_length")] == [10, 9, 30]
    assert (typing["hierarchy_weight"], typing["hierarchical_prediction"]) == (0, False)
    lengths = [
        encoder.get("max_distance") or encoder["max_length"] for encoder in typing["encoders"]
    ]
    assert lengths == [30, 15, 13]
    assert relations["encoder"]["max_distance"] == 30


def approximate_scores(value):
    if isinstance(value, dict):
        return {key: approximate_scores(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(approximate_scores, value))
    return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value


@pytest.fixture
def extract_text_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(
        TEXT_RECORDS, tmp_path, ignore=shutil.ignore_patterns("*.gz"), dirs_exist_ok=True
    )

    def extract_files(name):
        shutil.unpack_archive(TEXT_RECORDS / f"{name}.tar.gz", tmp_path, filter="data")
        return tmp_path / "run"

    return extract_files


@pytest.mark.parametrize("task", TASK_NAMES)
def test_stored_frozen_encoder_run_gives_stored_prediction(extract_text_run, task):
    run, stored = extract_text_run(f"run-{task}"), TEXT_RECORD_RESULTS[task]
    predictions = relabel_plugin.predict(run, write_jsonl("input.jsonl", [stored["question"]]))
    assert predictions == [approximate_scores(stored["prediction"])]


@pytest.mark.parametrize("task", TASK_NAMES)
def test_stored_text_run_keeps_every_decision(extract_text_run, task):
    run = extract_text_run(f"run-{task}")
    expected = [(d["text"], d["spans"], d["label"]) for d in read_jsonl(run / "review.jsonl")]
    review = relabel_plugin.open_review(run)
    items = review.get_items(review.decisions)
    assert [(item["text"], item["spans"], item["decision"]) for item in items] == expected
    assert len(expected) == 7


def list_verified_labels(record):
    """The text, the character spans and the label of each verified example."""
    if "relation" in record:
        spans = [record["h"]["pos"], record["t"]["pos"]]
        return [(record["text"], spans, record["relation"])] * record.get("verified", False)
    mentions = [mention for mention in record["mentions"] if mention.get("verified")]
    return [(record["text"], [[m["start"], m["end"]]], *m["labels"]) for m in mentions]


@pytest.mark.parametrize("decisions_only", [True, False])
@pytest.mark.parametrize("task", TASK_NAMES)
def test_stored_review_applies_to_its_text_records(extract_text_run, task, decisions_only):
    run = extract_text_run(f"run-{task}")
    expected = [(d["text"], d["spans"], d["label"]) for d in read_jsonl(run / "review.jsonl")]
    files = {"corpus": f"{task}-train.jsonl", "output": "corrected.jsonl"}
    assert not relabel_plugin.apply(run, **files, decisions_only=decisions_only).unmatched
    records = read_jsonl("corrected.jsonl")
    assert [label for record in records for label in list_verified_labels(record)] == expected


def test_stored_review_applies_to_its_long_document(tmp_path):
    files = {"corpus": TEXT_RECORDS / "brat", "output": tmp_path / "corrected"}
    result = relabel_plugin.apply(TEXT_RECORDS / "review-brat.jsonl", **files, task="typing")
    assert (result.decision_count, result.unmatched) == (6, [])


@pytest.mark.integration
@pytest.mark.parametrize("task", TASK_NAMES)
def test_stored_text_checkpoint_recovers_to_released_loss(extract_text_run, task):
    run = extract_text_run(f"checkpoint-{task}")
    metrics = relabel_plugin.train(run / "config.json", run, recover=True).read_metrics()
    expected = TEXT_RECORD_RESULTS[task]["recovered_metrics"]
    assert {key: metrics[key] for key in expected} == approximate_scores(expected)


def test_stored_spacy_pipeline_gives_stored_annotations(extract_text_run):
    extract_text_run("spacy-pipeline")
    stored = TEXT_RECORD_RESULTS["spacy"]
    doc = spacy.load("pipeline")(stored["text"])
    entities, relations = doc._.extraction["entities"], doc._.extraction["relations"]
    assert [entity.pop("entity") for entity in entities] == [0, 1]  # keys that the release lacks
    assert {(r.pop("head_entity"), r.pop("tail_entity")) for r in relations} == {(0, 1), (1, 0)}
    annotations = {
        "text": doc.text,
        "entities": [[e.text, e.label_, e._.fine_type, e._.fine_type_score] for e in doc.ents],
        "extraction": doc._.extraction,
        "relations": doc._.relations,
    }
    assert json.loads(json.dumps(annotations)) == approximate_scores(stored)
