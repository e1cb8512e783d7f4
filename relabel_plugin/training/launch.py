"""Runs AllenNLP's training in this process, without changing the process's global state."""

import json
import logging
import os
import random
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from allennlp.commands.train import train_model
from allennlp.common import Params
from allennlp.common.checks import ConfigurationError
from allennlp.common.params import with_overrides
from allennlp.common.util import SigTermReceived, import_module_and_submodules
from torch.multiprocessing import ProcessRaisedException

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import read_json
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.training.configuration import resolve_config
from relabel_plugin.training.console import InputErrorExit, suppress_allennlp_output
from relabel_plugin.version import __version__

logger = logging.getLogger(__name__)

_WORKER_MODULES = ("relabel_plugin.plugin", "relabel_plugin.cli._worker")


def apply_overrides(config: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    try:
        return with_overrides(config, json.loads(json.dumps(dict(overrides), default=os.fspath)))
    except (ValueError, TypeError) as error:
        raise InputError(f"-o: {error}") from None


def run_training(
    config: dict[str, Any],
    run: RunDirectory,
    recover: bool = False,
    include_package: Sequence[str] = (),
    verbose: bool = True,
) -> None:
    """Requires `relabel_plugin.plugin` to have been imported."""
    existed = run.path.exists()
    is_new = not (existed and any(run.path.iterdir()))
    if not (is_new or recover):
        raise InputError(f"{run} is not empty; choose another directory, or add --recover")
    if recover and not run.config_path.exists():
        raise InputError(f"{run} contains no run to recover")
    try:
        with suppress_allennlp_output(verbose), _preserve_rng_states():
            for name in include_package:
                import_module_and_submodules(name)
            params = Params(_get_recovery_config(config, run) if recover else config)
            train_model(
                params, run.path, recover, include_package=[*_WORKER_MODULES, *include_package]
            )
    except (InputError, ConfigurationError, ProcessRaisedException, TypeError) as error:
        if (message := _extract_user_error_message(error)) is None:
            raise
        if is_new and not run.has_checkpoint():  # so the corrected command can be rerun
            shutil.rmtree(run.path, ignore_errors=True)
            if existed:
                run.path.mkdir(exist_ok=True)
        raise InputError(message) from None
    except SigTermReceived:
        raise KeyboardInterrupt from None
    finally:
        if sys.exception() is not None and not run.is_finished():
            run.archive_path.unlink(missing_ok=True)


def _get_recovery_config(config: dict[str, Any], run: RunDirectory) -> dict[str, Any]:
    """The stored config. It may differ from `config` only if another release started the run."""
    stored_config = run.read_config()
    if not (isinstance(stored_config, dict) and "trainer" in stored_config):
        raise InputError(f"{run.config_path} is not a training config; start a new run")
    stored, current = (Params(resolve_config(c)).as_flat_dict() for c in (stored_config, config))
    if changed := sorted(k for k in stored | current if stored.get(k, ()) != current.get(k, ())):
        path, keys = run.network_config_path, ", ".join(changed)
        if path.exists() and read_json(path)["version"] == __version__:
            raise InputError(f"{run} was started with other values for {keys}")
        logger.warning(f"{run} was started by another release; keeping its values for {keys}")
    return stored_config


@contextmanager
def _preserve_rng_states() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _extract_user_error_message(error: Exception) -> str | None:
    text = " ".join(str(error).split())
    if isinstance(error, ProcessRaisedException):  # the message is a worker's traceback
        return text.partition(f".{InputErrorExit.__name__}: ")[2] or None
    if isinstance(error, TypeError):  # AllenNLP raises it for a setting of the wrong type
        return text if text.startswith("Expected ") else None
    return text.partition(" You should either use the --include-package")[0]
