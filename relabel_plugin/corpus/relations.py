"""What the corpora of both relation tasks share: an example is a pair with one of its relations."""

from abc import abstractmethod

import numpy as np

from relabel_plugin.corpus.arrays import IntArray, group_indices
from relabel_plugin.corpus.base import Corpus


class RelationCorpus(Corpus):
    SPAN_NAMES = ("head", "tail")
    CHANGE_TYPES = ("none", "to_na", "from_na", "between_relations")

    @abstractmethod
    def get_pair_ids(self) -> IntArray:
        """(examples,): equal for the examples of one ordered pair."""

    def classify_change(
        self, candidates: tuple[str, ...], label: str, negative_label: str | None
    ) -> str:
        if label in candidates:
            return "none"
        if label == negative_label:
            return "to_na"
        return "from_na" if negative_label in candidates else "between_relations"

    def _update_known_labels(self, changed_indices: list[int]) -> None:
        pair_ids = self.get_pair_ids()
        changed_ids = sorted(set(pair_ids[changed_indices].tolist()))
        groups = group_indices(pair_ids.tolist(), changed_ids).values()
        label_sets = [tuple(sorted(self.count_labels(np.array(group)))) for group in groups]
        for group, set_id in zip(groups, self._add_label_sets(label_sets), strict=True):
            self.known_set_ids[group] = set_id
