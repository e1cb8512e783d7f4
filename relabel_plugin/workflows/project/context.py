"""What the steps of one build share."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from tqdm import tqdm

from relabel_plugin.inference.project_pipeline import ProjectPipeline
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.runs.project_config import ProjectConfig
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.text.document import Document
from relabel_plugin.workflows.project.inputs import read_stored_documents
from relabel_plugin.workflows.project.result_cache import ResultCache
from relabel_plugin.workflows.project.sampling import Candidate
from relabel_plugin.workflows.project.steps import StepRunner, compute_digest
from relabel_plugin.workflows.project_review.hooks import ProjectDecisions

Item = TypeVar("Item")


@dataclass
class BuildContext:
    project: ProjectDirectory
    config: ProjectConfig
    table: KnowledgeBase
    runner: StepRunner
    cache: ResultCache
    notify: Callable[[str], None]
    device: str | None
    verbose: bool
    model_digests: dict[str, str] = field(default_factory=dict)  # by task, once trained

    @cached_property
    def pipeline(self) -> ProjectPipeline:
        return ProjectPipeline(self.config, self.table, self.device)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """One for each document."""
        return [Candidate(compute_digest(d.text), len(d.text)) for d in self.iter_documents()]

    @cached_property
    def decisions(self) -> ProjectDecisions:
        """The review as it is at the first use. A build never writes to it."""
        documents = ({"id": each.id, "text": each.text} for each in self.iter_documents())
        arguments = self.table, self.config.schema, self.config.language
        return ProjectDecisions(self.project.review_path, documents, *arguments)

    @cached_property
    def matching_inputs(self) -> dict[str, Any]:
        """What determines the matches of the table's names and rows in a text."""
        table, config = self.table, self.config
        parts = table.names, table.types.items(), table.facts.items()
        return {
            "table": compute_digest(list(map(sorted, parts))),
            "matching options": [config.language, config.ignore_case],
            "types": config.types,
        }

    def get_entity_inputs(self) -> dict[str, Any]:
        return self.matching_inputs | {"NER model": self.model_digests["ner"]}

    def get_relation_inputs(self) -> dict[str, Any]:
        inputs = {"facts model": self.model_digests["facts"], "schema": self.config.schema}
        return self.get_entity_inputs() | inputs

    def iter_documents(self, digests: Collection[str] | None = None) -> Iterator[Document]:
        """All of them, or the reviewed ones and those whose text has one of `digests`."""
        for document in read_stored_documents(
            self.runner.locate_output(self.project.documents_path)
        ):
            if (
                digests is None
                or compute_digest(document.text) in digests
                or str(document.id) in self.decisions.document_ids
            ):
                yield document

    def iter_entities(
        self, documents: Iterable[Document]
    ) -> Iterator[tuple[Document, list[Record]]]:
        def find_entities(batch: list[Document]) -> list[list[Record]]:
            self.load_model("ner")
            return self.pipeline.find_entities([document.text for document in batch])

        return self.cache.map_documents(self.get_entity_inputs(), documents, find_entities)

    def load_model(self, task: str) -> None:
        """Called on first use, so that a build with nothing to do does not import torch."""
        if task not in self.pipeline.models:
            path = self.runner.locate_output(self.project.get_runs()[task])
            self.pipeline.add_model(task, RunDirectory(path))

    def show_progress(self, items: Iterable[Item], total: int) -> Iterator[Item]:
        """With the time left, on a terminal."""
        is_disabled = None if self.verbose else True
        yield from tqdm(
            items, total=total, unit=" documents", smoothing=0, leave=False, disable=is_disabled
        )
