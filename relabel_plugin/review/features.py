"""The error model's prior: a mean for each example and a covariance for each pair.

Equation numbers refer to docs/error_model.md.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.settings import ErrorModelSettings

FloatArray = NDArray[np.floating]


_PCA_SAMPLE_SIZE = 4096


@dataclass
class KernelFeatures:
    """The inputs of `compute_covariance`. `features[rows]` selects examples."""

    embeddings: FloatArray  # (examples, dim), of unit length
    candidate_set_ids: IntArray  # (examples,)
    link_ids: IntArray  # (examples,)

    def __getitem__(self, rows: IntArray | slice) -> "KernelFeatures":
        return KernelFeatures(*(getattr(self, field.name)[rows] for field in fields(self)))

    def concatenate(self, other: "KernelFeatures") -> "KernelFeatures":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return KernelFeatures(*map(np.concatenate, pairs))


def compute_covariance(
    left: KernelFeatures, right: KernelFeatures, settings: ErrorModelSettings
) -> FloatArray:
    """Equation 2: (left examples, right examples)."""
    similarity = np.exp(settings.embedding_decay * (left.embeddings @ right.embeddings.T - 1))
    covariance = settings.label_variance + settings.embedding_variance * similarity
    covariance[left.link_ids[:, None] == right.link_ids] += settings.link_variance
    covariance *= left.candidate_set_ids[:, None] == right.candidate_set_ids
    covariance += settings.global_variance * similarity
    return covariance


class FeatureReader:
    """Reads only the requested rows of `arrays`, which may be memory-mapped."""

    def __init__(self, arrays: ExampleArrays, stored_count: int | None = None) -> None:
        self.class_count = len(arrays.classes)  # grows when a class is declared
        self._arrays, self.settings = arrays, arrays.settings
        embeddings = arrays.embeddings[:stored_count]
        sample = np.asarray(embeddings[:: max(len(embeddings) // _PCA_SAMPLE_SIZE, 1)], np.float64)
        mean = sample.mean(0)
        _, eigenvectors = np.linalg.eigh((sample - mean).T @ (sample - mean))
        self._mean = mean.astype(np.float32)
        self._projection = eigenvectors[:, -self.settings.embedding_dim :].astype(np.float32)

    def read_kernel_features(self, indices: IntArray) -> KernelFeatures:
        arrays = self._arrays
        return KernelFeatures(
            _normalize_rows(self._read_embeddings(indices)),
            arrays.candidate_set_ids[indices],
            arrays.link_ids[indices],
        )

    def read_prior_logits(self, indices: IntArray) -> FloatArray:
        """Equation 1: (indices, classes). A forbidden class has the logit -inf."""
        arrays, settings = self._arrays, self.settings
        padding = (0, 0), (0, self.class_count - len(arrays.classes))
        posterior = np.pad(arrays.posterior[indices].astype(np.float32), padding)
        pred_probs = np.pad(arrays.pred_probs[indices].astype(np.float32), padding)
        posterior += settings.posterior_smoothing / len(arrays.classes)
        logits = settings.posterior_exponent * np.log(posterior)
        logits += settings.prediction_exponent * np.log(pred_probs + settings.prediction_smoothing)
        known = arrays.label_sets[arrays.known_set_ids[indices]]
        forbidden = known & ~arrays.label_sets[arrays.candidate_set_ids[indices]]
        logits[np.pad(forbidden, padding)] = -np.inf
        return logits

    def _read_embeddings(self, indices: IntArray) -> FloatArray:
        """(indices, 2 * dim): each projected embedding, and the mean of those around it.

        Adjacent examples tend to share a document. In a shuffled corpus the mean is close to 0.
        """
        if self._arrays.ranges is not None:  # adjacent spans share their words instead
            return (self._arrays.embeddings[indices] - self._mean) @ self._projection
        settings = self.settings
        offsets = np.arange(-settings.context_radius, settings.context_radius + 1)
        windows = np.clip(indices[:, None] + offsets, 0, len(self._arrays.labels) - 1)
        unique_indices, positions = np.unique(windows, return_inverse=True)
        embeddings = self._arrays.embeddings[unique_indices].astype(np.float32)
        projected = (embeddings - self._mean) @ self._projection
        columns = positions.reshape(windows.shape).T  # (offsets, indices)
        context = (
            settings.context_weight / len(offsets) * sum(projected[column] for column in columns)
        )
        return np.hstack([projected[columns[settings.context_radius]], context])


def _normalize_rows(rows: FloatArray) -> FloatArray:
    """One more column makes a row of zeros a unit vector too, so the prior variance is constant."""
    padded = np.pad(rows, ((0, 0), (0, 1)), constant_values=1e-6)
    return padded / np.linalg.norm(padded, axis=1, keepdims=True)
