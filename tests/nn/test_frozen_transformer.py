import shutil

import pytest
import torch

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.nn import frozen_transformer
from relabel_plugin.nn.frozen_transformer import ENGLISH_MODEL, MULTILINGUAL_MODEL
from tests.helpers import RELATION_SAMPLE, TYPING_SAMPLE, read_jsonl, read_metrics, train_small


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The ferry sank in a storm off Oakwick", ENGLISH_MODEL),
        ("Was hat er in Berlin also so lange gemacht", MULTILINGUAL_MODEL),
        ("Hij was of is in Gent", MULTILINGUAL_MODEL),
        ("他 出 生 于 北 京", MULTILINGUAL_MODEL),
    ],
)
def test_default_model_follows_language(text, expected):
    assert frozen_transformer.choose_default_model(dict.fromkeys(text.split(), 1)) == expected


@pytest.mark.integration
def test_unavailable_default_model_names_alternatives_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_transformer, "ENGLISH_MODEL", str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"\A.*DIRECTORY.*--vectors.*--pretrained none.*\Z"):
        relabel_plugin.train("typing", tmp_path / "run", train=TYPING_SAMPLE / "train.jsonl")
    assert not (tmp_path / "run").exists()


@pytest.mark.integration
@pytest.mark.parametrize(
    ("config", "directory", "metric"),
    [("typing", TYPING_SAMPLE, "strict_accuracy"), ("relations", RELATION_SAMPLE, "auc")],
)
def test_default_archive_predicts_without_encoder_files(
    tmp_path, monkeypatch, tiny_encoder, config, directory, metric
):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    monkeypatch.setattr(frozen_transformer, "ENGLISH_MODEL", str(encoder))
    files = dict.fromkeys(["train", "dev"], directory / "dev.jsonl")
    run = relabel_plugin.train(config, tmp_path / "run", precision="float32", **files)
    assert run.read_metrics()[f"best_validation_{metric}"] > 0.5
    assert not run.feature_cache_directory.exists()
    archive = shutil.move(run.archive_path, tmp_path)
    shutil.rmtree(encoder)
    shutil.rmtree(run)
    predictor = relabel_plugin.load(archive)
    corpus = predictor.task.load_parser_class()().read_corpus(files["dev"])
    split = corpus.make_evaluation_split(torch.arange(len(corpus)).numpy())
    network = predictor.network
    assert network.compute_metrics(split, network.predict_metric_inputs(split))[metric] > 0.5


@pytest.mark.integration
def test_feature_cache_is_shared_by_runs_and_changes_no_result(tmp_path, tiny_encoder):
    settings = {"train": TYPING_SAMPLE / "dev.jsonl", "pretrained": tiny_encoder, "epochs": 1}
    settings["feature_cache"] = tmp_path / "cache"
    first = train_small("typing", tmp_path / "first", **settings)
    times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/*/*")}
    second = train_small("typing", tmp_path / "second", **settings)
    assert len(times) == 2
    assert times == {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/*/*")}
    assert read_metrics(first)["training_loss"] == read_metrics(second)["training_loss"]
    assert read_jsonl(first / "label_issues.jsonl") == read_jsonl(second / "label_issues.jsonl")
