from math import log

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.relabeling import losses

LOG_Q = torch.tensor([[0.5, 0.2, 0.3]]).log()

LAST_TWO = torch.tensor([[False, True, True]])

PSEUDO_TRUTH = torch.tensor([[0.1, 0.6, 0.2]])


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (losses.compute_all_candidates_loss(LOG_Q, LAST_TWO), -log(0.2) - log(0.3)),
        (losses.compute_best_candidate_loss(LOG_Q, LAST_TWO), -log(0.3)),
        (losses.compute_label_loss(LOG_Q, torch.tensor([1])), -log(0.2)),
        (
            losses.compute_kl_loss(PSEUDO_TRUTH, LOG_Q),
            0.1 * log(0.2) + 0.6 * log(3) + 0.2 * log(2 / 3),
        ),
        (losses.compute_distant_loss(PSEUDO_TRUTH, LAST_TWO), -log(0.6) - log(0.2)),
        (losses.compute_sharpening_loss(LOG_Q), -0.5 * log(0.5) - 0.2 * log(0.2) - 0.3 * log(0.3)),
    ],
)
def test_loss_matches_reference_value(loss, expected):
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@given(st.lists(st.tuples(st.floats(-20, 20), st.booleans()), min_size=1, max_size=8))
def test_best_candidate_loss_is_minimum_label_loss(classes):
    logits, flags = zip(*classes, (0.0, True), strict=True)
    log_q, candidates = torch.tensor([logits]).log_softmax(1), torch.tensor([flags])
    singles = [-log_q[0, n].item() for n, flag in enumerate(flags) if flag]
    assert losses.compute_best_candidate_loss(log_q, candidates).item() == min(singles)
    total = losses.compute_all_candidates_loss(log_q, candidates).item()
    assert total == pytest.approx(sum(singles), rel=1e-5)


@pytest.mark.parametrize(
    ("label", "confidence", "winner"), [(1, 0.7, 0), (1, 0.9, 1), (2, 0.7, 0), (2, 0.9, 0)]
)
def test_soft_label_scores_match_reference_value(label, confidence, winner):
    probs, candidates = torch.tensor([[0.8, 0.15, 0.05]]), torch.eye(3).bool()[[label]]
    scores = losses.compute_soft_label_scores(probs, candidates, torch.full((3,), confidence))
    assert scores[0, label].item() == pytest.approx(probs[0, label].item() + 0.8 * confidence)
    assert scores.argmax().item() == winner
