from math import e, log

import pytest
import torch

from relabel_plugin.errors import InputError
from relabel_plugin.relabeling.automatic import AutomaticRelabeling
from tests.relabeling.helpers import make_prediction, make_training_context, run_relabeler


@pytest.mark.parametrize("batch_size", [40, 7, 1])
def test_table_matches_autograd_with_dense_adam(batch_size):
    given = ["a", "bc", "d", "abe"] * 10
    steps = -(-len(given) // batch_size)
    context = make_training_context(given, "abcde", epochs=8, steps_per_epoch=steps, rate=0.003)
    relabeler = AutomaticRelabeling([2, 6, 0], kl_weight=0.3, distant_weight=0.2)
    relabeler.start(context)
    y = torch.tensor([[float(label in labels) for label in "abcde"] for labels in given])
    dense = y.softmax(1).requires_grad_()
    optimizer = torch.optim.Adam([dense], 0.003)
    for epoch in range(8):
        for rows in torch.randperm(len(given)).split(batch_size):
            q, u = (3 * torch.randn(len(rows), 5)).softmax(1), dense[rows].clamp(1e-10, 1)
            loss = (0.3 * u * (u / q).log() - 0.2 * y[rows] * u.log()).sum(1).mean()
            optimizer.zero_grad()
            (loss * (epoch >= 2)).backward()
            optimizer.step()
            relabeler.update_state(make_prediction(q), context.label_table[rows])
            relabeler.steps += 1
    assert (dense - y.softmax(1)).abs().max() > 0.01
    actual = relabeler.table.read_rows(context.train_indices, relabeler.steps)
    torch.testing.assert_close(actual, dense.detach(), atol=5e-5, rtol=0)


def test_label_leaves_candidates_at_ontonotes_settings():
    classes = [chr(0x100 + n) for n in range(89)]
    context = make_training_context([classes[0]] * 2, classes, epochs=20, steps_per_epoch=495)
    relabeler = AutomaticRelabeling([10, 10, 0])
    probs = torch.full((2, 89), 0.01 / 87)
    probs[:, :2] = torch.tensor([[0.0005, 0.9895], [0.05, 0.94]])
    assert run_relabeler(relabeler, context, probs) == classes[1] + classes[0]


def test_table_selects_top_scoring_candidate():
    context = make_training_context(["ab", "ab"], "abc", epochs=5, steps_per_epoch=100)
    probs = [[0.3, 0.6, 0.1], [0.6, 0.3, 0.1]]
    assert run_relabeler(AutomaticRelabeling([0, 5, 0]), context, probs) == "ba"


def test_loss_matches_reference_value_in_each_phase():
    context, prediction = (
        make_training_context(["a"], "ab", epochs=3),
        make_prediction([[0.2, 0.8]]),
    )
    relabeler = AutomaticRelabeling([1, 1, 1], False, 0.8, 0.3, 0.4, 0.1)
    relabeler.start(context)
    batch = context.label_table[context.train_indices]
    assert relabeler.loss(prediction, batch)["loss"].item() == pytest.approx(-log(0.2))

    relabeler.steps, u = 1, e / (e + 1)
    kl = u * log(u / 0.2) + (1 - u) * log((1 - u) / 0.8)
    entropy = -0.2 * log(0.2) - 0.8 * log(0.8)
    expected = 0.8 * -log(0.2) + 0.3 * kl + 0.4 * -log(u) + 0.1 * entropy
    assert relabeler.loss(prediction, batch)["loss"].item() == pytest.approx(expected)

    relabeler.steps, relabeler.labels[0] = 2, 1
    assert relabeler.loss(prediction, batch)["loss"].item() == pytest.approx(-log(0.8))


def test_phases_must_sum_to_epoch_count():
    with pytest.raises(InputError, match=r"sum to 3 epochs, but trainer\.num_epochs is 5"):
        AutomaticRelabeling([1, 1, 1]).start(make_training_context(["a"], "ab", epochs=5))
