"""Choosing the next items of a project's queue. See docs/error_model.md."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.review.features import FloatArray
from relabel_plugin.runs.review_file import Origin
from relabel_plugin.workflows.project_review.model import FactModel
from relabel_plugin.workflows.project_review.state import ReviewState

SAMPLE_PERIOD = 2  # one item in this many is from the random sample
_ENTITY_PERIOD = 12
_CHECK_PERIOD = 4  # one item in this many may be one on which a language model disagrees
_POOL_SIZE = 1500
_MAX_GREEDY_COUNT = 50
_MIN_SAMPLING_WEIGHTS = 0.15, 0.0001  # of a fact in facts.csv, and of any other


def find_undecided_rows(state: ReviewState, logits: FloatArray) -> IntArray:
    """For each new fact that no document is decided to state, its best undecided candidate."""
    row_ids, fact_count = state.candidates.row_ids, state.candidates.fact_count
    indices = np.flatnonzero(state.is_open[:fact_count] & state.is_new)
    indices = indices[~state.is_accepted[row_ids[indices]]]
    best_logits = np.full(len(state.is_accepted), -np.inf, logits.dtype)
    np.maximum.at(best_logits, row_ids[indices], logits[indices])
    indices = indices[logits[indices] == best_logits[row_ids[indices]]]
    first_indices = np.full(len(state.is_accepted), fact_count)
    np.minimum.at(first_indices, row_ids[indices], indices)
    return indices[first_indices[row_ids[indices]] == indices]


def select_items(
    state: ReviewState,
    model: FactModel,
    is_listed: NDArray[np.bool_],
    count: int,
    excluded: Collection[int],
    seed: int,
) -> dict[int, Origin]:
    """Open items outside `excluded`. There are fewer than `count` only if no other is left.

    is_listed: (facts,), whether its score at the last build reached the project's `min_score`.
    """
    is_available, fact_count = state.is_open.copy(), state.candidates.fact_count
    is_available[list(excluded)] = False
    count = max(min(count, int(is_available.sum())), 0)
    position = state.count_answers() + len(excluded)
    slots, rng = position + np.arange(count), np.random.default_rng([seed, position])
    selected, probs = np.full(count, -1), expit(model.logits)

    def fill_slots(mask: NDArray[np.bool_], indices: IntArray) -> None:
        rows = np.flatnonzero(mask & (selected < 0))[: len(indices)]
        selected[rows] = indices[: len(rows)]
        is_available[selected[rows]] = False

    if (is_sampled := slots % SAMPLE_PERIOD == SAMPLE_PERIOD - 1).any():
        rows = find_undecided_rows(state, model.logits)
        rows = rows[is_available[rows]]
        weights = expit(model.logits[rows] - model.shift) ** 3  # an export needs the best facts
        weights += np.where(is_listed[rows], *_MIN_SAMPLING_WEIGHTS)
        fill_slots(is_sampled, rows[_draw_weighted(weights, count, rng)])
        is_sampled &= selected >= 0
    if (is_entity := slots % _ENTITY_PERIOD == _ENTITY_PERIOD // 2).any():
        fill_slots(is_entity, _rank_mentions(state, model, probs, is_available, count))
    disputed = np.flatnonzero(model.is_disputed & is_available)
    fill_slots(slots % _CHECK_PERIOD == 0, rng.permutation(disputed))
    if open_count := int((selected < 0).sum()):
        indices = np.flatnonzero(is_available[:fact_count])
        fill_slots(selected < 0, _rank_facts(state, model, probs, indices, open_count, rng))
        fill_slots(selected < 0, np.flatnonzero(is_available))
    pairs = zip(selected.tolist(), is_sampled, strict=True)
    return {index: "sample" if flag else "queue" for index, flag in pairs}


def _draw_weighted(weights: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Positions, without replacement (Efraimidis and Spirakis 2006)."""
    return _find_largest(weights / rng.exponential(size=len(weights)), count)


def _find_largest(values: FloatArray, count: int) -> IntArray:
    rows = (
        np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    )
    return rows[np.argsort(-values[rows], kind="stable")]


def _rank_facts(
    state: ReviewState,
    model: FactModel,
    probs: FloatArray,
    indices: IntArray,
    count: int,
    rng: np.random.Generator,
) -> IntArray:
    """By the variance that a decision removes from the uncertain facts, within a random pool."""
    variances = probs[indices] * (1 - probs[indices])
    pool = indices[_draw_weighted(variances**2 + 1e-12, max(_POOL_SIZE, count), rng)]
    inputs, weights = state.candidates.inputs[pool], probs[pool] * (1 - probs[pool])
    loadings = inputs @ model.covariance.astype(np.float32)  # (pool, columns)
    sensitivity = (inputs.T * weights) @ inputs
    products, selected = loadings @ sensitivity, list[int]()
    gains = np.zeros(len(pool))
    for _ in range(min(count, len(pool), _MAX_GREEDY_COUNT)):
        precisions = weights / (1 + weights * np.einsum("ij,ij->i", loadings, inputs))
        gains = precisions * np.einsum("ij,ij->i", products, loadings)
        gains[selected] = -np.inf
        selected.append(best := int(gains.argmax()))
        covariances = precisions[best] * (inputs @ loadings[best])
        loadings -= np.outer(covariances, loadings[best])
        products -= np.outer(covariances, products[best])
    order = np.argsort(-gains)
    return pool[np.append(selected, order[~np.isin(order, selected)]).astype(np.int64)]


def _rank_mentions(
    state: ReviewState,
    model: FactModel,
    probs: FloatArray,
    is_available: NDArray[np.bool_],
    count: int,
) -> IntArray:
    """One for each name, by its probability of being wrong times the facts that depend on it."""
    candidates, size = state.candidates, len(state.is_accepted)
    masses = probs * state.is_open[: candidates.fact_count]
    gains = np.bincount(candidates.group_ids[:, -2:].ravel(), masses.repeat(2), size) + 0.01
    for name_id, counts in model.name_labels.items():  # ask again only while in doubt
        gains[name_id] *= 0 if model.get_name_label(name_id) else 0.5 ** sum(counts.values())
    rows = np.flatnonzero(is_available[candidates.fact_count :])
    name_ids = candidates.mention_name_ids[rows]
    order = _find_largest(gains[name_ids] * (1.01 - candidates.mention_scores[rows]), 50 * count)
    _, first_positions = np.unique(name_ids[order], return_index=True)
    return candidates.fact_count + rows[order[np.sort(first_positions)]]
