"""Estimating each example's true class from fixed features and the given labels."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.io.files import write_json
from relabel_plugin.io.progress import make_progress_bar
from relabel_plugin.nn.layers import Dropout
from relabel_plugin.nn.precision import make_autocast
from relabel_plugin.relabeling.cross_validation import CrossValidationTrainer, compute_association
from relabel_plugin.relabeling.labels import BatchLabels, LabelTable
from relabel_plugin.relabeling.noise_model import NoiseModel, NoiseSettings
from relabel_plugin.runs.run_directory import RunDirectory

# These bound memory and time where there are many classes. An element is an example and a class.
_MAX_SAMPLE_ELEMENTS = 20_000_000
_MAX_FIT_ELEMENTS, _MIN_FIT_SIZE = 400_000, 4000
_ROWS_PER_CHUNK = 4096


class FoldHeads(nn.Module):
    """One perceptron per fold. All are computed in one product."""

    def __init__(self, input_dim: int, class_count: int, settings: NoiseSettings) -> None:
        super().__init__()
        folds, size = settings.fold_count, settings.hidden_size
        self.hidden_weights = nn.Parameter(
            torch.randn(input_dim, folds * size) * 0.5 / input_dim**0.5
        )
        self.hidden_bias = nn.Parameter(torch.zeros(folds * size))
        self.output_weights = nn.Parameter(torch.zeros(folds, size, class_count))
        self.output_bias = nn.Parameter(torch.zeros(folds, 1, class_count))
        self.dropout = Dropout(settings.input_dropout)

    def forward(self, features: Tensor) -> Tensor:  # (folds, examples, classes)
        features = self.dropout(features.float())
        with make_autocast("auto", features.device):
            hidden = torch.addmm(self.hidden_bias, features, self.hidden_weights).relu()
        hidden = hidden.float().unflatten(1, (len(self.output_bias), -1)).transpose(0, 1)
        return torch.baddbmm(self.output_bias, hidden, self.output_weights)


class NoisePosterior:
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
        settings: NoiseSettings,
    ) -> None:
        self._table, self._get_features, self._settings = table, get_features, settings
        self._link_ids, self._group_ids = torch.as_tensor(link_ids), torch.as_tensor(group_ids)
        group_ranks = torch.randperm(int(group_ids.max()) + 1)
        self._fold_ids = group_ranks[self._group_ids] % settings.fold_count
        self._is_grouped = torch.bincount(self._group_ids)[self._group_ids] > 1
        self._class_count = table.label_sets.shape[1]
        self._is_informative = True

    def fit(self, train_indices: IntArray, round_count: int) -> None:
        """The first round trains on the given labels, and each later one on the posterior."""
        settings, class_count = self._settings, self._class_count
        size = min(settings.max_sample_size, _MAX_SAMPLE_ELEMENTS // class_count)
        order = torch.randperm(len(train_indices))
        indices = torch.as_tensor(train_indices)[order[:size]].sort().values
        sample, group_ids = self._table[indices], self._group_ids[indices]
        features = torch.cat(
            [self._read_features(b).half() for b in self._table.iter_chunks(indices)]
        )
        link_sizes = torch.bincount(self._link_ids[indices])[self._link_ids[indices]].float()
        group_labels = sample.candidates[np.unique(group_ids.numpy(), return_index=True)[1]]
        self._is_rare_class = group_labels.sum(0) < settings.min_class_group_count

        fit_size = min(settings.max_fit_size, max(_MAX_FIT_ELEMENTS // class_count, _MIN_FIT_SIZE))
        rows = torch.randperm(len(indices))[:fit_size]
        fit_batch, fit_weights = self._table[indices[rows]], 1 / link_sizes[rows]
        heads = FoldHeads(features.shape[1], class_count, settings)
        self._trainer = CrossValidationTrainer(heads, settings)
        # On the candidates' total probability, a class that is never listed alone would vanish.
        targets, spurious_rates = sample.candidate_weights, torch.ones(class_count)
        head_weights = link_sizes.rsqrt() / link_sizes.rsqrt().mean()
        for round_index in make_progress_bar(range(round_count), "Estimating", unit="round"):
            self._train_round(features, self._fold_ids[indices], targets, head_weights)
            chunks = features.split(_ROWS_PER_CHUNK), indices.split(_ROWS_PER_CHUNK)
            log_probs = torch.cat(list(map(self._predict_log_probs, *chunks)))
            z_score = compute_association(log_probs.exp(), sample.candidate_weights, group_ids)
            if round_index == 0 and z_score < settings.min_association:
                self._reject_predictions(sample, len(group_labels))
                return
            self._noise_model = model = NoiseModel.fit(
                log_probs[rows],
                fit_batch,
                fit_weights / fit_weights.mean(),
                spurious_rates,
                settings,
            )
            probs = sample.merge_co_labels(model.calibrate(log_probs))
            evidence = model.pool_evidence(model.compute_evidence(probs, sample), group_ids)
            targets = self._compute_posterior(probs, sample, evidence)
            spurious_rates = model.estimate_spurious_rates(targets, sample, 1 / link_sizes)

    def write_estimate(self, run: RunDirectory) -> None:
        """For every example of the table, one chunk at a time."""
        model, shape = self._noise_model, (len(self._table), self._class_count)
        all_indices, evidence = torch.arange(len(self._table)), torch.empty(len(self._table))

        def iter_pred_probs() -> Iterator[np.ndarray]:
            for batch in self._table.iter_chunks(all_indices):
                indices = batch.example_indices
                probs = model.calibrate(
                    self._predict_log_probs(self._read_features(batch), indices)
                )
                evidence[indices] = model.compute_evidence(batch.merge_co_labels(probs), batch)
                yield probs.numpy()

        def iter_posteriors(pred_probs: DiskArray, pooled: Tensor) -> Iterator[np.ndarray]:
            for batch in self._table.iter_chunks(all_indices):
                indices = batch.example_indices
                probs = batch.merge_co_labels(torch.from_numpy(pred_probs[indices.numpy()]).float())
                yield self._compute_posterior(probs, batch, pooled[indices]).numpy()

        pred_probs = DiskArray.from_chunks(run.pred_probs_path, shape, iter_pred_probs())
        posteriors = iter_posteriors(pred_probs, model.pool_evidence(evidence, self._group_ids))
        DiskArray.from_chunks(run.posterior_path, shape, posteriors)
        values = {name: x.tolist() for name, x in vars(model).items() if isinstance(x, Tensor)}
        write_json(run.noise_model_path, values | {"is_informative": self._is_informative})

    def _train_round(
        self, features: Tensor, fold_ids: Tensor, targets: Tensor, weights: Tensor
    ) -> None:
        settings, count = self._settings, len(features)
        size = min(
            max(count // settings.epoch_steps, settings.min_batch_size), settings.max_batch_size
        )
        rate = settings.learning_rate * (size / settings.min_batch_size) ** 0.5
        self._trainer.optimizer.param_groups[0]["lr"] = rate
        batches: list[Tensor] = []
        while len(batches) < max(settings.min_round_steps, settings.round_epochs * count // size):
            batches += torch.randperm(count).tensor_split(max(count // size, 1))
        for rows in batches:
            self._trainer.take_step(features[rows], fold_ids[rows], targets[rows], weights[rows])

    def _predict_log_probs(self, features: Tensor, indices: Tensor) -> Tensor:
        return self._trainer.predict_logits(features, self._fold_ids[indices]).log_softmax(1)

    def _read_features(self, batch: BatchLabels) -> Tensor:
        return self._get_features(batch.example_indices.numpy())

    def _compute_posterior(self, probs: Tensor, batch: BatchLabels, evidence: Tensor) -> Tensor:
        is_fixed = batch.verified | (batch.candidates & self._is_rare_class).any(1)
        model, is_grouped = self._noise_model, self._is_grouped[batch.example_indices]
        noise_probs = model.compute_noise_probs(probs, evidence, is_grouped) * ~is_fixed
        posterior = model.compute_posterior(probs, batch, noise_probs)
        return posterior.where(batch.candidates.any(1, keepdim=True), probs)

    def _reject_predictions(self, sample: BatchLabels, group_count: int) -> None:
        is_noise = group_count >= self._settings.min_null_result_count
        counts = sample.candidate_weights.sum(0) + 1
        rate = 1 - 1e-6 if is_noise else 1e-6
        self._noise_model = NoiseModel.from_constant_rate(rate, counts / counts.sum())
        self._is_informative = False
