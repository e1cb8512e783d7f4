"""Extraction with a project's models: entities, and then the facts of whole documents."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from relabel_plugin.formats.fact_records import group_entities
from relabel_plugin.inference.entities import EntityFinder
from relabel_plugin.inference.portable_model import PortableModel
from relabel_plugin.inference.rescorer import Rescorer
from relabel_plugin.io.records import Record
from relabel_plugin.kb.fact_index import Argument, FactIndex
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.runs.project_config import (
    MIN_STORED_SCORE,
    ProjectConfig,
    read_built_config,
    read_built_table,
)
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.run_directory import RunDirectory


class ProjectPipeline:
    """A build adds each model once it is trained. One that has no examples is absent."""

    def __init__(
        self,
        config: ProjectConfig,
        knowledge_base: KnowledgeBase,
        device: str | None = None,
        include_package: Iterable[str] = (),
    ) -> None:
        self.knowledge_base, self.schema = knowledge_base, config.schema
        self.language, self._ignore_case = config.language, config.ignore_case
        self.min_score = config.min_score
        self._rescorer = Rescorer()
        self._options = device, tuple(include_package)
        self.models: dict[str, PortableModel] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_finder"}

    @classmethod
    def from_project(
        cls, project: ProjectDirectory, min_score: float | None, **options: Any
    ) -> Self:
        self = cls(read_built_config(project), read_built_table(project), **options)
        self.min_score = self.min_score if min_score is None else min_score
        for task, run in project.get_runs().items():
            self.add_model(task, run)
        self._rescorer = Rescorer.load(project.rescorer_path)
        return self

    @cached_property
    def fact_index(self) -> FactIndex:
        return FactIndex(self.knowledge_base, self.schema, self.language)

    def add_model(self, task: str, run: RunDirectory) -> None:
        if not (run.archive_path.exists() or run.config_path.exists()):
            return
        self.models[task] = PortableModel.from_path(run, task, str(run), *self._options)

    def extract_batch(self, texts: Sequence[str]) -> list[Record]:
        entities = self.find_entities(texts)
        results = self.find_relations(texts, entities, min(self.min_score, MIN_STORED_SCORE))
        records = []
        for mentions, (relations, embeddings) in zip(entities, results, strict=True):
            record = {"entities": mentions, "relations": relations}
            record = self._rescorer.rescore_record(record, embeddings, self.schema)
            record["relations"] = [r for r in record["relations"] if r["score"] >= self.min_score]
            records.append(record)
        return records

    def find_entities(self, texts: Sequence[str]) -> list[list[Record]]:
        return self._finder.find_entities(texts)

    def find_relations(
        self, texts: Sequence[str], entities: Sequence[list[Record]], min_score: float
    ) -> list[tuple[list[Record], np.ndarray]]:
        """For each text, the `relations` of its record and their embeddings."""
        if "facts" not in self.models:
            return [([], np.zeros((0, 0), np.float16)) for _ in texts]
        records = [
            {"text": text, "entities": group_entities(mentions), "language": self.language}
            for text, mentions in zip(texts, entities, strict=True)
        ]
        results = self.models["facts"].get_predictor().find_facts(records, min_score)
        return [
            (self._serialize_facts(facts, mentions), embeddings)
            for mentions, (facts, embeddings) in zip(entities, results, strict=True)
        ]

    @cached_property
    def _finder(self) -> EntityFinder:
        ner = self.models["ner"].get_predictor() if "ner" in self.models else None
        options: dict[str, Any] = {"language": self.language, "ignore_case": self._ignore_case}
        return EntityFinder(ner, self.knowledge_base, self.schema, **options)

    def _serialize_facts(self, facts: list[Record], mentions: list[Record]) -> list[Record]:
        """An entity is named by its first mention."""
        firsts = {str(mention["entity"]): mention for mention in reversed(mentions)}
        return [self._serialize_fact(f, firsts[f["head"]], firsts[f["tail"]]) for f in facts]

    def _serialize_fact(self, fact: Record, head: Record, tail: Record) -> Record:
        head_argument, tail_argument = (Argument(m["kb_ids"], m.get("value")) for m in (head, tail))
        return {
            "head": head["text"],
            "relation": fact["relation"],
            "tail": tail["text"],
            "score": fact["score"],
            "head_type": head["type"],
            "tail_type": tail["type"],
            "head_entity": head["entity"],
            "tail_entity": tail["entity"],
            "head_ids": head["kb_ids"],
            "tail_ids": tail["kb_ids"],
            "new": not self.fact_index.has_fact(head_argument, fact["relation"], tail_argument),
            "evidence": fact["evidence"],
        }
