from math import log

import pytest
import torch

from relabel_plugin.nn.network import Prediction
from relabel_plugin.relabeling import clsc
from tests.relabeling.helpers import make_training_context


def make_batch(*given):
    context = make_training_context(given, "abc")
    return context.label_table[context.train_indices]


def test_propagation_equals_naive_iteration_over_all_rows():
    batch, features = (
        make_batch("a", "ab", "b", "bc", "abc", "a"),
        torch.randn(6, 4, requires_grad=True),
    )
    transitions = clsc.compute_transitions(features)
    expected = batch.candidate_weights
    for _ in range(5):
        expected = torch.nn.functional.normalize(transitions @ expected * batch.candidates, 1)
    actual = clsc.propagate_labels(transitions, batch, 5)
    torch.testing.assert_close(actual, expected)
    gradients = [
        torch.autograd.grad(x[1, 0], features, retain_graph=True) for x in (actual, expected)
    ]
    torch.testing.assert_close(*gradients)


def test_propagation_selects_the_candidate_of_the_nearest_cluster():
    features = 3 * torch.tensor([[1.0, 0], [0, 1], [1, 0], [0, 1]])
    transitions = clsc.compute_transitions(features)
    posterior = clsc.propagate_labels(transitions, make_batch("a", "b", "ab", "ab"), 200)
    assert posterior[2, 0] > 0.99 < posterior[3, 1]


def test_loss_of_two_classes_equals_hand_computed_value():
    """Equal features give transitions of 1/2, so an s-step walk returns with probability 2^-s."""
    log_probs = torch.tensor([[0.5, 0.25, 0.25]] * 2).log()
    prediction = Prediction(log_probs, log_probs, torch.ones(2, 4))
    terms = clsc.CompactLatentSpaceClustering(2.0, 3).loss(prediction, make_batch("a", "b"))
    assert terms["clustering_loss"].item() == pytest.approx(3 * log(2) / 2)
    assert terms["loss"].item() == pytest.approx(1.5 * log(2) + 3 * log(2))


@pytest.mark.parametrize(("given", "expected"), [(("a", "bc"), log(2)), (("ab", "bc"), 0)])
def test_cross_entropy_covers_only_examples_with_one_candidate(given, expected):
    log_probs = torch.tensor([[0.5, 0.25, 0.25]] * 2).log()
    terms = clsc.CompactLatentSpaceClustering().loss(
        Prediction(log_probs, log_probs), make_batch(*given)
    )
    assert terms["ce_loss"].item() == pytest.approx(expected)
    assert terms["loss"].isfinite()
