"""`relabel predict`."""

from collections.abc import Callable, Iterable
from typing import Any

from relabel_plugin.errors import InputError, InvalidExampleError
from relabel_plugin.inference.archive import load
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record
from relabel_plugin.io.skipped_rows import MAX_SKIPPED_FRACTION
from relabel_plugin.tasks.predictor import LineErrors, Predictor


def predict(
    model: PathLike,
    file: PathLike,
    *,
    layout: str | None = None,
    spans: str = "standard",
    device: str = "cpu",
    max_set_aside: float = MAX_SKIPPED_FRACTION,
    include_package: Iterable[str] = (),
    **reader_options: Any,
) -> list[Record]:
    """The predictions for a file. An unusable example has an `error` key instead of a label.

    Raises `InputError` for a malformed line, or if over `max_set_aside` of the rows are unusable.
    """
    predictions: list[Record] = []
    predictor = load(model, device, include_package)
    stream_predictions(
        predictor, file, predictions.append, layout, spans, max_set_aside, **reader_options
    )
    return predictions


def stream_predictions(
    predictor: Predictor,
    file: PathLike,
    write_prediction: Callable[[Record], object],
    layout: str | None = None,
    spans: str = "standard",
    max_set_aside: float = MAX_SKIPPED_FRACTION,
    **reader_options: Any,
) -> str | None:
    """Writes every prediction before it raises. Returns a warning if any row was unusable."""
    errors: LineErrors = []
    row_count = 0
    reader_options |= {"layout": layout, "spans": spans}
    for prediction in predictor.predict_file(file, errors=errors, **reader_options):
        write_prediction(prediction)
        row_count += predictor.count_input_rows(prediction)
    if not errors:
        return None
    malformed = [(n, error) for n, error in errors if not isinstance(error, InvalidExampleError)]
    line_number, error = (malformed or errors)[0]
    message = f"{file}:{line_number}: {error}. {len(errors):,} outputs have an `error`"
    if malformed or len(errors) > max_set_aside * row_count:
        raise InputError(message)
    return message
