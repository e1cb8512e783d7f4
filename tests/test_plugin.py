import subprocess
import sys

import pytest
from allennlp.commands import main as allennlp_main
from allennlp.predictors import Predictor

import relabel_plugin
from tests.helpers import (
    RELATION_SAMPLE,
    ROOT,
    TYPING_SAMPLE,
    make_relation_record,
    read_jsonl,
    write_jsonl,
)

pytestmark = pytest.mark.integration


def test_allennlp_train_reports_malformed_file_without_traceback(tmp_path):
    (tmp_path / "bad.jsonl").write_text((TYPING_SAMPLE / "questions.jsonl").read_text() + "{oops\n")
    config = f"(import '{ROOT}/training_configs/onto_ar.jsonnet')(train='bad.jsonl')"
    (tmp_path / "mine.jsonnet").write_text(config)
    command = "-m allennlp train mine.jsonnet --include-package relabel_plugin -s run".split()
    process = subprocess.run(
        [sys.executable, *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 1
    assert "bad.jsonl:3: not a JSON object" in process.stderr.splitlines()[-1]
    assert "Traceback" not in process.stderr + process.stdout


@pytest.mark.parametrize("options", [[], ["--batch-size", "3"], ["--use-dataset-reader"]])
@pytest.mark.parametrize(
    ("run", "directory"), [("typing_run", TYPING_SAMPLE), ("relation_run", RELATION_SAMPLE)]
)
def test_allennlp_predict_matches_load(tmp_path, monkeypatch, request, run, directory, options):
    archive, input_path = (
        request.getfixturevalue(run) / "model.tar.gz",
        directory / "questions.jsonl",
    )
    arguments = [str(archive), str(input_path), "--output-file", str(tmp_path / "out"), "--silent"]
    monkeypatch.setattr("sys.argv", ["allennlp", "predict", *arguments, *options])
    monkeypatch.setattr("allennlp.commands.import_plugins", lambda: None)
    allennlp_main()
    expected = relabel_plugin.load(archive).predict_many(read_jsonl(input_path))
    for prediction, result in zip(read_jsonl(tmp_path / "out"), expected, strict=True):
        first = prediction["mentions"][0] if directory == TYPING_SAMPLE else prediction
        score = (result[0] if directory == TYPING_SAMPLE else result).score
        assert first["score"] == pytest.approx(score, abs=1e-5)


def test_dataset_reader_keeps_a_bag_line_together(tmp_path, relation_run):
    sentences = [
        make_relation_record(f"Ada {verb} Oslo", "Ada", "Oslo") for verb in ("left", "saw")
    ]
    path = write_jsonl(tmp_path / "bags", [{"sentences": sentences}, *sentences])
    predictor = Predictor.from_path(relation_run / "model.tar.gz", import_plugins=False)
    predictions = predictor.predict_batch_instance(list(predictor._dataset_reader.read(path)))
    assert [len(prediction["evidence"]) for prediction in predictions] == [2, 1, 1]
