"""Training one of a project's models, or continuing an interrupted run."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relabel_plugin.errors import InputError
from relabel_plugin.runs.run_directory import RunDirectory

logger = logging.getLogger(__name__)


def train_model(
    config_name: str, arguments: Mapping[str, Any], device: str | None, verbose: bool, path: Path
) -> None:
    """`device` is that of torch; by default, training uses the first GPU if there is one."""
    from relabel_plugin.workflows.train import train  # only training needs the extra

    run, options = RunDirectory(path), {**arguments, **_parse_device(device), "verbose": verbose}
    if not run.is_finished() and run.has_checkpoint():
        try:
            train(config_name, run, recover=True, **options)
        except InputError as error:  # as when the project has moved, or the device differs
            logger.warning(f"  Starting the run again: {error}")
    if not run.is_finished():
        shutil.rmtree(run, ignore_errors=True)
        train(config_name, run, **options)
    for checkpoint in run.path.glob("*.th"):  # the archive has the weights
        checkpoint.unlink()


def _parse_device(device: str | None) -> dict[str, list[int]]:
    if device is None:
        return {}
    return {"devices": [-1 if device == "cpu" else int(device.partition(":")[2] or 0)]}
