"""Line plots as image files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, write_atomically


def plot_lines(path: PathLike, lines: Sequence[tuple[str, Any, Any]], **axes_options: Any) -> None:
    """Each line is its name, x values and y values. `axes_options` are passed to `Axes.set`."""
    from matplotlib.figure import Figure  # slow to import

    image_format = Path(path).suffix[1:].lower()
    if image_format not in ("png", "svg", "pdf"):
        raise InputError(f"{path}: the extension must be .png, .svg or .pdf")
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.subplots()
    handles = [axes.plot(x, y, linewidth=1.5)[0] for _, x, y in lines]
    axes.set(**axes_options)
    axes.grid(alpha=0.3)
    for text in axes.legend(handles, [name for name, *_ in lines], loc="lower left").get_texts():
        text.set_parse_math(False)
    with write_atomically(path) as stream:
        figure.savefig(stream, format=image_format, dpi=150)
