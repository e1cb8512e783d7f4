"""The constraint of NER: of spans that overlap, at most one is an entity."""

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray, concatenate_ranges, select_disjoint
from relabel_plugin.runs.example_arrays import OUTSIDE, ExampleArrays


class SpanClusters:
    """`ranges` is (examples, 2). A cluster is a maximal chain of overlapping spans."""

    def __init__(self, ranges: IntArray) -> None:
        self._ranges, self._order = np.asarray(ranges), np.argsort(ranges[:, 0], kind="stable")
        starts, ends = self._ranges[self._order].T
        is_first = starts >= np.append(0, np.maximum.accumulate(ends))[:-1]
        self._offsets = np.append(np.flatnonzero(is_first), len(ranges))
        self._cluster_ids = np.empty(len(ranges), np.int64)
        self._cluster_ids[self._order] = np.cumsum(is_first) - 1

    def expand(self, indices: IntArray) -> IntArray:
        """The ascending indices of all spans in the clusters of `indices`."""
        return np.sort(self._list_members(np.unique(self._cluster_ids[indices]))[0])

    def find_overlaps(self, indices: IntArray) -> tuple[IntArray, IntArray]:
        """For each other span that overlaps one of `indices`: that position, and its own index."""
        members, sizes = self._list_members(self._cluster_ids[indices])
        positions = np.repeat(np.arange(len(indices)), sizes)
        own, other = self._ranges[indices[positions]], self._ranges[members]
        mask = (
            (other[:, 0] < own[:, 1]) & (other[:, 1] > own[:, 0]) & (members != indices[positions])
        )
        return positions[mask], members[mask]

    def find_displaced(self, indices: IntArray, scores: np.ndarray) -> IntArray:
        """The positions in `indices` of the entities that overlap one with a higher score."""
        cluster_ids = self._cluster_ids[indices]
        shared = np.flatnonzero(np.bincount(cluster_ids)[cluster_ids] > 1)
        return np.delete(shared, select_disjoint(self._ranges[indices[shared]], scores[shared]))

    def _list_members(self, cluster_ids: IntArray) -> tuple[IntArray, IntArray]:
        starts = self._offsets[cluster_ids]
        sizes = self._offsets[cluster_ids + 1] - starts
        return self._order[concatenate_ranges(starts, sizes)], sizes


def resolve_overlaps(
    arrays: ExampleArrays,
    clusters: SpanClusters,
    indices: IntArray,
    labels: IntArray,
    posterior: np.ndarray,
    is_settled: NDArray[np.bool_],
) -> IntArray:
    """Of overlapping entities a settled one is kept, else an inferred, else a given one.

    `indices` are whole clusters, and the later arguments have a row for each.
    """
    outside = arrays.classes.index(OUTSIDE)
    rows = np.flatnonzero(labels != outside)
    entities, entity_labels = indices[rows], labels[rows]
    is_given = ~arrays.label_sets[arrays.candidate_set_ids[entities], outside]
    is_inferred = arrays.labels[entities] != entity_labels
    scores = np.where(is_inferred, 2 + posterior[rows, entity_labels], is_given)
    labels = labels.copy()
    labels[rows[clusters.find_displaced(entities, scores + 4 * is_settled[rows])]] = outside
    return labels
