"""Trains in a process that receives SIGKILL at each kill point, and recovers after each.

Usage: python -m tests.training.killed_run CONFIG_FILE RUN_DIRECTORY KILL_POINT...
A kill point is step:N, or PREFIX:N for the N-th save of a file whose name starts with PREFIX.
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch

import relabel_plugin.plugin  # noqa: F401
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.training.callbacks import RelabelCallback
from relabel_plugin.training.launch import run_training


def install_kill_point(kill_point):
    prefix, count = kill_point.split(":")
    matching_saves, save, on_batch = [], torch.save, RelabelCallback.on_batch

    def save_or_kill(state, stream):
        if Path(stream.name).name.startswith(f".partial.{prefix}"):
            matching_saves.append(stream.name)
        if len(matching_saves) == int(count):
            stream.write(b"truncated")
            stream.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        save(state, stream)

    def kill_after_batch(self, *args, **kwargs):
        on_batch(self, *args, **kwargs)
        if prefix == "step" and self.relabeler.steps == int(count):
            os.kill(os.getpid(), signal.SIGKILL)

    torch.save, RelabelCallback.on_batch = save_or_kill, kill_after_batch


if __name__ == "__main__":
    config_file, run_directory, *kill_points = sys.argv[1:]
    run = RunDirectory(run_directory)
    for kill_point in [*kill_points, None]:
        if not (child_pid := os.fork()):  # a real process, without the cost of the imports
            if kill_point:
                install_kill_point(kill_point)
            run_training(json.loads(Path(config_file).read_text()), run, run.path.exists())
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
        assert status == (-signal.SIGKILL if kill_point else 0), (kill_point, status)
