"""The trainer callbacks: one drives the relabeler, and one reports progress."""

import logging
from typing import Any, Optional

import torch
from allennlp.training import TrainerCallback

from relabel_plugin.io.progress import make_progress_bar
from relabel_plugin.nn.network import Prediction
from relabel_plugin.nn.registry import Factory
from relabel_plugin.relabeling.estimator import LabelEstimate
from relabel_plugin.relabeling.relabeler import Relabeler, ReviewContext, State, TrainingContext
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.training.distributed import gather_objects, gather_rows

logger = logging.getLogger(__name__)


@TrainerCallback.register("relabel")
class RelabelCallback(TrainerCallback):
    """Makes a relabeler compute the model's training loss. Registered as "relabel".

    The callback owns the relabeler's state, so it is in checkpoints but not in the optimizer or
    in `model.tar.gz`. It requires a `RelabelTrainer`.
    """

    def __init__(self, serialization_dir: str, relabeler: Any) -> None:
        super().__init__(serialization_dir)
        self.relabeler = Factory.from_config(Relabeler, relabeler, "relabeler").build()
        self.review: ReviewContext | None = None  # set by the run
        self.best_snapshot: State = {}
        self.epoch_metrics: dict[str, float] = {}
        self._last_step_phase = 0
        self._term_sums: State = {}  # (sum, count) over this epoch's batches
        self._restored_state: Optional[dict[str, Any]] = None

    def on_start(self, trainer: Any, is_primary: bool = True, **kwargs: Any) -> None:
        super().on_start(trainer, is_primary)
        model, loader = trainer.model, trainer.data_loader
        self._corpus = loader.split.corpus
        run = RunDirectory(self.serialization_dir)
        context = TrainingContext(
            label_table=loader.label_table,
            train_indices=torch.as_tensor(loader.split.example_indices, device=trainer.cuda_device),
            classes=model.classes,
            negative_label=model.negative_label,
            epoch_count=trainer.epoch_count,
            steps_per_epoch=trainer.steps_per_epoch,
            learning_rate=trainer.optimizer.defaults["lr"],
            get_link_ids=self._corpus.get_link_ids,
            estimate=LabelEstimate.load(run) if run.noise_model_path.exists() else None,
            review=self.review,
        )
        self.relabeler.start(context)
        if self._restored_state is not None:
            self._restore_state(self._restored_state, context.device)
            self._restored_state = None
        model.loss_function = self.relabeler.loss
        model.tunes_decoding = True

    def on_batch(
        self,
        trainer: Any,
        batch_inputs: list[dict[str, Any]],
        batch_outputs: list[dict[str, Any]],
        *args: Any,
        is_training: bool,
        **kwargs: Any,
    ) -> None:
        if not is_training:
            return
        batches = [inputs["batch"] for inputs in batch_inputs]
        predictions = [
            gather_rows(outputs["prediction"], batch.shard_sizes)
            for batch, outputs in zip(batches, batch_outputs, strict=True)
        ]
        indices = torch.cat([batch.gathered_indices for batch in batches])
        prediction = Prediction(*torch.cat(predictions).unbind(1))
        self.relabeler.update_state(prediction, self.relabeler.context.label_table[indices])
        self._last_step_phase = self.relabeler.phase
        self.relabeler.steps += 1
        for outputs in batch_outputs:
            for name, term in outputs["terms"].items():
                increment = torch.stack([term, torch.ones_like(term)]).double()
                self._term_sums[name] = increment + self._term_sums.get(name, 0)

    def finish_epoch(self) -> dict[str, float]:
        """Called before validation. Returns the phase, the loss terms and the change counts."""
        relabeler_metrics = self.relabeler.finish_epoch()
        sums = gather_objects({name: value.cpu() for name, value in self._term_sums.items()})
        totals = {name: torch.stack([local[name] for local in sums]).sum(0) for name in sums[0]}
        self._term_sums = {}
        context, labels = self.relabeler.context, self.relabeler.labels.cpu().numpy()
        change_type_ids = self._corpus.classify_changes(
            labels, context.classes, context.negative_label
        )
        self.epoch_metrics = {
            "phase": self._last_step_phase + 1,
            **{name: float(total / count) for name, (total, count) in totals.items()},
            **relabeler_metrics,
            **self._corpus.count_changes(change_type_ids),
        }
        return self.epoch_metrics

    def on_epoch(self, trainer: Any, metrics: dict[str, Any], epoch: int, **kwargs: Any) -> None:
        # AllenNLP reuses `metrics` across epochs, which would carry a phase's terms into the next.
        for name in self.epoch_metrics:
            if name.endswith("_loss"):
                del metrics[f"training_{name}"]
        if trainer.is_best_epoch:
            self.best_snapshot = self.relabeler.get_snapshot()
        if not self.relabeler.allows_early_stopping:
            trainer.reset_patience()

    def state_dict(self) -> dict[str, Any]:
        return {
            "relabeler": self.relabeler.state_dict(),
            "steps": self.relabeler.steps,
            "phase": self._last_step_phase,
            "best_snapshot": self.best_snapshot,
            "term_sums": self._term_sums,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored_state = state_dict  # AllenNLP calls this before `on_start`

    def _restore_state(self, state: dict[str, Any], device: torch.device) -> None:
        self.relabeler.steps, self._last_step_phase = state["steps"], state["phase"]
        self.relabeler.load_state_dict(state["relabeler"])
        self.best_snapshot, self._term_sums = (
            {name: tensor.to(device, copy=True) for name, tensor in state[key].items()}
            for key in ("best_snapshot", "term_sums")
        )


@TrainerCallback.register("progress")
class ProgressCallback(TrainerCallback):
    """Logs each epoch's phase, loss terms, changes and dev score. Registered as "progress"."""

    def on_start(self, trainer: Any, is_primary: bool = True, **kwargs: Any) -> None:
        relabeler = trainer.relabel_callback.relabeler
        total = relabeler.context.step_count
        self._bar = make_progress_bar(None, None, total=total, initial=relabeler.steps, unit="step")

    def on_batch(self, *args: Any, is_training: bool, **kwargs: Any) -> None:
        self._bar.update(int(is_training))

    def on_end(self, *args: Any, **kwargs: Any) -> None:
        self._bar.close()

    def on_epoch(self, trainer: Any, metrics: dict[str, Any], epoch: int, **kwargs: Any) -> None:
        values = trainer.relabel_callback.epoch_metrics
        terms = [
            f"{k.removesuffix('_loss')} {v:.3f}" for k, v in values.items() if k.endswith("_loss")
        ]
        parts = [
            f"epoch {epoch + 1}/{trainer.epoch_count}",
            trainer.relabel_callback.relabeler.PHASES[int(values["phase"]) - 1],
            f"loss {values['loss']:.3f}" + (f" ({', '.join(terms)})" if len(terms) > 1 else ""),
        ]
        if "estimated_noise" in values:
            parts.append(f"noise at least {values['estimated_noise']:.1%}")
        for name in trainer.validation_metric_names:
            if f"validation_{name}" in metrics:
                marker = "*" if trainer.is_best_epoch else ""
                is_noisy = trainer.has_noisy_dev_set
                title = f"agreement with given labels ({name})" if is_noisy else f"dev {name}"
                parts.append(f"{title} {metrics[f'validation_{name}']:.4f}{marker}")
        change_types = trainer.data_loader.split.corpus.CHANGE_TYPES[1:]
        parts += [f"{name} {values[name]:,}" for name in change_types if values[name]]
        self._bar.clear()
        logger.info("  ".join(parts))
