"""Out-of-fold predictions, for every label estimator."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class CrossValidationSettings:
    fold_count: int = 5
    hidden_size: int = 128
    input_dropout: float = 0.3
    learning_rate: float = 1e-3
    weight_decay: float = 0.1
    averaging_fraction: float = 0.2  # predictions use the mean weights of this much of the steps
    min_association: float = 3.0  # the z-score from which predictions and labels are associated
    min_null_result_count: int = 200  # with fewer observations, no association is not noise
    min_class_group_count: int = 5  # with fewer, a head cannot learn a class that it holds out


class CrossValidationTrainer:
    """Trains each of `heads` on all folds but its own.

    heads: maps `inputs` to (folds, batch, classes) logits.
    """

    def __init__(self, heads: nn.Module, settings: CrossValidationSettings) -> None:
        self._heads, self._average = heads, deepcopy(heads).eval().requires_grad_(False)
        self.optimizer = torch.optim.AdamW(
            heads.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self._averaging_fraction, self._step_count = settings.averaging_fraction, 0

    def take_step(
        self, inputs: Any, fold_ids: Tensor, targets: Tensor, weights: Tensor | float = 1.0
    ) -> None:
        """`targets` (batch, classes) is a distribution, or a boolean mask of candidates."""
        log_probs = self._heads(inputs).log_softmax(2)
        if targets.dtype == torch.bool:
            losses = -log_probs.masked_fill(~targets, -1e4).logsumexp(2)
        else:
            losses = -(log_probs * targets).sum(2)  # (folds, batch)
        is_training_fold = fold_ids != torch.arange(len(losses), device=losses.device).unsqueeze(1)
        self.optimizer.zero_grad()
        (losses * is_training_fold * weights).mean().backward()
        self.optimizer.step()
        self._step_count += 1
        for average, value in zip(
            self._average.parameters(), self._heads.parameters(), strict=True
        ):
            average.lerp_(value.detach(), 1 / (1 + self._averaging_fraction * self._step_count))

    @torch.no_grad()
    def predict_logits(self, inputs: Any, fold_ids: Tensor) -> Tensor:
        """(batch, classes): each from the head that was not trained on the example's fold."""
        return self._average(inputs)[fold_ids, torch.arange(len(fold_ids), device=fold_ids.device)]


def compute_association(probs: Tensor, labels: Tensor, group_ids: Tensor) -> float:
    """The z-score of the covariance of two (examples, classes) tensors. A group counts once."""
    weights = 1 / torch.bincount(group_ids)[group_ids]
    probs, labels = (values - weights @ values / weights.sum() for values in (probs, labels))
    products = torch.bincount(group_ids, (probs * labels).sum(1) * weights)
    return float(products.sum() / products.norm().clamp(min=1e-12))
