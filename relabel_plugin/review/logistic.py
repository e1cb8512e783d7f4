"""Bayesian logistic regression, with an offset for each group of examples."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.features import FloatArray


class LogisticFit(NamedTuple):
    coefficients: FloatArray  # (columns,)
    covariance: FloatArray  # (columns, columns), by Laplace's approximation
    group_ids: IntArray  # of the observed groups
    group_offsets: FloatArray


def fit_logistic(
    inputs: FloatArray,
    prior_logits: FloatArray,
    targets: FloatArray,
    weights: FloatArray | float = 1.0,
    group_ids: IntArray | None = None,
    group_deviations: FloatArray | None = None,
) -> LogisticFit:
    """The posterior mode. Each coefficient's prior is N(0, 1), so scale `inputs` to set it.

    inputs: (examples, columns).
    group_ids, group_deviations: (examples, groupings), and each grouping's prior deviation.
    """
    inputs = np.asarray(inputs, np.float64)
    if group_ids is None or group_deviations is None:
        group_ids, group_deviations = np.empty((len(inputs), 0), np.int64), np.empty(0)
    groups, positions = np.unique(group_ids, return_inverse=True)
    positions, deviations = positions.reshape(group_ids.shape), np.zeros(len(groups))
    deviations[positions] = group_deviations
    column_count = inputs.shape[1]

    def compute_logits(parameters: FloatArray) -> FloatArray:
        offsets = (parameters[column_count:] * deviations)[positions].sum(1)
        return prior_logits + inputs @ parameters[:column_count] + offsets

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        logits = compute_logits(parameters)
        losses = weights * (np.logaddexp(0, logits) - targets * logits)
        residuals = weights * (expit(logits) - targets)
        totals = np.bincount(
            positions.ravel(), residuals.repeat(len(group_deviations)), len(groups)
        )
        gradient = np.append(residuals @ inputs, totals * deviations)
        return float(losses.sum() + parameters @ parameters / 2), gradient + parameters

    start = np.zeros(column_count + len(groups))
    mode = minimize(compute_loss, start, jac=True, method="L-BFGS-B", tol=1e-7).x
    probs = expit(compute_logits(mode))
    precision = (inputs.T * weights * probs * (1 - probs)) @ inputs + np.eye(column_count)
    offsets = mode[column_count:] * deviations
    return LogisticFit(mode[:column_count], np.linalg.inv(precision), groups, offsets)
