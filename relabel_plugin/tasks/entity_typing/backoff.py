"""Hierarchical decoding: backing off from an uncertain type to its ancestor."""

from collections.abc import Sequence

import torch
from torch import Tensor

from relabel_plugin.formats.hierarchy import build_hierarchy_matrix

# `None` selects the most probable class. Archives store an index into this tuple.
BACKOFF_THRESHOLDS = (None, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class TypeTree:
    """The hierarchy among a network's classes. An ancestor that is not a class is never chosen."""

    def __init__(self, classes: Sequence[str]) -> None:
        # [i, j] is 1 if class j is class i or one of its descendants.
        self._subtrees = torch.from_numpy(build_hierarchy_matrix(classes, 1.0))
        self.is_flat = bool(self._subtrees.sum() == len(classes))

    def select_types(self, log_probs: Tensor, threshold: float | None) -> Tensor:
        """(mentions,): the deepest class whose subtree holds `threshold`, else the heaviest root.

        `threshold` is at least 0.5, so the classes that reach it lie on one path.
        """
        if threshold is None:
            return log_probs.argmax(1)
        self._subtrees = self._subtrees.to(log_probs.device)
        masses, depths = log_probs.exp() @ self._subtrees.T, self._subtrees.sum(0) - 1
        return torch.where(masses > threshold, 2 + depths, masses * (depths == 0)).argmax(1)

    def merge_subtypes(self, log_probs: Tensor, threshold: float | None) -> Tensor:
        """`log_probs`, with the mass of the selected type's descendants moved to that type."""
        if threshold is None:
            return log_probs
        selected = self.select_types(log_probs, threshold)
        is_outside = self._subtrees[selected] == 0
        log_masses = log_probs.masked_fill(is_outside, -torch.inf).logsumexp(1, keepdim=True)
        outside = log_probs.where(is_outside, -torch.inf)
        return outside.scatter(1, selected.unsqueeze(1), log_masses.clamp(max=0))
