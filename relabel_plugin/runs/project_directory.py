"""The directory of a project: the name of every file in it."""

import os
from pathlib import Path

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike
from relabel_plugin.runs.run_directory import RunDirectory


class ProjectDirectory(os.PathLike[str]):
    def __init__(self, path: PathLike) -> None:
        self.path = root = Path(path)
        self.config_path = root / "project.toml"
        self.facts_path = root / "facts.csv"
        self.results_page_path = root / "results.html"
        self.review_path = root / "review.jsonl"
        self.annotated_passages_path = root / "annotated_passages.jsonl"  # by `relabel annotate`
        self.report_path = root / "report.json"
        self.models_directory = models = root / "models"  # all that extraction needs
        self.ner_run = RunDirectory(models / "ner")
        self.facts_run = RunDirectory(models / "facts")
        self.built_config_path = models / "config.json"  # project.toml at the last build
        self.table_directory = models / "table"  # a numbered subdirectory for each copied file
        self.rescorer_path = models / "rescorer.json"  # what the decisions have taught
        self.steps_path = models / "steps.json"  # what each output was computed from
        self.sample_path = models / "training_documents.json"  # their digests
        self.build_directory = build = root / "build"  # everything in it can be rebuilt
        self.documents_path = build / "documents.jsonl"  # the `id` and `text` of each document
        self.records_path = build / "records.jsonl"  # in the same order, with low-scoring facts
        self.embeddings_path = build / "fact_embeddings.npy"  # a row per relation of the records
        self.ner_corpus_path = build / "ner_corpus.jsonl"
        self.ner_arguments_path = build / "ner_arguments.json"  # of the config, for that corpus
        self.facts_corpus_path = build / "facts_corpus.jsonl"
        self.row_usage_path = build / "row_usage.json"  # the rows trained on, and those withheld
        self.cache_path = build / "cache.sqlite"
        self.staging_directory = build / "staging"  # the outputs of an unfinished build
        self.lock_path = build / "build.lock"

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"ProjectDirectory({str(self)!r})"

    def is_project(self) -> bool:
        """A copy of its models alone is also one."""
        return self.config_path.is_file() or self.built_config_path.is_file()

    def check_built(self) -> None:
        if not self.path.is_dir():
            raise InputError(f"{self}: No such directory")
        if not self.built_config_path.is_file():
            if self.is_project():
                raise InputError(f"{self} has no finished build; run: relabel build {self}")
            raise InputError(f"{self} is not a project: it has no {self.config_path.name}")

    def get_runs(self) -> dict[str, RunDirectory]:
        """By task."""
        return {"ner": self.ner_run, "facts": self.facts_run}

    def list_table_paths(self) -> list[Path]:
        """The copies of the table's files that the last build used, in their order."""
        return sorted(self.table_directory.glob("*/*"))

    def list_model_paths(self) -> list[Path]:
        """The files that extraction reads."""
        models = self.ner_run.archive_path, self.facts_run.archive_path, self.rescorer_path
        return [self.built_config_path, *self.list_table_paths(), *filter(Path.exists, models)]

    def list_output_paths(self) -> list[Path]:
        """The top-level files and directories that a build replaces."""
        files = [self.facts_path, self.results_page_path, self.report_path]
        return [*files, self.models_directory, self.build_directory]

    def owns_path(self, path: PathLike) -> bool:
        """Whether the project writes there, so that no input or other output may be there."""
        paths = [*self.list_output_paths(), self.review_path, self.config_path]
        paths.append(self.annotated_passages_path)
        resolved_path = Path(path).resolve()
        return any(resolved_path.is_relative_to(own_path.resolve()) for own_path in paths)
