"""AllenNLP's trainer, with exact recovery and a public interface for the callbacks."""

import inspect
import math
from typing import Any

import torch
from allennlp.training import GradientDescentTrainer, Trainer
from allennlp.training.metric_tracker import MetricTracker

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.nn.determinism import use_deterministic_algorithms
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.training.callbacks import RelabelCallback
from relabel_plugin.training.checkpointer import save_atomically
from relabel_plugin.training.loader import BatchLoader


class _LatestBestTracker(MetricTracker):
    """Ties go to the later epoch, so a saturated dev score cannot discard the relabeling."""

    def add_metrics(self, metrics: dict[str, float]) -> None:
        super().add_metrics(metrics)
        if self.combined_score(metrics) == self._best_so_far:
            self._is_best_so_far, self.best_epoch = True, self._epoch_number - 1


@Trainer.register("relabel", constructor="from_partial_objects")
class RelabelTrainer(GradientDescentTrainer):
    """Registered as "relabel". A recovered run has the same result as an uninterrupted one."""

    _num_epochs: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        known = inspect.signature(GradientDescentTrainer.__init__).parameters
        if unknown := sorted(kwargs.keys() - known.keys()):
            raise InputError(f"unknown key in the config's trainer: {', '.join(unknown)}")
        for name in ("num_epochs", "num_gradient_accumulation_steps"):
            check_range(f"trainer.{name}", kwargs[name], 1)
        super().__init__(*args, **kwargs)
        self._metric_tracker = _LatestBestTracker(kwargs["validation_metric"], kwargs["patience"])
        [self.relabel_callback] = (c for c in self._callbacks if isinstance(c, RelabelCallback))
        self._run = RunDirectory(self._serialization_dir)

    @property
    def epoch_count(self) -> int:
        return self._num_epochs

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.data_loader) / self._num_gradient_accumulation_steps)

    @property
    def is_best_epoch(self) -> bool:
        return self._should_validate_this_epoch and self._metric_tracker.is_best_so_far()

    @property
    def validation_metric_names(self) -> list[str]:
        return [name for _, name in self._metric_tracker.tracked_metrics]

    @property
    def has_noisy_dev_set(self) -> bool:
        loader = self._validation_data_loader
        return isinstance(loader, BatchLoader) and loader.split.is_noisy

    def reset_patience(self) -> None:
        self._metric_tracker._epochs_with_no_improvement = 0

    def train(self) -> dict[str, Any]:
        """Returns the last epoch's metrics, even if that epoch ended before a recovery."""
        with use_deterministic_algorithms(self.cuda_device):
            super().train()
        if not self._primary:
            return {}
        metrics = self._run.read_epoch_metrics(self._epochs_completed - 1)
        best_metrics = self._run.read_epoch_metrics(metrics["best_epoch"])
        return metrics | {"best_phase": best_metrics["training_phase"]}

    def get_best_weights_path(self) -> None:
        """AllenNLP would archive these weights on Ctrl-C, and the run would appear finished."""

    def batch_outputs(self, batch: dict[str, Any], for_training: bool) -> dict[str, torch.Tensor]:
        if for_training:
            torch.default_generator.manual_seed(batch["batch"].seed)
            if self.cuda_device.type == "cuda":
                torch.cuda.manual_seed_all(batch["batch"].seed)
        return super().batch_outputs(batch, for_training)

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        metrics = super()._train_epoch(epoch)
        if epoch < self._start_after_epochs_completed:  # replayed during recovery
            return metrics
        if epoch <= self.relabel_callback.relabeler.first_selectable_epoch:
            self._metric_tracker._best_so_far = None  # the next dev score replaces the warm-up's
        return metrics | self.relabel_callback.finish_epoch()

    def _save_model_state(self, path: str) -> None:
        save_atomically(self.model.state_dict(), path)

    def _maybe_restore_checkpoint(self) -> None:
        """AllenNLP saves a checkpoint before it updates `best.th`, so repeat that update."""
        super()._maybe_restore_checkpoint()
        if not self._start_after_epochs_completed:
            return
        self._best_model_filename = str(self._run.best_weights_path)
        if (
            self._primary
            and self.is_best_epoch
            and not self._start_after_batches_in_epoch_completed
        ):
            self._finalize_model()
            self._save_model_state(self._best_model_filename)
            if self._moving_average is not None:
                self._moving_average.restore()

    def _try_train(self) -> tuple[dict[str, Any], int]:
        if self._metric_tracker.should_stop_early():  # it had stopped before the recovery
            self._num_epochs = self._start_after_epochs_completed
        return super()._try_train()
