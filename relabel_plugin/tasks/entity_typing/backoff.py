"""Hierarchical decoding: backing off from an uncertain type to its ancestor."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from relabel_plugin.formats.hierarchy import build_hierarchy_matrix


class Threshold(NamedTuple):
    """The probability that a type must hold, with its subtypes, to replace its parent."""

    value: float  # at least 0.5, so that only one child can exceed it
    is_relative: bool = False  # to the probability that the parent holds


DEFAULT_THRESHOLD = Threshold(0.7, is_relative=True)
# `None` selects the most probable class. Archives store an index into this tuple.
BACKOFF_THRESHOLDS = (
    None,
    *(Threshold(value) for value in (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)),
    *(Threshold(value, is_relative=True) for value in (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)),
)


class TypeTree:
    """The hierarchy among a network's classes. An ancestor that is not a class is never chosen."""

    def __init__(self, classes: Sequence[str]) -> None:
        # [i, j] is 1 if class j is class i or one of its descendants.
        self._subtrees = torch.from_numpy(build_hierarchy_matrix(classes, 1.0))
        self._depths = depths = self._subtrees.sum(0) - 1
        self._parents = (self._subtrees * (depths.unsqueeze(1) == depths - 1)).argmax(0)
        self.is_flat = bool(self._subtrees.sum() == len(classes))

    def merge_subtypes(self, log_probs: Tensor, threshold: Threshold | None) -> Tensor:
        """`log_probs`, with the mass of the selected type's descendants moved to that type."""
        if threshold is None:
            return log_probs
        self._subtrees = self._subtrees.to(log_probs.device)
        selected = self._select_types(log_probs, threshold)
        is_outside = self._subtrees[selected] == 0
        log_masses = log_probs.masked_fill(is_outside, -torch.inf).logsumexp(1, keepdim=True)
        outside = log_probs.where(is_outside, -torch.inf)
        return outside.scatter(1, selected.unsqueeze(1), log_masses.clamp(max=0))

    def _select_types(self, log_probs: Tensor, threshold: Threshold) -> Tensor:
        """(mentions,): from the heaviest root, descend while a child exceeds `threshold`."""
        subtrees, device = self._subtrees, log_probs.device
        depths, parents = self._depths.to(device), self._parents.to(device)
        masses = log_probs.exp() @ subtrees.T
        limits = threshold.value * (masses[:, parents] if threshold.is_relative else 1)
        roots = (masses * (depths == 0)).argmax(1, keepdim=True)
        is_rejected = ((masses <= limits) | (depths == 0)).scatter(1, roots, False)
        return ((is_rejected.float() @ subtrees == 0) * (1 + depths)).argmax(1)
