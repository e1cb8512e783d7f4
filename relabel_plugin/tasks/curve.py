"""Held-out evaluation (Mintz et al. 2009), which ranks every pair with every non-NA relation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

PRECISION_RANKS = (100, 200, 300)


@dataclass
class Curve:
    """Precision and recall at each rank."""

    precision: NDArray[np.float64]
    recall: NDArray[np.float64]

    @classmethod
    def from_scores(cls, scores: np.ndarray, is_fact: np.ndarray, fact_count: int) -> "Curve":
        """`fact_count` includes facts that have no score, which count as misses.

        Ties are broken by a fixed permutation, because file order may correlate with the labels.
        """
        permutation = np.random.default_rng(0).permutation(scores.size)
        order = permutation[np.argsort(-scores.ravel()[permutation], kind="stable")]
        hit_counts = np.cumsum(is_fact.ravel()[order])
        return cls(hit_counts / np.arange(1, len(order) + 1), hit_counts / max(fact_count, 1))

    def compute_precision_at_ranks(self) -> dict[str, float]:
        """For a list shorter than a rank, the value is the precision of the whole list."""
        precision = self.precision if len(self.precision) else np.zeros(1)
        values = {f"p@{rank}": float(precision[:rank][-1]) for rank in PRECISION_RANKS}
        return values | {"p@mean": sum(values.values()) / len(values)}

    def compute_metrics(self) -> dict[str, float]:
        f1 = 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-30)
        # From recall 0, at the first rank's precision, so that a perfect ranking has the area 1.
        first_area = self.precision[:1] @ self.recall[:1]
        return {
            "auc": float(first_area + np.trapezoid(self.precision, self.recall)),
            "max_f1": float(f1.max(initial=0.0)),
            **self.compute_precision_at_ranks(),
        }

    def drop_intermediate_points(self) -> "Curve":
        """The same polyline with only the endpoints of each run of misses."""
        is_hit = np.diff(self.recall, prepend=-1.0) > 0
        mask = is_hit | np.append(is_hit[1:], True)[: len(is_hit)]
        return Curve(self.precision[mask], self.recall[mask])
