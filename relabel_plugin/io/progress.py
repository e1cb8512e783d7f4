"""The progress bars of a training run."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, TextIO

from tqdm import tqdm

# Where to draw them. Unset under `allennlp train`, which draws its own, and outside of training.
progress_stream: ContextVar[TextIO | None] = ContextVar("progress_stream", default=None)


def make_progress_bar(items: Iterable[Any] | None, description: str | None, **options: Any) -> Any:
    """It is drawn only on a terminal, and erased when it ends. `options` are those of `tqdm`."""
    stream = progress_stream.get()
    is_shown = stream is not None and stream.isatty()
    return tqdm(items, description, leave=False, file=stream, disable=not is_shown, **options)
