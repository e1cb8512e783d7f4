import numpy as np
import pytest

from relabel_plugin.errors import InputError
from relabel_plugin.tasks.curve import Curve, read_curve, write_curve


def test_read_curve_accepts_either_column_order(tmp_path):
    write_curve(
        tmp_path / "written.tsv", Curve(np.array([1.0, 0.5, 0.6]), np.array([0.1, 0.2, 0.3]))
    )
    (tmp_path / "published.txt").write_text("0.1 1.0\n0.2 0.5\n0.3 0.6\n")
    for name in ("written.tsv", "published.txt"):
        curve = read_curve(tmp_path / name)
        assert (curve.precision.tolist(), curve.recall.tolist()) == ([1, 0.5, 0.6], [0.1, 0.2, 0.3])
    (tmp_path / "bad.txt").write_text("0.1 1.0\n0.2\n")
    with pytest.raises(InputError, match=r"bad\.txt:2"):
        read_curve(tmp_path / "bad.txt")


def test_read_curve_ignores_further_columns(tmp_path):
    (path := tmp_path / "curve").write_text(
        "1.0\t0.1\t0.9\tAda Oslo born_in\n0.5\t0.2\t0.8\tBo Rome NA\n"
    )
    curve = read_curve(path)
    assert (curve.precision.tolist(), curve.recall.tolist()) == ([1, 0.5], [0.1, 0.2])
