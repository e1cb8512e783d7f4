"""Trains several configs as one of two CPU processes, which saves starting a pair for each.

Usage: python -m tests.training.distributed_runs RANK DIRECTORY...   (each with a config.json)
"""

import sys
from pathlib import Path

import torch.distributed as dist
from allennlp.commands.train import TrainModel
from allennlp.common import Params
from allennlp.common.util import prepare_environment

import relabel_plugin.plugin  # noqa: F401

if __name__ == "__main__":
    rank, directories = int(sys.argv[1]), list(map(Path, sys.argv[2:]))
    dist.init_process_group("gloo", f"file://{directories[0]}.store", rank=rank, world_size=2)
    for directory in directories:
        params = Params.from_file(directory / "config.json")
        params.pop("include_in_archive")
        prepare_environment(params)
        params["trainer"].update(distributed=True, world_size=2, cuda_device=-1)
        run = TrainModel.from_params(params, serialization_dir=str(directory), local_rank=rank)
        metrics = run.run()
        if rank == 0:
            run.finish(metrics)
        dist.barrier()
    dist.destroy_process_group()
