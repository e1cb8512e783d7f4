import shutil

import pytest

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.nn import pretrained
from relabel_plugin.nn.pretrained import ENGLISH_MODEL, MULTILINGUAL_MODEL
from tests.helpers import ROOT, TYPING_SAMPLE, read_jsonl, read_metrics, train_small, write_jsonl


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
    assert pretrained.choose_default_model(dict.fromkeys(text.split(), 1)) == expected


@pytest.mark.integration
def test_unavailable_default_model_names_alternatives_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "ENGLISH_MODEL", str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"\A.*DIRECTORY.*--vectors.*--pretrained none.*\Z"):
        relabel_plugin.train("typing", tmp_path / "run", train=TYPING_SAMPLE / "train.jsonl")
    assert not (tmp_path / "run").exists()


def read_labels(path):
    """Each relation or mention of a corpus, with its line index."""
    labels = set()
    for index, record in enumerate(read_jsonl(path)):
        labels |= {(index, record["relation"])} if "relation" in record else set()
        for mention in record.get("mentions", ()):
            types = select_terminal_labels(mention["labels"])
            labels.add((index, mention["start"], mention["end"], types))
    return labels


@pytest.mark.integration
@pytest.mark.parametrize(
    ("task", "line_count", "metric"),
    [("typing", 1000, "strict_accuracy"), ("relations", 900, "auc"), ("ner", 300, "f1")],
)
def test_default_run_corrects_labels_and_predicts_without_encoder_files(
    tmp_path, monkeypatch, tiny_encoder, task, line_count, metric
):
    encoder, sample = shutil.copytree(tiny_encoder, tmp_path / "encoder"), ROOT / "fixtures" / task
    for name in ("ENGLISH_MODEL", "CASED_ENGLISH_MODEL"):
        monkeypatch.setattr(pretrained, name, str(encoder))
    train, truth = (
        write_jsonl(tmp_path / name, read_jsonl(sample / name)[:line_count])
        for name in ("train.jsonl", "train_true.jsonl")
    )
    dev = sample / "dev.jsonl"
    run = relabel_plugin.train(task, tmp_path / "run", train=train, dev=dev, precision="float32")
    given_errors, remaining_errors = (
        read_labels(path) ^ read_labels(truth) for path in (train, run.relabeled_path)
    )
    assert len(remaining_errors) < 0.7 * len(given_errors)
    dev_score = run.read_metrics()[f"best_validation_{metric}"]
    assert dev_score > 0.7
    assert not run.feature_cache_directory.exists()
    archive = shutil.move(run.archive_path, tmp_path)
    shutil.rmtree(encoder)
    shutil.rmtree(run)
    assert relabel_plugin.evaluate(archive, dev)[metric] == pytest.approx(dev_score, abs=0.02)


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
