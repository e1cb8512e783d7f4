"""Automatic relabeling (Zhang et al. 2020, "Learning with Noise", sections 2.4 and 2.5)."""

import torch
from torch import Tensor

from relabel_plugin.corpus.base import UNASSIGNED_LABEL
from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.nn.network import MIN_PROBABILITY, Prediction
from relabel_plugin.relabeling import losses
from relabel_plugin.relabeling.labels import BatchLabels, LabelAssignments
from relabel_plugin.relabeling.lazy_adam import LazyAdam
from relabel_plugin.relabeling.relabeler import Relabeler, State, TrainingContext

WARM_UP, RELABELING, FINE_TUNING = range(3)


@Relabeler.register("automatic")
class AutomaticRelabeling(Relabeler):
    """Trains a pseudo-truth distribution for each example. Registered as "automatic".

    The table holds unnormalized values that are clipped on reading. Logits would start too far
    apart for Adam to move any label out of its candidate set.

    phases: the epoch counts of warm-up, relabeling and fine-tuning.
    scale_phases: scale `phases` to the run's epoch count; otherwise they must sum to it.
    ce_weight, kl_weight, distant_weight, sharpening_weight: beta, gamma, omega, delta of Eq. 8.
    table_learning_rate: defaults to the network's learning rate.
    initial_table: "labels" for softmax(y), or "random" for the ablation.
    """

    PHASES = ("warm-up", "relabeling", "fine-tuning")

    def __init__(
        self,
        phases: list[int],
        scale_phases: bool = False,
        ce_weight: float = 0.8,
        kl_weight: float = 0.3,
        distant_weight: float = 0.3,
        sharpening_weight: float = 0.1,
        table_learning_rate: float | None = None,
        initial_table: str = "labels",
        candidate_loss: str = "best_candidate",
    ) -> None:
        super().__init__(candidate_loss)
        if len(phases) != 3 or min(phases) < 0 or not phases[RELABELING]:
            raise InputError(f"phases must be 3 epoch counts, the second above 0, not {phases}")
        self._phases = phases
        self._scale_phases = scale_phases
        self._loss_weights = {
            "ce_loss": ce_weight,
            "kl_loss": kl_weight,
            "distant_loss": distant_weight,
            "sharpening_loss": sharpening_weight,
        }
        self._table_learning_rate = table_learning_rate
        self._initial_table = check_choice("initial_table", initial_table, ("labels", "random"))

    def start(self, context: TrainingContext) -> None:
        if self._scale_phases:
            self._phases = _scale_phases(self._phases, context.epoch_count)
        if sum(self._phases) != context.epoch_count:
            raise InputError(
                f"the phases {self._phases} sum to {sum(self._phases)} epochs, "
                f"but trainer.num_epochs is {context.epoch_count}"
            )
        super().start(context)
        values = torch.zeros(len(context.label_table), len(context.classes), device=context.device)
        for batch in context.label_table.iter_chunks(context.train_indices):
            logits = batch.candidates.float()
            if self._initial_table == "random":
                logits = torch.rand_like(logits)
            values[batch.example_indices] = logits.softmax(1)
        rate = self._table_learning_rate
        self.table = LazyAdam(values, context.learning_rate if rate is None else rate)

    @property
    def phase(self) -> int:
        return self._get_phase(self.steps)

    @property
    def first_selectable_epoch(self) -> int:
        return self._phases[WARM_UP]

    @property
    def allows_early_stopping(self) -> bool:
        return self._get_phase(self.steps - 1) == FINE_TUNING

    def loss(self, prediction: Prediction, batch: BatchLabels) -> dict[str, Tensor]:
        log_scores, indices = prediction.log_scores, batch.example_indices
        if self.phase == FINE_TUNING:
            loss = losses.compute_label_loss(log_scores, self.labels[indices]).mean()
            return {"loss": loss, "ce_loss": loss}
        ce_loss = self.compute_candidate_loss(prediction, batch)
        if self.phase == WARM_UP:
            return {"loss": ce_loss, "ce_loss": ce_loss}
        terms = {
            "ce_loss": ce_loss,
            **_compute_table_terms(self.table.read_rows(indices, self.steps), log_scores, batch),
            "sharpening_loss": losses.compute_sharpening_loss(log_scores).mean(),
        }
        return {"loss": self._sum_terms(terms), **terms}

    def update_state(self, prediction: Prediction, batch: BatchLabels) -> None:
        if self.phase == RELABELING:
            values = self.table.read_rows(batch.example_indices, self.steps).requires_grad_()
            loss = self._sum_terms(_compute_table_terms(values, prediction.log_scores, batch))
            (gradient,) = torch.autograd.grad(loss, values)
            self.table.update_rows(batch.example_indices, gradient, self.steps)

    def finish_epoch(self) -> dict[str, float]:
        if self._get_phase(self.steps - 1) == RELABELING:
            for batch in self.context.label_table.iter_chunks(self.context.train_indices):
                values = self.table.read_rows(batch.example_indices, self.steps)
                self.labels[batch.example_indices] = batch.select_label(values)
        return {}

    def get_snapshot(self) -> State:
        return {"labels": self.labels.clone()}

    def assign_labels(
        self, prediction: Prediction, batch: BatchLabels, snapshot: State
    ) -> LabelAssignments:
        probs, labels = batch.compute_probs(prediction), snapshot["labels"][batch.example_indices]
        labels = torch.where(labels == UNASSIGNED_LABEL, batch.select_candidate(probs), labels)
        return LabelAssignments.from_probs(labels, probs, batch)

    def state_dict(self) -> State:
        table = {f"table.{name}": tensor for name, tensor in self.table.state_dict().items()}
        return super().state_dict() | table

    def _get_phase(self, step: int) -> int:
        epoch = step // self.context.steps_per_epoch
        return (epoch >= self._phases[WARM_UP]) + (epoch >= sum(self._phases[:FINE_TUNING]))

    def _sum_terms(self, terms: dict[str, Tensor]) -> Tensor:
        """Eq. 8."""
        return torch.stack([self._loss_weights[name] * term for name, term in terms.items()]).sum()


def _scale_phases(phases: list[int], epoch_count: int) -> list[int]:
    warm_up, relabeling, _ = (round(epoch_count * phase / sum(phases)) for phase in phases)
    warm_up = min(warm_up, epoch_count - 1)
    relabeling = min(max(relabeling, 1), epoch_count - warm_up)
    return [warm_up, relabeling, epoch_count - warm_up - relabeling]


def _compute_table_terms(values: Tensor, log_scores: Tensor, batch: BatchLabels) -> State:
    pseudo_truth = values.clamp(MIN_PROBABILITY, 1)
    return {
        "kl_loss": losses.compute_kl_loss(pseudo_truth, log_scores).mean(),
        "distant_loss": losses.compute_distant_loss(pseudo_truth, batch.candidates).mean(),
    }
