"""Completing a config after `-o` has been applied to it, and checking its top-level keys.

A shipped config that is evaluated without `train` cannot know whether `-o` will replace the sample.
It therefore gives each value that depends on that as `{"by_data": {variant: value}}`. An override
replaces the whole object, so it holds in every variant.
"""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import write_json
from relabel_plugin.runs.run_directory import EMBEDDER_DIRECTORY, RunDirectory

logger = logging.getLogger(__name__)

_CHOICE_KEY = "by_data"
_LOADER_KEYS = ("data_loader", "validation_data_loader")


def resolve_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config for the files that it names. A resolved config is returned unchanged."""
    config = dict(config)
    if (sample := config.pop("sample", None)) is not None:
        sample = dict(sample)
        models = sample.pop("models", {})
        if config.get("train_data_path") == sample["train"]:
            variant, config["sample"] = "sample", sample
        elif config.get("model") == models.get("sample"):
            variant, config["model"] = "files", models["files"]
        else:
            variant = "files_with_sample_model"
        config = {key: _select_variant(value, variant) for key, value in config.items()}
    for key in _LOADER_KEYS:
        if isinstance(config.get(key), dict):  # `allennlp evaluate` has another default type
            config[key] = {"type": "relabel"} | config[key]
    return config


def store_resolved_config(run: RunDirectory) -> None:
    """Called before archiving, because `allennlp train --recover` rejects a changed config.json."""
    stored = run.read_config()
    config = resolve_config(stored)
    is_usable = "sample" in config and "type" in stored["data_loader"]
    if config != stored and not is_usable:
        write_json(run.config_path, config)


def check_config(config: Mapping[str, Any]) -> None:
    """Reject the settings of a resolved config that a run cannot honor."""
    if EMBEDDER_DIRECTORY not in (config.get("include_in_archive") or ()):
        raise InputError(f'the config needs include_in_archive: ["{EMBEDDER_DIRECTORY}"]')
    for key in _LOADER_KEYS:
        if (loader_type := (config.get(key) or {}).get("type", "relabel")) != "relabel":
            raise InputError(f'{key}.type must be "relabel", not {loader_type!r}')
    if config.get("vocabulary") not in (None, {}, {"type": "empty"}):
        raise InputError(
            'vocabulary must be {type: "empty"}: the labels come from the training file, '
            "and model.embedder builds its own vocabulary"
        )
    if config["trainer"].get("type") != "relabel":
        raise InputError('trainer.type must be "relabel"')
    if config["trainer"].get("use_amp"):
        raise InputError("trainer.use_amp is not supported; set model.precision instead")
    if (sample := config.get("sample")) is not None:
        _check_sample_paths(sample, config)


def find_relabeler_config(config: Mapping[str, Any]) -> Any:
    callbacks = [c for c in config["trainer"].get("callbacks") or () if isinstance(c, dict)]
    relabelers = [c.get("relabeler") for c in callbacks if c.get("type") == "relabel"]
    if len(relabelers) != 1 or relabelers[0] is None:
        raise InputError(
            'trainer.callbacks must contain exactly one {type: "relabel", relabeler: ...}, '
            "beside any others"
        )
    return relabelers[0]


def _check_sample_paths(sample: Mapping[str, str], config: Mapping[str, Any]) -> None:
    paths = {"dev": config.get("validation_data_path"), "test": config.get("test_data_path")}
    if user_paths := {
        name: path for name, path in paths.items() if path and path != sample.get(name)
    }:
        options = " ".join(f"--{name} {path}" for name, path in user_paths.items())
        raise InputError(
            "this run would train on the bundled sample and evaluate on your files; set "
            f"train_data_path too, or run: relabel train {sample['config']} -s DIR --train FILE "
            + options
        )
    logger.warning(
        "No training file was given, so this run uses the bundled SAMPLE in "
        f"{Path(sample['train']).parent.resolve()}, on a short schedule"
    )


def _select_variant(value: Any, variant: str) -> Any:
    """A key whose value is null in `variant` is omitted."""
    if isinstance(value, list):
        return [_select_variant(item, variant) for item in value]
    if not isinstance(value, dict):
        return value
    if _CHOICE_KEY in value:
        return value[_CHOICE_KEY][variant]
    selected = {key: _select_variant(item, variant) for key, item in value.items()}
    return {key: item for key, item in selected.items() if item is not None or value[key] is None}
