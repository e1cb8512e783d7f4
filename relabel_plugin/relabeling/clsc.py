"""Compact latent space clustering (Chen et al. 2019), the relabeler of NFETC-CLSC."""

import math

from torch import Tensor

from relabel_plugin.errors import check_range
from relabel_plugin.nn.network import MIN_PROBABILITY, Prediction
from relabel_plugin.relabeling import losses
from relabel_plugin.relabeling.labels import BatchLabels
from relabel_plugin.relabeling.relabeler import Relabeler


@Relabeler.register("clsc")
class CompactLatentSpaceClustering(Relabeler):
    """Registered as "clsc". It exports each example's most probable candidate.

    Only examples with one candidate have a cross-entropy loss. The others get their labels by
    propagation over the batch's similarity graph, and take part only in the clustering loss.

    clustering_weight: lambda, the weight of that loss.
    walk_length: the number of random-walk steps that it covers.
    propagation_steps: the number of label propagation iterations.
    """

    def __init__(
        self, clustering_weight: float = 2.0, walk_length: int = 8, propagation_steps: int = 200
    ) -> None:
        super().__init__()
        check_range("walk_length", walk_length, 1)
        self._clustering_weight = clustering_weight
        self._walk_length = walk_length
        self._propagation_steps = propagation_steps

    def loss(self, prediction: Prediction, batch: BatchLabels) -> dict[str, Tensor]:
        is_clean = batch.candidates.sum(1) == 1
        ce_losses = losses.compute_all_candidates_loss(prediction.log_scores, batch.candidates)
        ce_loss = (ce_losses * is_clean).sum() / is_clean.sum().clamp(min=1)
        features = prediction.features
        if features is None:  # centered logits are an affine image of the hidden layer
            features = prediction.log_probs - prediction.log_probs.mean(1, keepdim=True)
        transitions = compute_transitions(features)
        posterior = propagate_labels(transitions, batch, self._propagation_steps)
        clustering_loss = compute_clustering_loss(transitions, posterior, self._walk_length)
        loss = ce_loss + self._clustering_weight * clustering_loss
        return {"loss": loss, "ce_loss": ce_loss, "clustering_loss": clustering_loss}


def compute_transitions(features: Tensor) -> Tensor:
    """H, (batch, batch): the softmax of scaled dot products, with self-transitions."""
    similarities = features @ features.T / math.sqrt(features.shape[1])
    return similarities.softmax(1).clamp(min=MIN_PROBABILITY)


def propagate_labels(transitions: Tensor, batch: BatchLabels, step_count: int) -> Tensor:
    """Phi, (batch, classes): repeats Phi = H Phi, renormalized over each example's candidates."""
    posterior, is_noisy = batch.candidate_weights, batch.candidates.sum(1) > 1
    if not is_noisy.any():
        return posterior
    # The rows with one candidate are constant, so their contribution is computed once.
    rows, candidates, noisy = transitions[is_noisy], batch.candidates[is_noisy], posterior[is_noisy]
    clean_mass, noisy_transitions = rows[:, ~is_noisy] @ posterior[~is_noisy], rows[:, is_noisy]
    for _ in range(step_count):
        noisy = clean_mass.addmm(noisy_transitions, noisy).clamp(min=MIN_PROBABILITY) * candidates
        noisy = noisy / noisy.sum(1, keepdim=True)
    return posterior.index_put((is_noisy,), noisy)


def compute_clustering_loss(transitions: Tensor, posterior: Tensor, walk_length: int) -> Tensor:
    """The cross-entropy between the target transitions and each walk of s steps, weighted 1 / s.

    All steps of a walk but the last stay within a class. As in the authors' implementation, for
    which the weights were tuned, a class's mass in the target is capped at 1.
    """
    targets = posterior @ (posterior / posterior.sum(0).clamp(MIN_PROBABILITY, 1)).T
    within_class = transitions * (posterior @ posterior.T)
    walk, loss = transitions, -(targets * transitions.log()).mean()
    for step in range(2, walk_length + 1):
        walk = (within_class @ walk).clamp(min=MIN_PROBABILITY)
        loss = loss - (targets * walk.log()).mean() / step
    return loss
