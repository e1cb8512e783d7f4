"""The directory of a project: the name of every file in it."""

import os
from pathlib import Path

from relabel_plugin.io.files import PathLike
from relabel_plugin.runs.run_directory import RunDirectory


class ProjectDirectory(os.PathLike[str]):
    def __init__(self, path: PathLike) -> None:
        self.path = root = Path(path)
        self.config_path = root / "project.toml"
        self.facts_path = root / "facts.csv"
        self.results_page_path = root / "results.html"
        self.review_path = root / "review.jsonl"
        self.ner_run = RunDirectory(root / "models" / "ner")
        self.facts_run = RunDirectory(root / "models" / "facts")
        self.build_directory = build = root / "build"  # everything in it can be rebuilt
        self.documents_path = build / "documents.jsonl"  # the `id` and `text` of each document
        self.records_path = build / "records.jsonl"  # in the same order, with low-scoring facts
        self.embeddings_path = build / "fact_embeddings.npy"  # a row per relation of the records

    def __fspath__(self) -> str:
        return str(self.path)

    def is_project(self) -> bool:
        return self.config_path.is_file()
