"""The papers' equations. Each takes (batch, classes) tensors and returns one value per example."""

import torch
from torch import Tensor


def compute_all_candidates_loss(log_scores: Tensor, candidates: Tensor) -> Tensor:
    """Zhang et al., Eq. 2: the sum of the candidates' cross-entropies."""
    return -(log_scores * candidates).sum(1)


def compute_best_candidate_loss(log_scores: Tensor, candidates: Tensor) -> Tensor:
    """Xu and Barbosa: the cross-entropy of the top-scoring candidate."""
    return -log_scores.masked_fill(~candidates, -torch.inf).max(1).values


def compute_label_loss(log_scores: Tensor, labels: Tensor) -> Tensor:
    """Liu et al., Eq. 7: the cross-entropy of one class per example."""
    return -log_scores.gather(1, labels.unsqueeze(1)).squeeze(1)


def compute_kl_loss(pseudo_truth: Tensor, log_scores: Tensor) -> Tensor:
    """Zhang et al., Eq. 5: KL(pseudo-truth || prediction)."""
    return (pseudo_truth * (pseudo_truth.log() - log_scores)).sum(1)


def compute_distant_loss(pseudo_truth: Tensor, candidates: Tensor) -> Tensor:
    """Zhang et al., Eq. 6, with the logarithm on the pseudo-truth: as printed it is infinite."""
    return compute_all_candidates_loss(pseudo_truth.log(), candidates)


def compute_sharpening_loss(log_scores: Tensor) -> Tensor:
    """Zhang et al., Eq. 7: the entropy of the prediction."""
    return -(log_scores.exp() * log_scores).sum(1)


def compute_soft_label_scores(probs: Tensor, candidates: Tensor, confidence: Tensor) -> Tensor:
    """Liu et al., Eq. 5, before the argmax: (batch, classes)."""
    return probs + probs.amax(1, keepdim=True) * confidence * candidates


CANDIDATE_LOSSES = {
    "all_candidates": compute_all_candidates_loss,
    "best_candidate": compute_best_candidate_loss,
}
