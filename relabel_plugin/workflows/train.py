"""`relabel train`."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from relabel_plugin.io.files import PathLike
from relabel_plugin.nn.registry import import_plugins
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.training.configuration import resolve_config
from relabel_plugin.workflows.configs import ConfigArguments, call_config, evaluate_jsonnet

Overrides = Mapping[str, Any] | str | None


def train(
    config: PathLike,
    serialization_dir: PathLike,
    *,
    overrides: Overrides = None,
    recover: bool = False,
    include_package: Sequence[str] = (),
    verbose: bool = True,
    **arguments: Unpack[ConfigArguments],
) -> RunDirectory:
    """Train a model and correct the training labels.

    config: the name of a shipped config, or a Jsonnet file. It is called with `arguments`.
    overrides: values by dotted config key, as a mapping or as Jsonnet text.
    include_package: modules that register custom components.
    verbose: whether to report progress on stderr.
    """
    run = RunDirectory(serialization_dir)
    train_config(build_config(config, arguments, overrides), run, recover, include_package, verbose)
    return run


def build_config(name: PathLike, arguments: Mapping[str, Any], overrides: Overrides) -> dict:
    config = call_config(name, arguments)
    if overrides:
        values = evaluate_jsonnet(overrides, "-o") if isinstance(overrides, str) else overrides
        config = _import_launcher().apply_overrides(config, values)
    return resolve_config(config)


def train_config(
    config: dict[str, Any],
    run: RunDirectory,
    recover: bool = False,
    include_package: Sequence[str] = (),
    verbose: bool = True,
) -> None:
    packages = [include_package] if isinstance(include_package, str) else list(include_package)
    import_plugins(packages)
    _import_launcher().run_training(config, run, recover, packages, verbose)


def _import_launcher() -> Any:
    """Deferred, so that an invalid config is reported before the slow import of AllenNLP."""
    import relabel_plugin.plugin  # noqa: F401
    from relabel_plugin.training import launch

    return launch
