"""The first steps of a build: project.toml, the table and the documents."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from relabel_plugin.errors import InputError
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.runs.project_config import ProjectConfig, read_built_config
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.workflows.project.config_file import ConfigFile
from relabel_plugin.workflows.project.inputs import (
    copy_table,
    list_document_files,
    make_entries,
    resolve_entries,
    write_documents,
)
from relabel_plugin.workflows.project.schema_draft import draft_schema, list_draft_warnings
from relabel_plugin.workflows.project.steps import StepRunner, compute_file_digest


class Inputs(NamedTuple):
    config: ProjectConfig
    table: KnowledgeBase
    table_paths: list[Path] | None  # `None` if the project's own copy stands in
    text_paths: list[Path] | None


def read_inputs(
    project: ProjectDirectory, file: ConfigFile, runner: StepRunner, notify: Callable[[str], None]
) -> Inputs:
    """Reads the table, and completes the schema from it. Nothing is written."""
    locate_paths = partial(_locate_paths, project, file, runner.previous_location, notify)
    table_paths = locate_paths("kb", project.table_directory)
    text_paths = locate_paths("text", project.documents_path)
    config = file.parse()
    paths = project.list_table_paths() if table_paths is None else table_paths
    table = KnowledgeBase.from_files(paths, config.columns, config.language, prefer_facts=True)
    draft = draft_schema(table, config.language)
    for warning in table.list_warnings() + list_draft_warnings(draft):
        notify(warning)
    config = file.add_draft(draft, _describe_rows(table))
    if project.is_project() and file.added_keys:
        notify(f"Added to {project.config_path}: {', '.join(file.added_keys)}")
    return Inputs(config, table, table_paths and list(map(Path, table.skipped_rows)), text_paths)


def copy_inputs(
    project: ProjectDirectory, inputs: Inputs, runner: StepRunner, notify: Callable[[str], None]
) -> None:
    if (paths := inputs.table_paths) is not None:
        files = [[ascii(path.name), compute_file_digest([path])] for path in paths]
        write_table = partial(copy_table, paths)
        runner.run_step(
            "Copying the table", {"files": files}, [project.table_directory], write_table
        )
    if inputs.text_paths:
        listing = list_document_files(inputs.text_paths, inputs.table_paths or [], project)
        files = [[name, compute_file_digest([path])] for path, name in listing.files]
        runner.run_step(
            "Reading the documents",
            {"files": files, "text_column": inputs.config.text_column},
            [project.documents_path],
            partial(write_documents, listing, inputs.config.text_column, notify),
        )


def _locate_paths(
    project: ProjectDirectory,
    file: ConfigFile,
    previous_location: str,
    notify: Callable[[str], None],
    key: str,
    copy_path: Path,
) -> list[Path] | None:
    """The paths of `key`, or `None` if they are gone and the copy of the last build serves."""
    if not (entries := getattr(file.parse(), key)):
        if key == "text":
            raise InputError(f"{project} needs --text, or `text` in {project.config_path.name}")
        return []  # a review can supply the examples
    paths = resolve_entries(entries, project)
    if previous_location:  # the project may have moved without its inputs
        pairs = zip(paths, resolve_entries(entries, previous_location), strict=True)
        found = [old if old.exists() and not new.exists() else new for new, old in pairs]
        if found != paths and all(map(Path.exists, found)):
            file.set_option(key, make_entries(paths := found, project))
    for path in filter(project.owns_path, paths):
        raise InputError(f"{key}: a build replaces {path}; copy it out of the project first")
    if not (missing := [path for path in paths if not path.exists()]):
        return paths
    has_copy = copy_path.exists() and project.built_config_path.exists()
    if len(missing) == len(paths) and has_copy and _is_unchanged(project, file.parse(), key):
        notify(f"{missing[0]} is missing, so the project's copy is used; --{key} names new paths")
        return None
    raise InputError(f"{project.config_path}: {key}: {missing[0]}: No such file or directory")


def _is_unchanged(project: ProjectDirectory, config: ProjectConfig, key: str) -> bool:
    built_config, keys = read_built_config(project), [key, *["text_column"] * (key == "text")]
    return all(getattr(built_config, each) == getattr(config, each) for each in keys)


def _describe_rows(table: KnowledgeBase) -> dict[str, str]:
    """For each relation, the number of its rows and an example."""
    names = table.get_primary_names()
    counts = Counter(relation for relations in table.facts.values() for relation in relations)
    pairs = {name: pair for pair, relations in reversed(table.facts.items()) for name in relations}
    return {
        relation: f"{counts[relation]:,} rows, such as: {names[head]:.30} ... {names[tail]:.30}"
        for relation, (head, tail) in pairs.items()
    }
