"""The label estimate and the default relabeler, with default settings, on synthetic features."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from relabel_plugin.relabeling.estimator import LabelEstimate
from relabel_plugin.relabeling.noise_model import NoiseModel, NoiseSettings
from relabel_plugin.relabeling.noise_posterior import NoisePosterior
from relabel_plugin.relabeling.posterior import PosteriorRelabeler
from relabel_plugin.runs.run_directory import RunDirectory
from tests.relabeling.helpers import make_prediction, make_training_context

CLASSES = "abcn"
TRUE_CLASSES = np.arange(1200) % 4


def make_features(true_classes=TRUE_CLASSES):
    return torch.randn(len(true_classes), 16) + 4 * torch.eye(16)[true_classes]


def start_relabeler(directory, labels, features, link_ids=None, classes=CLASSES, verified=()):
    candidates = [label if isinstance(label, str) else classes[label] for label in labels]
    context = make_training_context(candidates, classes, verified=verified)
    link_ids, run = (
        np.arange(len(labels)) if link_ids is None else link_ids,
        RunDirectory(directory),
    )
    estimator = NoisePosterior(
        context.label_table, features.__getitem__, link_ids, link_ids, NoiseSettings()
    )
    estimator.fit(np.arange(len(labels)), PosteriorRelabeler.ESTIMATION_ROUND_COUNT)
    estimator.write_estimate(run)
    relabeler = PosteriorRelabeler()
    relabeler.start(replace(context, estimate=LabelEstimate.load(run)))
    return relabeler


def add_noise(rate, replacements=None):
    rng = np.random.default_rng(0)
    replacements = rng.integers(4, size=1200) if replacements is None else replacements
    return np.where(rng.random(1200) < rate, replacements, TRUE_CLASSES)


@pytest.mark.parametrize("labels", [add_noise(0.1), add_noise(0.4), add_noise(0.25, 3)])
def test_posterior_estimates_and_corrects_known_noise(tmp_path, labels):
    relabeler, is_wrong = start_relabeler(tmp_path, labels, make_features()), labels != TRUE_CLASSES
    assert relabeler.finish_epoch()["estimated_noise"] == pytest.approx(is_wrong.mean(), rel=0.15)
    is_correct = relabeler.labels.numpy() == TRUE_CLASSES
    assert is_correct[is_wrong].mean() > 0.7
    assert is_correct[~is_wrong].mean() > 0.99


def test_posterior_keeps_clean_labels_of_overlapping_classes(tmp_path):
    features = make_features() + 1.5 * torch.randn(1200, 16)
    relabeler = start_relabeler(tmp_path, TRUE_CLASSES, features)
    assert (relabeler.labels.numpy() != TRUE_CLASSES).sum() <= 1
    assert relabeler.finish_epoch()["estimated_noise"] < 0.03


def test_posterior_reports_shuffled_labels_as_noise_and_changes_none(tmp_path, caplog):
    labels = add_noise(1.0)
    relabeler = start_relabeler(tmp_path, labels, make_features())
    assert relabeler.finish_epoch()["estimated_noise"] == pytest.approx(0.75, abs=0.02)
    assert relabeler.labels.tolist() == labels.tolist()
    assert "They look random" in caplog.text


def test_posterior_claims_no_noise_in_tiny_corpus(tmp_path):
    relabeler = start_relabeler(tmp_path, np.arange(24) % 2, torch.randn(24, 16))
    assert relabeler.finish_epoch()["estimated_noise"] < 1e-3


def test_posterior_corrects_frequent_link_that_features_identify(tmp_path):
    features, link_ids, labels = make_features(), np.arange(1200), add_noise(0.1)
    members = np.arange(0, 160, 4)
    features[members, 15], link_ids[members], labels[members] = 5, 0, 1
    relabeler = start_relabeler(tmp_path, labels, features, link_ids)
    assert (relabeler.labels[members] == 0).float().mean() > 0.9


def test_posterior_keeps_verified_labels_and_rare_classes(tmp_path):
    labels = add_noise(0.2)
    labels[:3] = [4, 0, 0]
    relabeler = start_relabeler(tmp_path, labels, make_features(), classes="abcnz", verified=[1])
    assert relabeler.labels[:3].tolist() == [4, 0, 2]


def test_posterior_keeps_class_that_is_only_listed_with_frequent_class(tmp_path):
    true_classes = np.array([0] * 6 + [1, 2, 3, 3])[np.arange(1200) % 10]
    labels = [("a", "ab", "c", "n")[index] for index in true_classes]
    relabeler = start_relabeler(tmp_path, labels, make_features(true_classes))
    assert (relabeler.labels.numpy()[true_classes == 1] == 1).mean() > 0.9


def start_with_estimate(pred_probs, posterior, rate, **options):
    noise_model = NoiseModel.from_constant_rate(rate, torch.tensor([1e-9, 1.0]))
    estimate = LabelEstimate(np.array(pred_probs), np.array(posterior), noise_model, True)
    relabeler = PosteriorRelabeler(**options)
    relabeler.start(replace(make_training_context("n" * len(posterior), "an"), estimate=estimate))
    return relabeler


@pytest.mark.parametrize(("rate", "expected"), [(0.3, [0, 1]), (0.5, [1, 1])])
def test_export_requires_issue_score_and_more_probable_given_label(rate, expected):
    posterior = [[0.92, 0.08], [0.88, 0.12]]
    assert start_with_estimate([[0.99, 0.01]] * 2, posterior, rate).labels.tolist() == expected


def test_loss_uses_given_labels_in_warmup_and_then_posterior():
    relabeler = start_with_estimate([[0.5, 0.5]], [[0.75, 0.25]], 0.3, warmup_epochs=1)
    arguments = make_prediction([[0.2, 0.8]]), relabeler.context.label_table[torch.arange(1)]
    assert float(relabeler.loss(*arguments)["loss"]) == pytest.approx(-np.log(0.8))
    relabeler.steps = 1
    expected = -0.75 * np.log(0.2) - 0.25 * np.log(0.8)
    assert float(relabeler.loss(*arguments)["loss"]) == pytest.approx(expected)
