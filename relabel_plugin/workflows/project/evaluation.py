"""`relabel evaluate PROJECT FILE`: scores against documents with their true entities and facts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.inference.extractor import Extractor
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import Schema
from relabel_plugin.runs.project_config import MIN_STORED_SCORE, read_built_config
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.text.document import Document
from relabel_plugin.text.sources import read_documents

_TARGET_PRECISION = 0.8


class _TrueEntity(msgspec.Struct):
    id: str | int
    mentions: list[tuple[int, int]]
    type: str | None = None


class _Annotation(msgspec.Struct):
    entities: list[_TrueEntity]
    facts: list[tuple[str | int, str, str | int]]


class _Prediction(NamedTuple):
    score: float
    relation: str
    is_correct: bool


class ExtractionScorer:
    """A fact is correct if its head and tail are names of the two true entities, in any case.

    Further predictions of one true fact are ignored. A symmetric fact counts once, in either
    direction. An entity mention is correct if its span and its type are.
    """

    def __init__(self, schema: Schema) -> None:
        self._symmetric = {name for name, entry in schema.relations.items() if entry.symmetric}
        self._predictions: list[_Prediction] = []
        self._fact_counts, self._mention_counts = Counter[str](), Counter[str]()

    def add_document(self, document: Document, record: Record) -> None:
        """`document.metadata` has the true `entities` and `facts`."""
        annotation = _parse_annotation(document)
        ids_by_name, true_spans = defaultdict(set), set()
        for entity in annotation.entities:
            for start, end in entity.mentions:
                ids_by_name[_normalize_name(document.text[start:end])].add(entity.id)
                true_spans.add((start, end, entity.type))
        spans = {(entity["start"], entity["end"], entity["type"]) for entity in record["entities"]}
        counts = {"correct": spans & true_spans, "predicted": spans, "true": true_spans}
        self._mention_counts.update({name: len(items) for name, items in counts.items()})

        true_facts = {self._make_key(*fact) for fact in annotation.facts}
        self._fact_counts.update(relation for _, relation, _ in true_facts)
        unmatched = set(true_facts)
        for fact in sorted(record["relations"], key=lambda fact: -fact["score"]):
            heads, tails = (ids_by_name[_normalize_name(fact[role])] for role in ("head", "tail"))
            keys = {self._make_key(h, fact["relation"], t) for h in heads for t in tails}
            if matches := keys & unmatched:
                unmatched.remove(min(matches))
            if matches or keys.isdisjoint(true_facts):
                self._predictions.append(
                    _Prediction(fact["score"], fact["relation"], bool(matches))
                )

    def compute_scores(self, min_score: float) -> dict[str, Any]:
        """Precision, recall and F1 are at `min_score`; the others cover the whole ranking."""
        if not (fact_count := self._fact_counts.total()):
            raise InputError("the documents have no true facts")
        ranking = sorted(self._predictions, key=lambda prediction: -prediction.score)
        is_correct = np.array([prediction.is_correct for prediction in ranking], bool)
        hits, ranks = is_correct.cumsum(), np.arange(1, len(ranking) + 1)
        precise_hits = hits[hits >= _TARGET_PRECISION * ranks]
        mention_counts = (self._mention_counts[key] for key in ("correct", "predicted", "true"))
        return self._score_predictions(ranking, min_score, fact_count) | {
            "best_f1": float((2 * hits / (ranks + fact_count)).max(initial=0)),
            "average_precision": float((hits / ranks)[is_correct].sum() / fact_count),
            "recall_at_80_precision": float(precise_hits.max(initial=0) / fact_count),
            **{f"entity_{k}": v for k, v in _compute_f1(*mention_counts).items()},
        }

    def compute_relation_scores(self, min_score: float) -> list[dict[str, Any]]:
        groups: dict[str, list[_Prediction]] = {relation: [] for relation in self._fact_counts}
        for prediction in self._predictions:
            groups.setdefault(prediction.relation, []).append(prediction)
        return [
            {"label": name} | self._score_predictions(group, min_score, self._fact_counts[name])
            for name, group in sorted(groups.items())
        ]

    def list_relations(self) -> list[str]:
        return sorted(self._fact_counts)

    def _make_key(self, head: str | int, relation: str, tail: str | int) -> tuple[str, str, str]:
        ids = [str(head), str(tail)]
        first, second = sorted(ids) if relation in self._symmetric else ids
        return first, relation, second

    @staticmethod
    def _score_predictions(
        predictions: Iterable[_Prediction], min_score: float, true_count: int
    ) -> dict[str, Any]:
        results = [each.is_correct for each in predictions if each.score >= min_score]
        return {"support": true_count} | _compute_f1(sum(results), len(results), true_count)


def evaluate_project(
    project: PathLike,
    file: PathLike,
    *,
    min_score: float | None = None,
    by_class: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """min_score: for precision, recall and F1; by default, the project's.

    options: `device` and `include_package`.
    """
    check_range("min_score", min_score, 0, 1)
    config = read_built_config(ProjectDirectory(project))
    min_score = config.min_score if min_score is None else min_score
    extractor = Extractor(project=project, min_score=min(min_score, MIN_STORED_SCORE), **options)
    scorer = ExtractionScorer(config.schema)
    for document, record in extractor.extract_documents(_read_true_documents(file)):
        scorer.add_document(document, record)
    scores = scorer.compute_scores(min_score)
    if unknown_labels := [r for r in scorer.list_relations() if r not in config.schema.relations]:
        scores["unknown_labels"] = unknown_labels
    if by_class:
        scores["classes"] = scorer.compute_relation_scores(min_score)
    return scores


def _read_true_documents(file: PathLike) -> Iterator[Document]:
    for document in read_documents(file):
        if document.error is not None:
            raise InputError(document.error)
        _parse_annotation(document)  # fails before any model is run
        yield document


def _parse_annotation(document: Document) -> _Annotation:
    origin = f"document {document.id!r}"
    try:
        annotation = msgspec.convert(document.metadata, _Annotation)
    except msgspec.ValidationError as error:
        raise InputError(f"{origin}: expected its true `entities` and `facts`: {error}") from None
    ids = {entity.id for entity in annotation.entities}
    for head, relation, tail in annotation.facts:
        if not {head, tail} <= ids:
            raise InputError(
                f"{origin}: the fact {[head, relation, tail]} has an unknown entity id"
            )
    for start, end in (span for entity in annotation.entities for span in entity.mentions):
        if not 0 <= start < end <= len(document.text):
            raise InputError(f"{origin}: the mention [{start}, {end}] is outside of its text")
    return annotation


def _normalize_name(name: str) -> str:
    return "".join(name.casefold().split()).rstrip(".")


def _compute_f1(correct_count: int, predicted_count: int, true_count: int) -> dict[str, float]:
    return {
        "precision": correct_count / max(predicted_count, 1),
        "recall": correct_count / max(true_count, 1),
        "f1": 2 * correct_count / max(predicted_count + true_count, 1),
    }
