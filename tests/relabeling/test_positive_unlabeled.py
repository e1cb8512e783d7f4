import pytest
import torch

from relabel_plugin.nn.network import Prediction
from relabel_plugin.relabeling.positive_unlabeled import PositiveUnlabeled
from tests.relabeling.helpers import make_training_context


def fit_shared_probability(given, coverage_by_label=None, **options):
    """The probability of "a" that minimizes the loss of examples with one prediction."""
    relabeler = PositiveUnlabeled(0.5, coverage_by_label=coverage_by_label)
    context = make_training_context(given, "an", **options)
    relabeler.start(context)
    batch, grid = context.label_table[context.train_indices], torch.linspace(0.01, 0.99, 99)
    scores = [torch.tensor([p.logit(), 0]).expand(len(given), 2) for p in grid]
    losses = [relabeler.loss(Prediction(s, s.log_softmax(1)), batch)["loss"] for s in scores]
    return float(grid[torch.stack(losses).argmin()])


def test_loss_is_minimal_at_labelled_fraction_over_coverage():
    assert fit_shared_probability("aannnnnnnn") == pytest.approx(0.4)


def test_coverage_of_label_limits_shared_coverage():
    probabilities = [fit_shared_probability("a" + 19 * "n", {"a": limit}) for limit in (0.1, 0.9)]
    assert probabilities == pytest.approx([0.5, 0.1])


def test_loss_takes_verified_labels_as_complete():
    assert fit_shared_probability("aannnnnnnn", verified=range(10)) == pytest.approx(0.2)
