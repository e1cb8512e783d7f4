"""The error model's prior: a mean for each example and a covariance for each pair.

Equation numbers refer to docs/error_model.md.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.runs.example_arrays import ExampleArrays

FloatArray = NDArray[np.floating]

TEMPERATURE = 1.5  # of equation 6
_POSTERIOR_EXPONENT = 1.5
_PREDICTION_EXPONENT = 0.4
_POSTERIOR_SMOOTHING = 0.15  # total over the classes
_PREDICTION_SMOOTHING = 1e-4  # per class

_EMBEDDING_DIM = 192
_PCA_SAMPLE_SIZE = 4096
_CONTEXT_RADIUS = 10  # examples on each side, in corpus order
_CONTEXT_WEIGHT = 1.7
_EMBEDDING_DECAY = 1.7

_GLOBAL_VARIANCE = 16.0
_LABEL_VARIANCE = 3.0
_EMBEDDING_VARIANCE = 20.0
_LINK_VARIANCE = 1.0
PRIOR_VARIANCE = _GLOBAL_VARIANCE + _LABEL_VARIANCE + _EMBEDDING_VARIANCE + _LINK_VARIANCE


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


def compute_covariance(left: KernelFeatures, right: KernelFeatures) -> FloatArray:
    """Equation 2: (left examples, right examples)."""
    similarity = np.exp(_EMBEDDING_DECAY * (left.embeddings @ right.embeddings.T - 1))
    covariance = _LABEL_VARIANCE + _EMBEDDING_VARIANCE * similarity
    covariance[left.link_ids[:, None] == right.link_ids] += _LINK_VARIANCE
    covariance *= left.candidate_set_ids[:, None] == right.candidate_set_ids
    covariance += _GLOBAL_VARIANCE * similarity
    return covariance


class FeatureReader:
    """Reads only the requested rows of `arrays`, which may be memory-mapped."""

    def __init__(self, arrays: ExampleArrays, stored_count: int | None = None) -> None:
        self.class_count = len(arrays.classes)  # grows when a class is declared
        self._arrays = arrays
        embeddings = arrays.embeddings[:stored_count]
        sample = np.asarray(embeddings[:: max(len(embeddings) // _PCA_SAMPLE_SIZE, 1)], np.float64)
        mean = sample.mean(0)
        _, eigenvectors = np.linalg.eigh((sample - mean).T @ (sample - mean))
        self._mean = mean.astype(np.float32)
        self._projection = eigenvectors[:, -_EMBEDDING_DIM:].astype(np.float32)

    def read_kernel_features(self, indices: IntArray) -> KernelFeatures:
        arrays = self._arrays
        return KernelFeatures(
            _normalize_rows(self._read_embeddings(indices)),
            arrays.candidate_set_ids[indices],
            arrays.link_ids[indices],
        )

    def read_prior_logits(self, indices: IntArray) -> FloatArray:
        """Equation 1: (indices, classes). A forbidden class has the logit -inf."""
        arrays = self._arrays
        padding = (0, 0), (0, self.class_count - len(arrays.classes))
        posterior = np.pad(arrays.posterior[indices].astype(np.float32), padding)
        pred_probs = np.pad(arrays.pred_probs[indices].astype(np.float32), padding)
        logits = _POSTERIOR_EXPONENT * np.log(
            posterior + _POSTERIOR_SMOOTHING / len(arrays.classes)
        )
        logits += _PREDICTION_EXPONENT * np.log(pred_probs + _PREDICTION_SMOOTHING)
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
        offsets = np.arange(-_CONTEXT_RADIUS, _CONTEXT_RADIUS + 1)
        windows = np.clip(indices[:, None] + offsets, 0, len(self._arrays.labels) - 1)
        unique_indices, positions = np.unique(windows, return_inverse=True)
        embeddings = self._arrays.embeddings[unique_indices].astype(np.float32)
        projected = (embeddings - self._mean) @ self._projection
        columns = positions.reshape(windows.shape).T  # (offsets, indices)
        context = _CONTEXT_WEIGHT / len(offsets) * sum(projected[column] for column in columns)
        return np.hstack([projected[columns[_CONTEXT_RADIUS]], context])


def _normalize_rows(rows: FloatArray) -> FloatArray:
    """One more column makes a row of zeros a unit vector too, so the prior variance is constant."""
    padded = np.pad(rows, ((0, 0), (0, 1)), constant_values=1e-6)
    return padded / np.linalg.norm(padded, axis=1, keepdims=True)
