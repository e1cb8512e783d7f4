"""How reliable a language model's labels are, by label. See docs/annotation.md."""

import numpy as np

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.features import FloatArray

_ITERATION_COUNT = 20


def estimate_confusion(
    prior_probs: FloatArray,
    annotated: IntArray,
    decided: IntArray,
    weights: FloatArray | float = 1.0,
    pseudo_count: float = 4.0,
) -> FloatArray:
    """(true classes, annotated classes): P(annotation | true class), as by Dawid and Skene (1979).

    prior_probs: (items, classes), the probabilities of the true class without the annotation.
    annotated, decided: (items,) class indices; `decided` is -1 where no person has decided.
    pseudo_count: per true class, of imaginary annotations that do not depend on that class.
    """
    one_hot = np.eye(prior_probs.shape[1])
    annotations = one_hot[annotated] * np.reshape(weights, (-1, 1))  # (items, classes)
    frequencies = (annotations.sum(0) + 1) / (annotations.sum() + len(one_hot))
    posterior = prior = np.where(decided[:, None] >= 0, one_hot[decided], prior_probs)
    for _ in range(_ITERATION_COUNT):
        counts = posterior.T @ annotations + pseudo_count * frequencies
        confusion = counts / counts.sum(1, keepdims=True)
        posterior = prior * confusion[:, annotated].T
        posterior /= posterior.sum(1, keepdims=True)
    return confusion
