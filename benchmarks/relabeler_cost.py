"""The relabelers' cost in CPU time on one thread: `python benchmarks/relabeler_cost.py DATA`.

The runs of all relabelers take their steps in turn, so that they share the machine's variation.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
from common import VECTORS, measure_time, print_row, train_quietly

from relabel_plugin.training import preparation
from relabel_plugin.training.trainer import RelabelTrainer

OPTIONS = {  # with these, each relabels from the first step
    "none": {},
    "automatic": {"phases": [0, 1, 0]},
    "soft_label": {"warmup_epochs": 0},
    "posterior": {},
    "clsc": {},
}


def build_trainer(task, directory, **arguments):
    """A run's trainer before its first step, and the CPU seconds of its label estimate."""
    seconds = {}
    estimate = measure_time(seconds, "estimate", time.process_time)(preparation._estimate_labels)
    interrupt = {"autospec": True, "side_effect": KeyboardInterrupt}
    with (
        patch.object(RelabelTrainer, "train", **interrupt) as train,
        patch.object(preparation, "_estimate_labels", estimate),
        suppress(KeyboardInterrupt),
    ):
        train_quietly(task, directory, epochs=1, **arguments)
    return train.call_args.args[0], seconds["estimate"]


def generate_step_times(trainer):
    callback = trainer.relabel_callback
    callback.on_start(trainer)
    trainer.model.train()
    for batch in trainer.data_loader:
        start = time.process_time()
        trainer.optimizer.zero_grad()
        outputs = trainer.batch_outputs(batch, True)
        outputs["loss"].backward()
        trainer.optimizer.step()
        callback.on_batch(trainer, [batch], [outputs], is_training=True)
        yield time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    torch.set_num_threads(1)
    for task, name in (("typing", "bbn"), ("relations", "gids")):
        with tempfile.TemporaryDirectory() as directory:
            settings = {"train": data / task / name / "train.jsonl.gz", "vectors": data / VECTORS}
            runs = {
                key: build_trainer(
                    task, Path(directory, key), relabeler=key, relabeler_options=options, **settings
                )
                for key, options in OPTIONS.items()
            }
            steps = list(zip(*(generate_step_times(t) for t, _ in runs.values()), strict=True))
            totals = [sum(times) for times in zip(*steps[1:], strict=True)]
            for (key, (_, estimate)), total in zip(runs.items(), totals, strict=True):
                cells = f"{total:.2f} s", f"{total / totals[0] - 1:+.0%}", f"{estimate:.1f} s"
                print_row(task, name, key, *cells)


if __name__ == "__main__":
    main()
