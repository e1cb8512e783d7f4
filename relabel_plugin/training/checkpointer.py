"""Checkpoints that remain valid if the process is killed while writing one."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from allennlp.training import Checkpointer, Trainer
from allennlp.training.trainer import TrainerCheckpoint

from relabel_plugin.io.files import PathLike, write_atomically


def save_atomically(state: Any, path: PathLike) -> None:
    with write_atomically(path) as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # torch wraps the OSError of a full disk
            raise error.__context__ or error from None


@Checkpointer.register("atomic")
class AtomicCheckpointer(Checkpointer):
    """Registered as "atomic". AllenNLP finds a checkpoint by its model file, so that is last."""

    @property
    def _is_primary(self) -> bool:
        return True  # only each node's primary saves, and each must prune its own directory

    def save_checkpoint(self, trainer: Trainer) -> None:
        if (checkpoint := trainer.get_checkpoint_state()) is not None:
            state = checkpoint.trainer_state
            checkpoint_id = state["epochs_completed"], state["batches_in_epoch_completed"]
            save_atomically(state, self._training_state_path(*checkpoint_id))
            save_atomically(checkpoint.model_state, self._model_state_path(*checkpoint_id))
            super().save_checkpoint(trainer)  # skips the existing files, and prunes old ones

    def _remove_checkpoint(self, *checkpoint_id: int) -> None:
        """AllenNLP removes by a glob pattern, in which batch 3 also matches batch 35."""
        for get_path in (self._model_state_path, self._training_state_path):
            Path(get_path(*checkpoint_id)).unlink(missing_ok=True)

    def load_checkpoint(self) -> TrainerCheckpoint | None:
        """Memory-mapped, so that a large per-example table is not in memory twice.

        Only `RelabelCallback` and the model copy their state; other objects keep the tensors that
        they are given, which would keep the file mapped.
        """
        if (paths := self.find_latest_checkpoint()) is None:
            return None
        model_state, state = (torch.load(Path(path), "cpu", mmap=True) for path in paths)
        callback_states = [s if "relabeler" in s else deepcopy(s) for s in state.pop("callbacks")]
        return TrainerCheckpoint(model_state, deepcopy(state) | {"callbacks": callback_states})
