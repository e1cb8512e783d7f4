"""Turning log-odds into probabilities, with labels that may omit facts."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_MIN_LOG_ODDS = -9.0  # lower scores say nothing about the range that users see
_PRIOR_COUNT = 3  # of facts with the probability 1
_MAX_SHIFT = 1.5  # so that a weak model proposes few facts
# The standard deviations of the normal priors, which keep a small dev set from moving the scores.
_LOG_SCALE_DEVIATION, _OFFSET_DEVIATION, _RELATION_DEVIATION, _COVERAGE_DEVIATION = (
    0.3,
    1.0,
    0.5,
    1.0,
)


def compute_shift(probs: np.ndarray) -> float:
    """The log-odds to add so that F1 is highest at the score 0.5.

    `probs` are those of the labelled held-out facts. Their mean estimates F1, and the best
    threshold is half of that (Lipton et al. 2014). It is 0 for a model that is never unsure.
    """
    threshold = (float(probs.sum()) + _PRIOR_COUNT) / (len(probs) + _PRIOR_COUNT) / 2
    return min(math.log((1 - threshold) / threshold), _MAX_SHIFT)


def fit_calibration(log_odds: np.ndarray, is_labeled: np.ndarray, is_complete: bool) -> Tensor:
    """The (2, classes) scales and offsets, from held-out (pairs, classes) arrays.

    A stated fact is labelled with a constant probability, the coverage (Elkan and Noto 2008):
    P(labelled) = coverage * sigmoid(scale * log_odds + offset). It is 1 if `is_complete`.
    """
    rows, columns = np.nonzero(log_odds > _MIN_LOG_ODDS)
    inputs = torch.from_numpy(log_odds[rows, columns]).double()
    targets = torch.from_numpy(is_labeled[rows, columns]).double()
    deviations = torch.tensor(
        [_LOG_SCALE_DEVIATION, _OFFSET_DEVIATION, _COVERAGE_DEVIATION]
        + [_RELATION_DEVIATION] * log_odds.shape[1],
        dtype=torch.double,
    )
    standardized = torch.zeros_like(deviations, requires_grad=True)
    optimizer = torch.optim.LBFGS([standardized], max_iter=100, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        values = standardized * deviations
        probs = torch.sigmoid(values[0].exp() * inputs + values[1] + values[3:][columns])
        probs = probs if is_complete else probs * torch.sigmoid(values[2])
        loss = functional.binary_cross_entropy(probs, targets, reduction="sum")
        loss = loss + standardized.square().sum() / 2
        optimizer.zero_grad()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    values = (standardized * deviations).detach().float()
    return torch.stack([values[0].exp().expand(log_odds.shape[1]), values[1] + values[3:]])
