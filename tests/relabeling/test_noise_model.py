import math

import pytest
import torch

from relabel_plugin.relabeling.noise_model import NoiseModel
from tests.relabeling.helpers import make_training_context

PROBS = torch.tensor([[0.5, 0.25, 0.25]])


def make_batch(given):
    return make_training_context(given, "abn").label_table[torch.arange(len(given))]


def make_model(spurious_rates=(1.0, 1.0, 1.0)):
    values = [0.4, 0.2, 0.0], [0.1, 0.1, 0.8], spurious_rates, 2.0, [0.0, 0.0, math.log(3)]
    return NoiseModel(*map(torch.tensor, values))


def compute_posterior(model, given):
    batch = make_batch([given])
    evidence = model.compute_evidence(PROBS, batch)
    noise_probs = model.compute_noise_probs(PROBS, evidence, torch.tensor([False]))
    return model.compute_posterior(PROBS, batch, noise_probs)[0].tolist()


def test_calibrate_sharpens_and_shifts():
    assert make_model().calibrate(PROBS.log())[0].tolist() == pytest.approx([4 / 8, 1 / 8, 3 / 8])


def test_predict_given_labels_matches_hand_calculation():
    # Correct labels have the masses 0.3, 0.2 and 0.25, and the remaining 0.25 is noise.
    expected = [0.3 + 0.025, 0.2 + 0.025, 0.25 + 0.2]
    assert make_model().predict_given_labels(PROBS)[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "joint"),
    [
        ("n", [0.5 * 0.4 * 0.8, 0.25 * 0.2 * 0.8, 0.25]),
        ("b", [0.5 * 0.4 * 0.1, 0.25 * (0.8 + 0.2 * 0.1), 0]),
        ("ab", [0.5 * (0.6 / 2 + 0.4 * 0.1), 0.25 * (0.8 / 2 + 0.2 * 0.1), 0]),
    ],
)
def test_posterior_matches_bayes_rule(given, joint):
    expected = [value / sum(joint) for value in joint]
    assert compute_posterior(make_model(), given) == pytest.approx(expected, abs=1e-6)


def test_posterior_discounts_often_spurious_candidate():
    joint = [0.5 * (0.6 * 0.25 + 0.4 * 0.1), 0.25 * (0.8 * 0.75 + 0.2 * 0.1), 0]
    actual = compute_posterior(make_model([0.3, 0.1, 0.1]), "ab")
    assert actual == pytest.approx([value / sum(joint) for value in joint], abs=1e-6)


@pytest.mark.parametrize(("rate", "discount"), [(0.005, 0.1), (0.015, 0.5), (0.105, 0.98)])
def test_noise_probs_of_groups_are_discounted_at_low_rates(rate, discount):
    model = NoiseModel.from_constant_rate(rate, PROBS[0])
    actual = model.compute_noise_probs(PROBS, torch.tensor([30.0]), torch.tensor([False, True]))
    assert actual.tolist() == pytest.approx([1, discount])


def test_spurious_rates_count_candidates_that_are_not_true():
    posterior = torch.tensor([[0.6, 0.2, 0.2], [0.5, 0.5, 0.0]]).repeat(50, 1)
    rates = make_model().estimate_spurious_rates(
        posterior, make_batch(["ab", "b"] * 50), torch.ones(100)
    )
    assert rates.tolist() == pytest.approx([0.1 + 0.25 / 2, 0.1 + 0.75 / 2, 0.1])


def test_pool_evidence_divides_sum_by_design_effect():
    pooled = make_model().pool_evidence(
        torch.tensor([1.0, -3.0, 2.0, 5.0]), torch.tensor([0, 1, 0, 0])
    )
    assert pooled.tolist() == pytest.approx([4, -3, 4, 4])


def test_fit_recovers_class_rates_from_underconfident_predictions():
    logits, rates = 6 * torch.randn(6000, 3), torch.tensor([0.5, 0.15, 0.0])
    true_classes = torch.distributions.Categorical(logits=logits).sample()
    labels = true_classes.where(torch.rand(6000) >= rates[true_classes], 2)  # missing facts
    batch = make_batch(["abn"[label] for label in labels])
    model = NoiseModel.fit((logits / 3).log_softmax(1), batch, torch.ones(6000), torch.ones(3))
    assert model.rates[:2].tolist() == pytest.approx([0.5, 0.15], abs=0.04)
    assert model.noise_distribution[2] > 0.95
    assert float(model.inverse_temperature) == pytest.approx(3, rel=0.15)
