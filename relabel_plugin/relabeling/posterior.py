"""The default relabeler, which trains on each example's posterior. See docs/method.md."""

import logging
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import UNASSIGNED_LABEL
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.nn.network import Prediction
from relabel_plugin.relabeling.labels import EXAMPLES_PER_CHUNK, BatchLabels, LabelAssignments
from relabel_plugin.relabeling.relabeler import Relabeler, ReviewContext, State, TrainingContext
from relabel_plugin.review.annotations import AnnotationEvidence
from relabel_plugin.review.error_model import ErrorModel

logger = logging.getLogger(__name__)


@Relabeler.register("posterior")
class PosteriorRelabeler(Relabeler):
    """Registered as "posterior". It uses `context.estimate`, and never the network's predictions.

    warmup_epochs: initial epochs on the given labels.
    min_issue_score: the issue score from which a label outside the candidates may be exported.
    na_weight: the weight in the loss of the class that stands for no label: NA, or O in NER.
    min_label_ratio: by how much a new label must be likelier than the given ones to be given.
    """

    PHASES = ("warm-up", "relabeling")
    ESTIMATION_ROUND_COUNT = 4

    def __init__(
        self,
        warmup_epochs: int | None = None,
        min_issue_score: float = 0.9,
        na_weight: float = 1.0,
        min_label_ratio: float = 1.5,
    ) -> None:
        super().__init__()
        self._warmup_epochs = warmup_epochs or 0
        self._min_issue_score = min_issue_score
        self._na_weight = na_weight
        self._min_label_ratio = min_label_ratio

    def start(self, context: TrainingContext) -> None:
        super().start(context)
        assert context.estimate is not None
        self._estimate = context.estimate
        if not context.estimate.is_informative:
            noise_model = context.estimate.noise_model
            is_noise = noise_model is None or noise_model.rates.mean() > 0.5
            logger.warning(
                "The given labels cannot be predicted from the text, so none is corrected. "
                + ("They look random" if is_noise else "There are too few to estimate their noise")
            )
        self._posterior = context.estimate.posterior  # the training targets
        weights = [self._na_weight if x == context.negative_label else 1.0 for x in context.classes]
        self._class_weights = torch.tensor(weights, device=context.device)
        self._inferred_labels: IntArray | None = None
        if context.review is not None:
            self._apply_review(context.review)
        issue_score_sum = 0.0
        for batch in context.label_table.iter_chunks(context.train_indices):
            assignments = self._decide_labels(batch)
            self.labels[batch.example_indices] = assignments.labels
            issue_score_sum += float(assignments.issue_scores.sum())
        self._estimated_noise = issue_score_sum / len(context.train_indices)

    @property
    def phase(self) -> int:
        return int(self.steps >= self._warmup_epochs * self.context.steps_per_epoch)

    @property
    def first_selectable_epoch(self) -> int:
        return self._warmup_epochs

    @property
    def allows_early_stopping(self) -> bool:
        return self.steps > self._warmup_epochs * self.context.steps_per_epoch

    def loss(self, prediction: Prediction, batch: BatchLabels) -> dict[str, Tensor]:
        if not (self.phase and self._is_informative):
            return super().loss(prediction, batch)
        targets = _read_rows(self._posterior, batch) * self._class_weights
        return {"loss": -(targets * prediction.log_scores).sum(1).mean()}

    def finish_epoch(self) -> dict[str, float]:
        return {"estimated_noise": self._estimated_noise}

    def assign_labels(
        self, prediction: Prediction, batch: BatchLabels, snapshot: State
    ) -> LabelAssignments:
        if self._is_informative:
            return self._decide_labels(batch)
        labels = batch.select_candidate(prediction.log_probs)
        return LabelAssignments.from_probs(labels, _read_rows(self._posterior, batch), batch)

    def load_state_dict(self, state: State) -> None:
        """`start` has derived all state from the estimate; that of a 0.1 checkpoint is dropped."""

    @property
    def _is_informative(self) -> bool:
        return self._estimate.is_informative or self._inferred_labels is not None

    def _apply_review(self, review: ReviewContext) -> None:
        """Replace the posterior and the labels by those of the error model."""
        indices = np.arange(len(review.unreviewed_table))
        batches = review.unreviewed_table.iter_chunks(torch.from_numpy(indices))
        labels = torch.cat([self._decide_labels(batch).labels for batch in batches]).numpy()
        self.unreviewed_labels = np.where(review.arrays.labels < 0, UNASSIGNED_LABEL, labels)
        arrays = replace(review.arrays, labels=self.unreviewed_labels)
        permitted_labels = {None, *arrays.classes}
        log = {i: d for i, d in review.decisions.merged_log.items() if d.label in permitted_labels}
        evidence = AnnotationEvidence(arrays, review.decisions.annotations)
        model = ErrorModel(evidence.adjust_arrays(log))
        model.set_decisions(log, review.decisions.find_frozen_indices())
        self._posterior = np.empty(review.arrays.posterior.shape, np.float16)
        self._inferred_labels = np.empty_like(indices)
        for chunk in np.array_split(indices, len(indices) // EXAMPLES_PER_CHUNK + 1):
            labels, self._posterior[chunk] = model.predict(chunk)
            self._inferred_labels[chunk] = labels.clip(min=0)

    def _decide_labels(self, batch: BatchLabels) -> LabelAssignments:
        """Eq. 8."""
        posterior = _read_rows(self._posterior, batch)
        if self._inferred_labels is not None:
            indices = batch.example_indices
            labels = torch.from_numpy(self._inferred_labels[indices.cpu().numpy()]).to(indices)
            is_forbidden = batch.forbidden_mask.gather(1, labels.unsqueeze(1)).squeeze(1)
            labels = batch.select_candidate(posterior).where(is_forbidden, labels)
            return LabelAssignments.from_probs(labels, posterior, batch)
        kept = LabelAssignments.from_probs(batch.select_candidate(posterior), posterior, batch)
        is_changed = kept.issue_scores >= self._min_issue_score
        if noise_model := self._estimate.noise_model:
            # Unlike the true class, the given label is observed, so its prediction is checked.
            probs = batch.merge_co_labels(_read_rows(self._estimate.pred_probs, batch))
            label_probs = noise_model.predict_given_labels(probs.cpu()).to(probs)
            suggested = label_probs.gather(1, kept.suggested_labels.unsqueeze(1)).squeeze(1)
            given = (label_probs * batch.candidates).sum(1)
            is_changed &= suggested >= self._min_label_ratio * given
        labels = kept.suggested_labels.where(
            is_changed & self._estimate.is_informative, kept.labels
        )
        return LabelAssignments.from_probs(labels, posterior, batch)


def _read_rows(array: DiskArray | np.ndarray, batch: BatchLabels) -> Tensor:
    rows = torch.from_numpy(array[batch.example_indices.cpu().numpy()]).float()
    return (rows / rows.sum(1, keepdim=True)).to(batch.candidates.device)
