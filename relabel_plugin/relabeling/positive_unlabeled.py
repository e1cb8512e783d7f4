"""Learning from labels that are right where they are given, and omit many true examples."""

import torch
from torch import Tensor
from torch.nn import functional

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.nn.network import Prediction
from relabel_plugin.relabeling.labels import BatchLabels, LabelAssignments
from relabel_plugin.relabeling.relabeler import Relabeler, State, TrainingContext


@Relabeler.register("positive_unlabeled")
class PositiveUnlabeled(Relabeler):
    """Treats the negative label as a missing one. Registered as "positive_unlabeled".

    Each other class is a binary decision against the negative label, with the probability p.
    A true label is given with the probability `coverage` (Elkan and Noto 2008), so an absent one
    costs -log(1 - coverage * p). That is bounded, and the model can afford to disagree.

    coverage: if it is too low, the loss stops ranking the examples that are often labelled.
    rarity_exponent: a label that is k times rarer than the most frequent has k to this power as
        its weight.
    verified_weight: of a verified example, whose labels are complete.
    coverage_by_label: upper limits, for labels that are given in only a part of the corpus.
    warmup_fraction: of the steps. After them, an absent label whose p has reached `threshold` costs
        nothing, so that the model does not memorize which true labels are absent.
    """

    PHASES = ("warm-up", "relabeling")

    def __init__(
        self,
        coverage: float = 0.65,
        rarity_exponent: float = 0.25,
        verified_weight: float = 2.0,
        warmup_fraction: float = 0.3,
        threshold: float = 0.5,
        coverage_by_label: dict[str, float] | None = None,
    ) -> None:
        super().__init__()
        check_range("coverage", coverage, 0.01, 0.99)
        self._max_coverage, self._coverage_by_label = coverage, coverage_by_label or {}
        self._verified_weight = verified_weight
        self._rarity_exponent = rarity_exponent
        self._warmup_fraction, self._threshold = warmup_fraction, threshold

    def start(self, context: TrainingContext) -> None:
        super().start(context)
        if context.negative_label is None:
            raise InputError(
                "the relabeler positive_unlabeled needs a task with a label such as NA"
            )
        self._negative_index = list(context.classes).index(context.negative_label)
        self._is_positive = (
            torch.arange(len(context.classes), device=context.device) != self._negative_index
        )
        limits = [self._coverage_by_label.get(label, 1.0) for label in context.classes]
        self._coverage = torch.tensor(limits, device=context.device).clamp(0, self._max_coverage)
        batches = context.label_table.iter_chunks(context.train_indices)
        counts = torch.stack([batch.candidates.sum(0) for batch in batches]).sum(0).clamp(min=1)
        rarities = counts[self._is_positive].max() / counts
        self._weights = rarities**self._rarity_exponent  # (classes,)

    @property
    def phase(self) -> int:
        return int(self.steps >= self._warmup_fraction * self.context.step_count)

    @property
    def first_selectable_epoch(self) -> int:
        """The last. A dev set that omits true labels cannot tell similar epochs apart."""
        return self.context.epoch_count - 1

    def loss(self, prediction: Prediction, batch: BatchLabels) -> dict[str, Tensor]:
        log_odds, is_verified = self._compute_log_odds(prediction), batch.verified.unsqueeze(1)
        absent = -torch.log1p(-self._coverage * log_odds.sigmoid())
        if self.phase:
            absent = absent * (log_odds.sigmoid() < self._threshold)
        absent = torch.where(is_verified, -functional.logsigmoid(-log_odds), absent)
        losses = torch.where(
            batch.candidates, -self._weights * functional.logsigmoid(log_odds), absent
        )
        losses = losses * (self._is_positive & ~batch.co_label_mask)
        losses = torch.where(is_verified, self._verified_weight * losses, losses)
        return {
            "loss": losses.sum() * self.context.steps_per_epoch / len(self.context.train_indices)
        }

    def assign_labels(
        self, prediction: Prediction, batch: BatchLabels, snapshot: State
    ) -> LabelAssignments:
        """An unlabelled example gets a class whose posterior exceeds that of the negative label."""
        log_odds = self._compute_log_odds(prediction).detach()
        missing_odds = (1 - self._coverage) / self._weights
        probs = torch.where(self._is_positive, log_odds + missing_odds.log(), 0).softmax(1)
        is_unlabeled = batch.candidates[:, self._negative_index]
        probs = torch.where(is_unlabeled.unsqueeze(1), probs, batch.compute_probs(prediction))
        labels = torch.where(is_unlabeled, batch.select_label(probs), batch.select_candidate(probs))
        return LabelAssignments.from_probs(labels, probs, batch)

    def _compute_log_odds(self, prediction: Prediction) -> Tensor:
        return prediction.log_scores - prediction.log_scores[:, self._negative_index, None]
