"""Soft labels (Liu et al. 2017, "A Soft-label Method", section 2.3)."""

import logging

import torch
from torch import Tensor

from relabel_plugin.errors import InputError
from relabel_plugin.nn.network import Prediction
from relabel_plugin.relabeling import losses
from relabel_plugin.relabeling.labels import BatchLabels, LabelAssignments
from relabel_plugin.relabeling.relabeler import Relabeler, State, TrainingContext

logger = logging.getLogger(__name__)

_PAPER_CONFIDENCE = 0.7
_SHORT_WARMUP_CONFIDENCE = 0.9  # the value in the authors' code
_MIN_SOFT_EPOCH_FRACTION = 0.1  # an epoch with fewer steps on soft labels counts as warm-up


@Relabeler.register("soft_label")
class SoftLabel(Relabeler):
    """At each step, trains on the argmax of Eq. 5. Registered as "soft_label".

    confidence, na_confidence: the confidence in a given label, and in a given NA. The first
        defaults to 0.7, or to 0.9 if `max_warmup_fraction` shortens the warm-up.
    confidence_by_label: overrides those for individual labels.
    warmup_steps: optimizer steps on the given labels before soft labels start.
    max_warmup_fraction: limits `warmup_steps` to this fraction of the run's steps.
    warmup_epochs: if set, overrides both.
    """

    PHASES = ("warm-up", "soft labels")

    def __init__(
        self,
        confidence: float | None = None,
        na_confidence: float = 0.9,
        confidence_by_label: dict[str, float] | None = None,
        warmup_steps: int = 3000,
        warmup_epochs: float | None = None,
        candidate_loss: str = "best_candidate",
        max_warmup_fraction: float | None = None,
    ) -> None:
        super().__init__(candidate_loss)
        self._confidence = confidence
        self._na_confidence = na_confidence
        self._confidence_by_label = confidence_by_label or {}
        self._warmup_steps = warmup_steps
        self._warmup_epochs = warmup_epochs
        self._max_warmup_fraction = max_warmup_fraction

    def start(self, context: TrainingContext) -> None:
        super().start(context)
        if unknown := sorted(self._confidence_by_label.keys() - set(context.classes)):
            raise InputError(f"confidence_by_label has labels not in the training data: {unknown}")
        confidence = _PAPER_CONFIDENCE
        if self._warmup_epochs is not None:
            self._warmup_steps = round(self._warmup_epochs * context.steps_per_epoch)
        elif self._max_warmup_fraction is not None:
            max_steps = int(self._max_warmup_fraction * context.step_count)
            if max_steps < self._warmup_steps:
                self._warmup_steps, confidence = max_steps, _SHORT_WARMUP_CONFIDENCE
        confidence = confidence if self._confidence is None else self._confidence
        logger.info(f"Soft labels start at step {self._warmup_steps:,}, at confidence {confidence}")
        by_label = {context.negative_label: self._na_confidence} | self._confidence_by_label
        confidences = [float(by_label.get(label, confidence)) for label in context.classes]
        self._class_confidences = torch.tensor(confidences, device=context.device)
        if self._warmup_steps >= context.step_count:
            logger.warning(
                f"Soft labels will never start: the warm-up is {self._warmup_steps:,} steps and "
                f"this run has {context.step_count:,}. Shorten it, for example with "
                "--set 'relabeler_options={warmup_epochs: 2}'"
            )

    @property
    def phase(self) -> int:
        return int(self.steps >= self._warmup_steps)

    @property
    def first_selectable_epoch(self) -> int:
        if self._warmup_steps >= self.context.step_count:
            return 0
        return int(self._warmup_steps / self.context.steps_per_epoch + _MIN_SOFT_EPOCH_FRACTION)

    def loss(self, prediction: Prediction, batch: BatchLabels) -> dict[str, Tensor]:
        if not self.phase:
            return super().loss(prediction, batch)
        labels = self._compute_soft_labels(prediction, batch)
        return {"loss": losses.compute_label_loss(prediction.log_scores, labels).mean()}

    def update_state(self, prediction: Prediction, batch: BatchLabels) -> None:
        if self.phase:
            self.labels[batch.example_indices] = self._compute_soft_labels(prediction, batch)

    def get_snapshot(self) -> State:
        return {"started": torch.tensor(self.steps > self._warmup_steps)}

    def assign_labels(
        self, prediction: Prediction, batch: BatchLabels, snapshot: State
    ) -> LabelAssignments:
        if not snapshot["started"]:
            return super().assign_labels(prediction, batch, snapshot)
        labels = self._compute_soft_labels(prediction, batch)
        return LabelAssignments.from_probs(labels, batch.compute_probs(prediction), batch)

    def _compute_soft_labels(self, prediction: Prediction, batch: BatchLabels) -> Tensor:
        probs = batch.compute_probs(prediction)
        scores = losses.compute_soft_label_scores(probs, batch.candidates, self._class_confidences)
        return batch.select_label(scores)
