"""Batches of example indices. Training builds no `Instance`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from allennlp.data import DataLoader, DatasetReader, Instance, Vocabulary

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Split
from relabel_plugin.errors import InputError
from relabel_plugin.nn.segments import to_device
from relabel_plugin.relabeling.labels import BatchLabels, LabelTable
from relabel_plugin.training.console import exit_on_input_error
from relabel_plugin.training.distributed import get_rank, get_world_size
from relabel_plugin.training.reader import CorpusReader


@dataclass(repr=False)  # AllenNLP logs batches, and `split` holds the whole corpus
class Batch:
    split: Split
    local_indices: IntArray  # this process's shard
    labels: BatchLabels
    gathered_indices: torch.Tensor  # the shards of all processes
    shard_sizes: list[int]
    seed: int  # for dropout, so that a recovered run equals an uninterrupted one

    def to_json(self) -> list[int]:
        return self.local_indices.tolist()


@DataLoader.register("relabel", constructor="from_file")
class BatchLoader(DataLoader):
    """Registered as "relabel". Each batch is sharded, so `batch_size` covers all processes."""

    def __init__(
        self, split: Split, batch_size: int, shuffle: bool = False, is_training: bool = False
    ) -> None:
        size = len(split.example_indices)
        min_size = get_world_size() * (2 if is_training else 1)  # batch normalization requires 2
        if min(batch_size, size) < min_size:
            raise InputError(
                f"a batch needs at least {min_size} examples, but batch_size is {batch_size} "
                f"and the data has {size}"
            )
        self.split = split
        self.batch_size = batch_size
        self.group_ids: IntArray | None = None  # shuffling keeps each group together
        self.counts_groups = False  # whether `batch_size` counts groups, not examples
        self._shuffle, self._min_size = shuffle, min_size
        self._seed = torch.initial_seed()
        self._epoch = 0  # recovery replays the finished epochs, which restores it
        self._device = torch.device("cpu")

    @classmethod
    def from_file(
        cls, reader: DatasetReader, data_path: str, batch_size: Any = None, shuffle: bool = False
    ) -> "BatchLoader":
        """The constructor that `allennlp evaluate` calls. Its scores do not depend on `shuffle`."""
        batch_size = batch_size if isinstance(batch_size, int) else 512  # else unset or unresolved
        with exit_on_input_error():
            if not isinstance(reader, CorpusReader):
                raise InputError('the "relabel" loader needs a dataset reader of this package')
            return cls(reader.read_evaluation_split(data_path), batch_size)

    def __len__(self) -> int:
        return len(self._find_split_points(np.arange(len(self.split.example_indices)))) + 1

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rng, rank = np.random.default_rng([self._seed, self._epoch]), get_rank()
        self._epoch += 1
        order = np.arange(len(self.split.example_indices))
        if self._shuffle and self.group_ids is not None:
            groups, group_indices = np.unique(self.group_ids, return_inverse=True)
            order = order[rng.permutation(len(groups))[group_indices].argsort(kind="stable")]
        elif self._shuffle:
            order = rng.permutation(order)
        for indices in np.split(self.split.example_indices[order], self._find_split_points(order)):
            shards = np.array_split(indices, get_world_size())
            batch = Batch(
                split=self.split,
                local_indices=shards[rank],
                labels=self.label_table[to_device(shards[rank], self._device)],
                gathered_indices=to_device(indices, self._device),
                shard_sizes=[len(shard) for shard in shards],
                seed=int(rng.integers(2**31)) + rank,
            )
            yield {"batch": batch}

    def _find_split_points(self, order: IntArray) -> IntArray:
        """A last batch below the minimum size is merged into the previous one."""
        starts = np.arange(len(order))
        if self.counts_groups and self.group_ids is not None:
            starts = np.flatnonzero(np.diff(self.group_ids[order], prepend=-1))
        return starts[self.batch_size : len(starts) - self._min_size + 1 : self.batch_size]

    @cached_property
    def label_table(self) -> LabelTable:
        return LabelTable(self.split.corpus, self._classes, self._device)

    def iter_instances(self) -> Iterator[Instance]:
        return iter(())  # embedders keep their own vocabulary

    def index_with(self, vocab: Vocabulary) -> None:
        self._classes = list(vocab.get_token_to_index_vocabulary("labels"))

    def set_target_device(self, device: torch.device) -> None:
        self._device = device
