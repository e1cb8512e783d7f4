"""When the answers suffice to change an undecided label. See docs/error_model.md."""

from typing import NamedTuple

import numpy as np

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.evidence import Evidence
from relabel_plugin.review.features import FloatArray
from relabel_plugin.review.pool import POOL_SIZE, CandidatePool
from relabel_plugin.runs.example_arrays import ExampleArrays

_ROUNDING_ALLOWANCE = 1e-3


def find_best_changes(logits: FloatArray, exported_labels: IntArray) -> tuple[IntArray, FloatArray]:
    """Each example's most probable class, and its margin over the exported one."""
    return logits.argmax(1), logits.max(1) - logits[np.arange(len(logits)), exported_labels]


class Thresholds(NamedTuple):
    margins: FloatArray  # (exported class, new class): what a change must exceed
    withheld_indices: IntArray  # of the pool's examples that only the limit keeps unchanged


def compute_thresholds(
    evidence: Evidence, pool: CandidatePool, arrays: ExampleArrays
) -> Thresholds:
    """A few answers can shift a whole class, so the fixes limit the number of changes."""
    counts, settings = evidence.fix_counts, arrays.settings
    min_margin = settings.margin_scale / (len(evidence.answers) + settings.margin_offset_count)
    limits = np.square(counts + settings.shared_fix_weight * counts.sum())
    limits *= counts.sum() >= settings.min_fix_count
    limits = (limits * max(pool.weights.sum() / POOL_SIZE, 1)).round().ravel()
    thresholds = np.where(limits > 0, min_margin, np.inf)
    exported = arrays.labels[pool.indices].astype(np.int64)
    labels, margins = find_best_changes(pool.logits, exported)
    rows = np.flatnonzero((margins > min_margin) & ~evidence.is_settled[pool.indices])
    cells = exported * len(counts) + labels
    rows = rows[np.lexsort((-margins[rows], cells[rows]))]
    totals = np.append(0, np.cumsum(pool.weights[rows]))
    change_counts = totals[1:] - totals[cells[rows].searchsorted(cells[rows])]  # within its cell
    excess = rows[change_counts > limits[cells[rows]]]
    np.maximum.at(thresholds, cells[excess], margins[excess] + _ROUNDING_ALLOWANCE)
    return Thresholds(thresholds.reshape(counts.shape), pool.indices[np.sort(excess)])
