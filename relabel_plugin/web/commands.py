"""The commands that a review page suggests, for a POSIX shell in any directory."""

import shlex
from itertools import count
from pathlib import Path

from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.run_directory import RunDirectory


def make_run_commands(run: RunDirectory) -> dict[str, str]:
    run = RunDirectory(run.path.resolve())
    corpus = Path(run.read_config()["train_data_path"]).resolve()
    output = _find_unused_path(run.path, "corrected", "".join(corpus.suffixes))
    new_run = _find_unused_path(run.path.parent, f"{run.path.name}-reviewed")
    return _format_commands(
        apply=[run, "--corpus", corpus, "--output", output],
        train=[run.config_path, "-s", new_run, "--verified", run.review_path],
    )


def make_project_commands(project: ProjectDirectory) -> dict[str, str]:
    directory = project.path.resolve()
    output = _find_unused_path(directory, "exported", ".csv")
    return _format_commands(
        build=[directory], export=[directory, "--precision", 0.9, "--output", output]
    )


def _format_commands(**commands: list[object]) -> dict[str, str]:
    return {name: shlex.join(["relabel", name, *map(str, a)]) for name, a in commands.items()}


def _find_unused_path(directory: Path, stem: str, suffix: str = "") -> Path:
    paths = (directory / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(path for path in paths if not path.exists())
