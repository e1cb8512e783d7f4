"""Reading, writing and plotting precision-recall curves."""

from collections.abc import Sequence

import numpy as np

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, read_lines, write_atomically
from relabel_plugin.io.plots import plot_lines
from relabel_plugin.tasks.curve import Curve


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
