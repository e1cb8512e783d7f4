import pytest
import torch

import relabel_plugin
from relabel_plugin.tasks.entity_typing.backoff import BACKOFF_THRESHOLDS, Threshold, TypeTree
from tests.helpers import make_typing_record, read_metrics, train_small, write_jsonl

CLASSES = ["/art/film", "/person", "/person/actor", "/person/author"]


@pytest.mark.parametrize(
    ("probs", "threshold", "expected"),
    [
        ([0.1, 0.1, 0.6, 0.2], Threshold(0.5), "/person/actor"),
        ([0.1, 0.1, 0.6, 0.2], Threshold(0.7), "/person"),
        ([0.4, 0.0, 0.3, 0.3], None, "/art/film"),
        ([0.4, 0.0, 0.3, 0.3], Threshold(0.5), "/person"),
        ([0.6, 0.0, 0.3, 0.1], Threshold(0.9), "/art/film"),  # "/art" is not a class
        ([0.4, 0.05, 0.45, 0.1], Threshold(0.5), "/person"),
        ([0.4, 0.05, 0.45, 0.1], Threshold(0.7, is_relative=True), "/person/actor"),  # 0.45 / 0.6
        ([0.4, 0.05, 0.45, 0.1], Threshold(0.8, is_relative=True), "/person"),
    ],
)
def test_top_merged_type_is_deepest_type_above_threshold(probs, threshold, expected):
    merged = TypeTree(CLASSES).merge_subtypes(torch.tensor([probs]).log(), threshold)
    assert CLASSES[merged.argmax()] == expected


def test_relative_threshold_never_skips_uncertain_parent():
    classes = ["/a", "/a/b", "/a/b/c", "/a/d"]
    log_probs = torch.tensor([[0.0, 0.0, 0.6, 0.4], [0.0, 0.0, 0.8, 0.2]]).log()
    merged = TypeTree(classes).merge_subtypes(log_probs, Threshold(0.7, is_relative=True))
    assert [classes[index] for index in merged.argmax(1)] == ["/a", "/a/b/c"]


def test_indices_of_released_archives_keep_their_thresholds():
    assert BACKOFF_THRESHOLDS[:7] == (None, *map(Threshold, (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)))


def test_merge_subtypes_scores_selected_type_by_its_subtree():
    log_probs = torch.tensor([[0.1, 0.1, 0.6, 0.2]]).log()
    merged = TypeTree(CLASSES).merge_subtypes(log_probs, Threshold(0.7))
    assert merged.exp()[0].tolist() == pytest.approx([0.1, 0.9, 0, 0])


@pytest.mark.integration
@pytest.mark.parametrize("dev_label", ["/person", "/person/actor"])
def test_dev_set_selects_threshold_that_archive_keeps(tmp_path, dev_label):
    labels = ["/person/actor"] * 7 + ["/person/author"] * 2 + ["/person"]
    train = [make_typing_record("Ada spoke", 0, 1, label) for label in labels * 20]
    dev = [make_typing_record("Ada spoke", 0, 1, dev_label)]
    files = {"train": write_jsonl(tmp_path / "t", train), "dev": write_jsonl(tmp_path / "d", dev)}
    run = train_small("typing", tmp_path / "run", relabeler="none", epochs=6, **files)
    assert read_metrics(run)["best_validation_strict_accuracy"] == 1
    assert relabel_plugin.load(run).predict(dev[0])[0].type == dev_label


@pytest.mark.integration
def test_default_predicts_type_that_training_has_only_with_subtypes(tmp_path):
    train = [
        make_typing_record("it fell", 0, 1, f"/other/{x}") for x in ("art", "food", "law") * 60
    ]
    train += [make_typing_record("Ada spoke", 0, 1, "/person")] * 60
    run = train_small(
        "typing", tmp_path / "run", train=write_jsonl(tmp_path / "t", train), epochs=4
    )
    predictor = relabel_plugin.load(run)
    assert [predictor.predict(train[i])[0].type for i in (0, -1)] == ["/other", "/person"]
