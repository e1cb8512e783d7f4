"""Held-out evaluation (Mintz et al. 2009), which ranks every pair with every non-NA relation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, read_lines, write_atomically
from relabel_plugin.io.plots import plot_lines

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


def write_curve(path: PathLike, curve: Curve) -> None:
    curve = curve.drop_intermediate_points()
    points = np.column_stack([curve.precision, curve.recall])
    with write_atomically(path) as stream:
        np.savetxt(stream, points, "%.8f", "\t", header="precision\trecall", comments="")


def read_curve(path: PathLike) -> Curve:
    """The first two columns, in either order. Recall is the non-decreasing one."""
    points: list[tuple[float, float]] = []
    for line_number, line in read_lines(path):
        if line.strip() and (points or not line.lstrip()[0].isalpha()):
            try:
                first, second = map(float, line.replace(",", " ").split()[:2])
            except ValueError:
                message = f"{path}:{line_number}: expected a precision and a recall"
                raise InputError(message) from None
            points.append((first, second))
    if not points:
        raise InputError(f"{path}: the file contains no points")
    columns = np.array(points).T
    for precision, recall in (columns, columns[::-1]):
        if (np.diff(recall) >= 0).all():
            return Curve(precision, recall)
    raise InputError(f"{path}: neither column is non-decreasing, as recall must be")


def plot_curves(path: PathLike, curves: Sequence[tuple[str, Curve]]) -> None:
    reduced = [(name, curve.drop_intermediate_points()) for name, curve in curves]
    lines = [(name, curve.recall, curve.precision) for name, curve in reduced]
    plot_lines(path, lines, xlabel="Recall", ylabel="Precision", xlim=(0, None), ylim=(0, 1.02))
