"""The `Relabeler` base class, and the baseline that changes no label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import UNASSIGNED_LABEL
from relabel_plugin.errors import check_choice
from relabel_plugin.nn.network import Prediction
from relabel_plugin.nn.registry import Component
from relabel_plugin.relabeling.estimator import LabelEstimate
from relabel_plugin.relabeling.labels import BatchLabels, LabelAssignments, LabelTable
from relabel_plugin.relabeling.losses import CANDIDATE_LOSSES
from relabel_plugin.runs.decisions import Decisions
from relabel_plugin.runs.example_arrays import ExampleArrays

State = dict[str, Tensor]


@dataclass
class ReviewContext:
    """The decided examples. `TrainingContext.label_table` has their decided labels."""

    decisions: Decisions
    unreviewed_table: LabelTable  # with their labels before the decisions; on the CPU
    arrays: ExampleArrays  # of `unreviewed_table`


@dataclass
class TrainingContext:
    label_table: LabelTable  # of the whole training file
    train_indices: Tensor  # the other examples form a dev set that was split from the file
    classes: Sequence[str]
    negative_label: str | None
    epoch_count: int
    steps_per_epoch: int
    learning_rate: float
    get_link_ids: Callable[[], IntArray]  # `Corpus.get_link_ids`
    estimate: LabelEstimate | None = None  # set if `Relabeler.ESTIMATION_ROUND_COUNT` is above 0
    review: ReviewContext | None = None

    @property
    def device(self) -> torch.device:
        return self.train_indices.device

    @property
    def step_count(self) -> int:
        return self.epoch_count * self.steps_per_epoch


class Relabeler(Component, namespace="relabelers"):
    """Computes a loss from a prediction and noisy labels, and keeps per-example state.

    The callback calls `start` once, `loss` and `update_state` at each step, `finish_epoch` after
    each epoch, `get_snapshot` after each best epoch, and `assign_labels` for the export. `loss`
    must not change state. `update_state` receives the batches of all processes, so states agree.

    candidate_loss: "best_candidate" or "all_candidates", for training on the given labels.
    """

    PHASES: tuple[str, ...] = ("training",)
    unreviewed_labels: IntArray | None = None  # (examples,); set if it infers labels from decisions
    ESTIMATION_ROUND_COUNT = 0  # for `context.estimate`; 0 if the relabeler does not read it

    def __init__(self, candidate_loss: str = "best_candidate") -> None:
        check_choice("candidate_loss", candidate_loss, CANDIDATE_LOSSES)
        self._candidate_loss = CANDIDATE_LOSSES[candidate_loss]
        self.steps = 0  # completed optimizer steps; incremented by the callback

    def start(self, context: TrainingContext) -> None:
        """Validate the settings against the run, and allocate the per-example state."""
        self.context = context
        # (examples,): the current class indices, from which each epoch's changes are counted
        size = len(context.label_table)
        self.labels = torch.full((size,), UNASSIGNED_LABEL, device=context.device)

    @property
    def phase(self) -> int:
        """The phase of the next step, as an index into `PHASES`."""
        return 0

    @property
    def first_selectable_epoch(self) -> int:
        """The index of the first epoch that may be the best. Earlier ones are a warm-up."""
        return 0

    @property
    def allows_early_stopping(self) -> bool:
        return True

    def loss(self, prediction: Prediction, batch: BatchLabels) -> dict[str, Tensor]:
        """The scalar "loss", and any of its terms to report, with names that end in "_loss"."""
        return {"loss": self.compute_candidate_loss(prediction, batch)}

    def update_state(self, prediction: Prediction, batch: BatchLabels) -> None:
        """Called after the optimizer step."""

    def finish_epoch(self) -> dict[str, float]:
        """Returns additional metrics of the epoch."""
        return {}

    def get_snapshot(self) -> State:
        """A copy of the state that `assign_labels` requires."""
        return {}

    def assign_labels(
        self, prediction: Prediction, batch: BatchLabels, snapshot: State
    ) -> LabelAssignments:
        """`prediction` and `snapshot` are those of the best epoch."""
        probs = batch.compute_probs(prediction)
        return LabelAssignments.from_probs(batch.select_candidate(probs), probs, batch)

    def state_dict(self) -> State:
        """The live tensors to store in a checkpoint."""
        return {"labels": self.labels}

    def load_state_dict(self, state: State) -> None:
        """Called after `start`, when a run is recovered."""
        for name, tensor in self.state_dict().items():
            tensor.copy_(state[name])

    def compute_candidate_loss(self, prediction: Prediction, batch: BatchLabels) -> Tensor:
        return self._candidate_loss(prediction.log_scores, batch.candidates).mean()


@Relabeler.register("none")
class NoRelabeling(Relabeler):
    """Trains on the given labels. Registered as "none"."""
