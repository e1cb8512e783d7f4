"""`relabel build`."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from filelock import FileLock, Timeout

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.io.files import PathLike, read_json, write_json
from relabel_plugin.kb.knowledge_base import Paths
from relabel_plugin.runs.project_config import MIN_STORED_SCORE
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.text.language import check_language
from relabel_plugin.workflows.project.config_file import ConfigFile
from relabel_plugin.workflows.project.context import BuildContext
from relabel_plugin.workflows.project.inputs import make_entries
from relabel_plugin.workflows.project.preparation import copy_inputs, read_inputs
from relabel_plugin.workflows.project.report import BuildReport
from relabel_plugin.workflows.project.result_cache import ResultCache
from relabel_plugin.workflows.project.result_steps import (
    extract_records,
    learn_from_decisions,
    write_results,
)
from relabel_plugin.workflows.project.steps import StepRunner
from relabel_plugin.workflows.project.training_steps import choose_sample, train_facts, train_ner


class BuildResult(NamedTuple):
    project: ProjectDirectory
    executed_steps: list[str]  # the others were up to date
    report: BuildReport | None  # `None` for a draft

    @property
    def facts_path(self) -> Path:
        return self.project.facts_path

    def __fspath__(self) -> str:
        return os.fspath(self.project)


def build(
    project: PathLike,
    kb: Paths | None = None,
    text: Paths | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    text_column: str | None = None,
    language: str | None = None,
    ignore_case: bool | None = None,
    pretrained: PathLike | None = None,
    min_score: float | None = None,
    draft: bool = False,
    retrain: bool = False,
    device: str | None = None,
    verbose: bool = True,
    print_message: Callable[[str], None] | None = None,
) -> BuildResult:
    """Train models from a table and documents, and extract the documents' facts.

    The arguments up to `min_score` are stored in project.toml, and default to its values.

    pretrained: a Hugging Face model or its directory, or "none" to train from scratch.
    draft: only write project.toml, so that the schema can be edited before any training.
    retrain: also for a few changed documents, or for new decisions.
    device: by default, a GPU if there is one.
    print_message: gets each line of progress if `verbose`; by default, they go to stderr.
    """
    directory = ProjectDirectory(project)
    check_range("min_score", min_score, MIN_STORED_SCORE, 1)
    check_language(language or "en")
    if device is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    if pretrained not in (None, "none") and Path(pretrained).is_dir():
        pretrained = Path(pretrained).resolve()
    options: dict[str, Any] = {
        "kb": kb and make_entries(kb, directory),
        "text": text and make_entries(text, directory),
        "columns": dict(columns) if columns else None,
        "text_column": text_column,
        "language": language,
        "ignore_case": ignore_case,
        "pretrained": pretrained and os.fspath(pretrained),
        "min_score": min_score,
    }
    file = ConfigFile(directory, {key: v for key, v in options.items() if v is not None})
    notify = (print_message or partial(print, file=sys.stderr)) if verbose else lambda _: None
    with _lock_project(directory, notify):
        runner = StepRunner(directory, notify)
        inputs = read_inputs(directory, file, runner, notify)
        if draft:
            file.save()
            return BuildResult(directory, [], None)
        if not inputs.config.schema.relations:
            raise InputError(
                "there is no relation to extract: give --kb a table with the columns head, "
                f"relation and tail, or add a [relations.NAME] to {directory.config_path} "
                "(--draft writes that file)"
            )
        copy_inputs(directory, inputs, runner, notify)
        file.save()
        with closing(ResultCache(directory.cache_path)) as cache:
            arguments = inputs.config, inputs.table, runner, cache, notify, device, verbose
            _run_steps(BuildContext(directory, *arguments), retrain)
        report = msgspec.convert(read_json(directory.report_path), BuildReport)
    return BuildResult(directory, runner.executed_steps, report)


def _run_steps(context: BuildContext, retrain: bool) -> None:
    sample = choose_sample(context, retrain)
    train_ner(context, sample)
    train_facts(context, sample)
    records_digest = extract_records(context)
    write_results(context, records_digest, learn_from_decisions(context, records_digest))
    context.runner.run_step(
        "Storing the settings",
        {"project.toml": context.config},
        [context.project.built_config_path],
        partial(write_json, content=context.config),
        is_quiet=True,
    )
    context.runner.publish()


@contextmanager
def _lock_project(project: ProjectDirectory, notify: Callable[[str], None]) -> Iterator[None]:
    """Creates the directory, and removes it again if the build fails before it has any content."""
    if project.path.is_file():
        raise InputError(f"{project} is a file; name the project's directory")
    if not (project.is_project() or project.steps_path.exists()):
        paths = {*project.list_output_paths(), project.documents_path, project.records_path}
        for path in sorted(filter(Path.exists, paths - {project.build_directory})):
            raise InputError(f"a build would replace {path}; choose another directory")
    is_new = not project.path.exists()
    project.build_directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(project.lock_path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        notify(f"Waiting for another build of {project}")
        lock.acquire()
    try:
        yield
    finally:
        if is_new and os.listdir(project) == [project.build_directory.name]:
            shutil.rmtree(project, ignore_errors=True)
        lock.release()
