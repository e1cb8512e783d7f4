"""Collective operations, which are no-ops in a single process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def get_rank() -> int:
    return dist.get_rank() if get_world_size() > 1 else 0


def gather_objects(local_object: T) -> list[T]:
    """Each process's object, in rank order."""
    if get_world_size() == 1:
        return [local_object]
    gathered: list[Any] = [None] * get_world_size()
    dist.all_gather_object(gathered, local_object)
    return gathered


def gather_rows(local_rows: Tensor, shard_sizes: Sequence[int]) -> Tensor:
    """Each process's rows, concatenated in rank order."""
    if get_world_size() == 1:
        return local_rows
    gathered = local_rows.new_zeros(sum(shard_sizes), *local_rows.shape[1:])
    gathered.split(list(shard_sizes))[get_rank()].copy_(local_rows)
    dist.all_reduce(gathered)
    return gathered


@contextmanager
def run_primary_first(is_primary: bool) -> Iterator[None]:
    """Each node's primary process runs the block before the other processes do."""
    if get_world_size() > 1 and not is_primary:
        dist.barrier()
    yield
    if get_world_size() > 1 and is_primary:
        dist.barrier()
