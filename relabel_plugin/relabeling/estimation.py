"""Estimating each example's true class from fixed features and the given labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.io.files import read_json, write_json
from relabel_plugin.relabeling.fold_heads import FOLD_COUNT, FoldHeads
from relabel_plugin.relabeling.labels import BatchLabels, LabelTable
from relabel_plugin.relabeling.noise_model import NoiseModel, estimate_spurious_rates, pool_evidence
from relabel_plugin.runs.run_directory import RunDirectory

_MAX_SAMPLE_SIZE = 100_000  # of the examples that train the heads
_MAX_SAMPLE_ELEMENTS = 20_000_000  # examples times classes
_MAX_NOISE_FIT_SIZE = 8_000
_MAX_NOISE_FIT_ELEMENTS = 400_000
_MIN_GROUPS_PER_CLASS = 5  # with fewer, a head cannot learn a class whose example it holds out
_MIN_Z_SCORE = 3.0  # of the association between predictions and labels
_MIN_GROUPS_FOR_NULL_RESULT = 200  # with fewer, a missing association says nothing about noise


@dataclass
class LabelEstimate:
    """Both arrays are (examples, classes), and return float16 rows for an array of indices."""

    pred_probs: DiskArray | np.ndarray  # out-of-fold and calibrated
    posterior: DiskArray | np.ndarray
    noise_model: NoiseModel | None  # `None` if the task has estimated its labels itself
    is_informative: bool  # whether the predictions are associated with the given labels

    @classmethod
    def load(cls, run: RunDirectory) -> "LabelEstimate":
        values = read_json(run.noise_model_path)
        is_informative = values.pop("is_informative")
        tensors = {name: torch.tensor(value) for name, value in values.items()}
        noise_model = NoiseModel(**tensors) if tensors else None
        arrays = DiskArray(run.pred_probs_path), DiskArray(run.posterior_path)
        return cls(*arrays, noise_model, is_informative)


class LabelEstimator:
    """Alternates between training `FoldHeads` and fitting a `NoiseModel`, on the CPU.

    get_features: maps example indices to (examples, dim) features, which no label influenced.
    link_ids, group_ids: `Corpus.get_link_ids` and `Corpus.get_fold_group_ids`.
    """

    def __init__(
        self,
        table: LabelTable,
        get_features: Callable[[IntArray], Tensor],
        link_ids: IntArray,
        group_ids: IntArray,
    ) -> None:
        self._table, self._get_features = table, get_features
        self._link_ids, self._group_ids = torch.as_tensor(link_ids), torch.as_tensor(group_ids)
        self._fold_ids = torch.randperm(int(group_ids.max()) + 1)[self._group_ids] % FOLD_COUNT
        self._is_grouped = torch.bincount(self._group_ids)[self._group_ids] > 1
        self._class_count = table.label_sets.shape[1]
        self._is_informative = True

    def fit(self, train_indices: IntArray, round_count: int) -> None:
        """The first round trains on the given labels, and each later one on the posterior."""
        size = min(_MAX_SAMPLE_SIZE, _MAX_SAMPLE_ELEMENTS // self._class_count)
        indices = torch.as_tensor(train_indices)[torch.randperm(len(train_indices))[:size]].sort()[
            0
        ]
        sample, fold_ids = self._table[indices], self._fold_ids[indices]
        chunks = list(self._table.iter_chunks(indices))
        features = torch.cat([self._read_features(chunk).half() for chunk in chunks])
        link_sizes = torch.bincount(self._link_ids[indices])[self._link_ids[indices]].float()
        self._is_rare_class = self._count_groups_by_class(sample) < _MIN_GROUPS_PER_CLASS

        fit_size = min(_MAX_NOISE_FIT_SIZE, max(_MAX_NOISE_FIT_ELEMENTS // self._class_count, 4000))
        positions = torch.randperm(len(indices))[:fit_size]
        fit_batch, fit_weights = self._table[indices[positions]], 1 / link_sizes[positions]
        self._heads, targets = FoldHeads(features.shape[1], self._class_count), sample.candidates
        head_weights = link_sizes.rsqrt() / link_sizes.rsqrt().mean()
        spurious_rates = torch.ones(self._class_count)
        for round_index in range(round_count):
            self._heads.train_round(features, fold_ids, targets, head_weights)
            parts = zip(features.split(4096), fold_ids.split(4096), strict=True)
            log_probs = torch.cat([self._heads.predict(*part) for part in parts])
            if round_index == 0 and self._compute_z_score(log_probs.exp(), sample) < _MIN_Z_SCORE:
                self._reject_predictions(sample)
                return
            self._noise_model = model = NoiseModel.fit(
                log_probs[positions], fit_batch, fit_weights / fit_weights.mean(), spurious_rates
            )
            probs = sample.merge_co_labels(model.calibrate(log_probs))
            evidence = pool_evidence(
                model.compute_evidence(probs, sample), self._group_ids[indices]
            )
            targets = self._compute_posterior(probs, sample, evidence)
            spurious_rates = estimate_spurious_rates(targets, sample, 1 / link_sizes)

    def write_estimate(self, run: RunDirectory) -> None:
        """For every example of the table, one chunk at a time."""
        model, shape = self._noise_model, (len(self._table), self._class_count)
        all_indices, evidence = torch.arange(len(self._table)), torch.empty(len(self._table))

        def iter_pred_probs() -> Iterator[np.ndarray]:
            for batch in self._table.iter_chunks(all_indices):
                indices = batch.example_indices
                log_probs = self._heads.predict(self._read_features(batch), self._fold_ids[indices])
                probs = model.calibrate(log_probs)
                evidence[indices] = model.compute_evidence(batch.merge_co_labels(probs), batch)
                yield probs.numpy()

        def iter_posteriors(pred_probs: DiskArray, pooled: Tensor) -> Iterator[np.ndarray]:
            for batch in self._table.iter_chunks(all_indices):
                indices = batch.example_indices
                probs = batch.merge_co_labels(torch.from_numpy(pred_probs[indices.numpy()]).float())
                yield self._compute_posterior(probs, batch, pooled[indices]).numpy()

        pred_probs = DiskArray.from_chunks(run.pred_probs_path, shape, iter_pred_probs())
        posteriors = iter_posteriors(pred_probs, pool_evidence(evidence, self._group_ids))
        DiskArray.from_chunks(run.posterior_path, shape, posteriors)
        values = {name: tensor.tolist() for name, tensor in vars(model).items()}
        write_json(run.noise_model_path, values | {"is_informative": self._is_informative})

    def _read_features(self, batch: BatchLabels) -> Tensor:
        return self._get_features(batch.example_indices.numpy())

    def _compute_posterior(self, probs: Tensor, batch: BatchLabels, evidence: Tensor) -> Tensor:
        is_trusted = batch.verified | (batch.candidates & self._is_rare_class).any(1)
        model, is_grouped = self._noise_model, self._is_grouped[batch.example_indices]
        noise_probs = model.compute_noise_probs(probs, evidence, is_grouped) * ~is_trusted
        posterior = model.compute_posterior(probs, batch, noise_probs)
        return posterior.where(batch.candidates.any(1, keepdim=True), probs)

    def _count_groups_by_class(self, batch: BatchLabels) -> Tensor:
        group_ids = self._group_ids[batch.example_indices].numpy()
        return batch.candidates[np.unique(group_ids, return_index=True)[1]].sum(0)

    def _compute_z_score(self, probs: Tensor, batch: BatchLabels) -> float:
        """Of the covariance of `probs` and the labels. Each group is one observation."""
        group_ids, labels = self._group_ids[batch.example_indices], batch.candidate_weights
        weights = 1 / torch.bincount(group_ids)[group_ids]
        probs, labels = (values - weights @ values / weights.sum() for values in (probs, labels))
        products = torch.bincount(group_ids, (probs * labels).sum(1) * weights)
        return float(products.sum() / products.norm().clamp(min=1e-12))

    def _reject_predictions(self, sample: BatchLabels) -> None:
        group_count = len(self._group_ids[sample.example_indices].unique())
        is_noise = group_count >= _MIN_GROUPS_FOR_NULL_RESULT
        counts = sample.candidate_weights.sum(0) + 1
        rate = 1 - 1e-6 if is_noise else 1e-6
        self._noise_model = NoiseModel.from_constant_rate(rate, counts / counts.sum())
        self._is_informative = False
