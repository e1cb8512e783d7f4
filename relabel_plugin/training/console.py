"""What a training run writes to the console. AllenNLP's own messages go to the log file."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from relabel_plugin.errors import InputError
from relabel_plugin.io.progress import progress_stream


class InputErrorExit(InputError, SystemExit):
    """If it is not caught, Python prints the message and exits with 1, without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = f"error: {message}"


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Wraps the code that AllenNLP's commands call."""
    try:
        yield
    except InputError as error:
        raise InputErrorExit(str(error)) from None


@contextmanager
def suppress_allennlp_output(verbose: bool) -> Iterator[None]:
    """Discard console output except, if `verbose`, this package's log messages and progress bar.

    On exit, restore the logging configuration and `sys.excepthook`, which AllenNLP replaces.
    """
    loggers = [logging.getLogger(name) for name in (None, "tqdm", "relabel_plugin")]
    states = [(logger, logger.handlers[:], logger.level) for logger in loggers]
    excepthook, token = sys.excepthook, progress_stream.set(sys.stderr if verbose else None)
    if verbose:
        loggers[-1].addHandler(logging.StreamHandler(sys.stderr))
    try:
        with (
            open(os.devnull, "w") as devnull,
            redirect_stdout(devnull),
            redirect_stderr(devnull),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", category=FutureWarning, module="allennlp")
            warnings.showwarning = lambda message, *_: loggers[-1].warning(str(message))
            yield
    finally:
        for logger, handlers, level in states:
            for handler in set(logger.handlers) - set(handlers):
                handler.close()
            logger.handlers[:] = handlers
            logger.setLevel(level)
        sys.excepthook = excepthook
        progress_stream.reset(token)
