"""A corpus's labels as tensors over a network's classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import encode_label_sets
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.nn.network import Prediction

EXAMPLES_PER_CHUNK = 8192


@dataclass
class BatchLabels:
    example_indices: Tensor  # (batch,)
    candidates: Tensor  # (batch, classes): the given labels
    co_label_mask: Tensor  # (batch, classes): other known labels, which hold at the same time
    verified: Tensor  # (batch,)

    @cached_property
    def forbidden_mask(self) -> Tensor:
        """(batch, classes): the labels to which an example must never be changed."""
        return self.co_label_mask | (self.verified.unsqueeze(1) & ~self.candidates)

    @cached_property
    def candidate_weights(self) -> Tensor:
        """(batch, classes): 1 / k for each of k candidates."""
        return self.candidates / self.candidates.sum(1, keepdim=True).clamp(min=1)

    def compute_probs(self, prediction: Prediction) -> Tensor:
        """The predicted probabilities, with the mass of co-labels moved to the candidates."""
        return self.merge_co_labels(prediction.log_probs.detach().exp())

    def merge_co_labels(self, probs: Tensor) -> Tensor:
        co_label_mass = (probs * self.co_label_mask).sum(1, keepdim=True)
        return probs * ~self.co_label_mask + co_label_mass * self.candidate_weights

    def select_label(self, scores: Tensor) -> Tensor:
        """The top-scoring class or, where that is forbidden, the top-scoring candidate."""
        top = scores.argmax(1)
        is_forbidden = self.forbidden_mask.gather(1, top.unsqueeze(1)).squeeze(1)
        return torch.where(is_forbidden, self.select_candidate(scores), top)

    def select_candidate(self, scores: Tensor) -> Tensor:
        return scores.masked_fill(~self.candidates, -torch.inf).argmax(1)


class LabelTable:
    """`table[example_indices]` returns `BatchLabels`. Labels outside `classes` are omitted."""

    def __init__(self, corpus: Corpus, classes: Sequence[str], device: torch.device) -> None:
        self.label_sets = torch.from_numpy(encode_label_sets(corpus.label_sets, classes)).to(device)
        self.candidate_set_ids = torch.tensor(corpus.candidate_set_ids, device=device)
        self.known_set_ids = torch.tensor(corpus.known_set_ids, device=device)
        self.verified = torch.tensor(corpus.verified, device=device)

    def __len__(self) -> int:
        return len(self.candidate_set_ids)

    def __getitem__(self, example_indices: Tensor) -> BatchLabels:
        candidates = self.label_sets[self.candidate_set_ids[example_indices]]
        co_labels = self.label_sets[self.known_set_ids[example_indices]] & ~candidates
        return BatchLabels(example_indices, candidates, co_labels, self.verified[example_indices])

    def iter_chunks(self, example_indices: Tensor) -> Iterator[BatchLabels]:
        """Bounds the memory of a pass over a large corpus."""
        return (self[chunk] for chunk in example_indices.split(EXAMPLES_PER_CHUNK))


@dataclass
class LabelAssignments:
    """A relabeler's output for a batch. Each field has the shape (batch,)."""

    labels: Tensor  # the classes to export
    confidences: Tensor  # the score of `labels`
    issue_scores: Tensor  # the total score of the classes that are not candidates
    suggested_labels: Tensor  # the most probable permitted class, candidate or not
    suggested_probabilities: Tensor

    @classmethod
    def from_probs(cls, labels: Tensor, probs: Tensor, batch: BatchLabels) -> "LabelAssignments":
        confidences = probs.gather(1, labels.unsqueeze(1)).squeeze(1)
        top = probs.masked_fill(batch.forbidden_mask, -1).max(1)
        return cls(labels, confidences, (probs * ~batch.candidates).sum(1), top.indices, top.values)
