"""Finding and evaluating Jsonnet configs, and checking that training is installed."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypedDict

from relabel_plugin.errors import InputError
from relabel_plugin.training.configuration import resolve_config

FilePath = str | os.PathLike[str]

COMPARED_RELABELERS = ("none", "automatic", "soft_label", "posterior")  # by default
RELABELERS = (*COMPARED_RELABELERS, "clsc", "positive_unlabeled")
_CONFIG_DIRECTORY = Path(str(files("relabel_plugin.training_configs")))
_PATH_ARGUMENTS = ("train", "dev", "test", "verified", "vectors", "type_mapping")


class ConfigArguments(TypedDict, total=False):
    """The arguments of the shipped configs, which docs/configs.md describes."""

    train: FilePath
    dev: FilePath
    test: FilePath
    verified: FilePath | list[FilePath]
    vectors: FilePath
    transformer: FilePath
    pretrained: FilePath
    feature_cache: FilePath
    seed: int
    relabeler: str
    relabeler_options: dict[str, Any]
    epochs: int
    batch_size: int
    learning_rate: float
    patience: int
    precision: str
    devices: list[int]
    layout: str
    spans: str
    language: str
    tag_names: list[str] | str
    tag_column: str | int
    max_set_aside: float
    type_mapping: dict[str, str] | FilePath
    na_label: str
    schema: dict[str, Any]
    dev_share: float


def check_training_installed() -> None:
    """AllenNLP cannot be a declared dependency, because it caps torch below 1.13."""
    is_installed = find_spec("allennlp") and find_spec("_jsonnet")
    if not is_installed or int(version("transformers").partition(".")[0]) > 4:
        pip = f"{shlex.quote(sys.executable)} -m pip install"
        raise InputError(
            "training needs AllenNLP and the [train] extra. Install them with:\n"
            f"{pip} 'relabel_plugin[train]'\n{pip} --no-deps allennlp==2.10.1"
        )


def list_shipped_configs() -> list[str]:
    return sorted(path.stem for path in _CONFIG_DIRECTORY.glob("*.jsonnet"))


def evaluate_config(name: FilePath, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return resolve_config(call_config(name, arguments))


def call_config(name: FilePath, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Call the config's function. It can import "training_configs/..." from any directory."""
    shipped = list_shipped_configs()
    path = _CONFIG_DIRECTORY / f"{name}.jsonnet" if name in shipped else Path(name)
    if not path.is_file():
        raise InputError(f"{name} is neither a file nor one of: {', '.join(shipped)}")
    values = (
        f"{k}={json.dumps(_resolve_path(k, v), default=os.fspath)}" for k, v in arguments.items()
    )
    error = "error 'it takes no arguments; set them in the file or with -o'"
    plain_config = error if arguments else "config"
    if list(arguments) == ["verified"]:  # a run's config.json, trained again after its review
        verified = json.dumps(_resolve_path("verified", arguments["verified"]), default=os.fspath)
        plain_config = f"config + {{verified_path: {verified}}}"
    return evaluate_jsonnet(
        f"local config = import {json.dumps(str(path.resolve()))}; if std.isFunction(config) "
        f"then config({', '.join(values)}) else {plain_config}",
        origin=str(name),
    )


def evaluate_jsonnet(code: str, origin: str) -> Any:
    check_training_installed()
    import _jsonnet

    try:
        root = str(_CONFIG_DIRECTORY.parent)
        return json.loads(
            _jsonnet.evaluate_snippet("", code, jpathdir=root, ext_vars=dict(os.environ))
        )
    except RuntimeError as error:
        cause = str(error).splitlines()[0].partition("ERROR: ")[2]
        raise InputError(f"{origin}: {cause}") from None


def _resolve_path(name: str, value: Any) -> Any:
    """Paths are stored as absolute, so that they are valid from any working directory."""
    if name == "verified" and isinstance(value, list):
        paths = [_resolve_path(name, path) for path in value]
        return paths[0] if len(paths) == 1 else paths
    if name in _PATH_ARGUMENTS and isinstance(value, str | os.PathLike):
        if Path(value).exists():
            return Path(value).resolve()
        if name != "vectors":  # which may name a spaCy pipeline
            raise InputError(f"{value}: No such file or directory")
    return value
