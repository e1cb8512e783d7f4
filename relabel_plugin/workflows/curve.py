"""`relabel curve`."""

from pathlib import Path

from relabel_plugin.io.files import PathLike, check_output_path
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.curve import plot_curves, read_curve


def curve(*curves: PathLike, output: PathLike, force: bool = False) -> Path:
    """Plot the precision-recall curves of run directories and two-column files to `output`."""
    check_output_path(output, curves, force)
    named_curves = [
        (path.resolve().name, read_curve(RunDirectory(path).curve_path))
        if path.is_dir()
        else (path.stem, read_curve(path))
        for path in map(Path, curves)
    ]
    plot_curves(output, named_curves)
    return Path(output)
