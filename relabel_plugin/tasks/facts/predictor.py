"""Prediction of the facts between the given entities of documents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from relabel_plugin.corpus.arrays import lengths_to_offsets
from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.io.records import ParsedLine, Record, omit_keys
from relabel_plugin.kb.schema import RelationSchema
from relabel_plugin.tasks.facts.builder import PairCorpusBuilder
from relabel_plugin.tasks.facts.corpus import PairCorpus
from relabel_plugin.tasks.facts.evidence import Occurrences
from relabel_plugin.tasks.predictor import LineErrors, RecordPredictor, make_error_record

MIN_SCORE = 0.02  # of the facts in a prediction
_DENIAL_FACTOR = 0.1  # for the score of a fact that the text denies or only supposes
_ENTITY_EXPONENT = 0.5  # of the scores of both entities, in that of a fact
_ANY_TYPES = RelationSchema("")
_LABEL_KEYS = ("facts", "verified", "original_facts")


@dataclass(frozen=True)
class ScoredFact:
    head: str  # the entity's `id`
    relation: str
    tail: str
    score: float
    evidence: list[Record]  # sentences, the most important first


class DocumentFacts(NamedTuple):
    facts: list[Record]  # with the keys of `ScoredFact`, in descending order of score
    embeddings: np.ndarray  # (facts, hidden_size), float16


class _Candidate(NamedTuple):
    example_index: int
    relation: str
    score: float
    occurrences: Occurrences
    embedding: np.ndarray


class FactPredictor(RecordPredictor[list[ScoredFact]]):
    """A fact's score is its highest in any window and, if it is symmetric, either direction."""

    records_per_chunk = 64

    def predict_text(self, text: str, entities: Sequence[Record]) -> list[ScoredFact]:
        """Each of `entities` has an `id`, the character ranges of its `mentions`, and a `type`."""
        return self.predict({"text": text, "entities": list(entities)})

    def find_facts(self, records: Sequence[Record], min_score: float) -> list[DocumentFacts]:
        """For valid records. The results include the embeddings."""
        builder = self._make_builder()
        for number, record in enumerate(records, 1):
            builder.add_record(number, record)
        return self._collect_facts(builder.build(), min_score)

    def count_input_rows(self, prediction: Record) -> int:
        return 1

    def _predict_chunk(self, lines: list[ParsedLine], errors: LineErrors) -> list[Record]:
        builder, outputs, valid_outputs = self._make_builder(), [], []
        for number, record in lines:
            try:
                if isinstance(record, MalformedRecordError):
                    raise record
                builder.add_record(number, output := omit_keys(record, _LABEL_KEYS))
                valid_outputs.append(output)
            except MalformedRecordError as error:
                output = make_error_record(number, error, errors)
            outputs.append(output)
        results = self._collect_facts(builder.build(), MIN_SCORE)
        for output, result in zip(valid_outputs, results, strict=True):
            output["relations"] = result.facts
        return outputs

    def _make_result(self, prediction: Record) -> list[ScoredFact]:
        return [ScoredFact(**fact) for fact in prediction["relations"]]

    def _make_builder(self) -> PairCorpusBuilder:
        description = self.network.description
        return PairCorpusBuilder(description.schema, description.settings, self.language)

    def _collect_facts(self, corpus: PairCorpus, min_score: float) -> list[DocumentFacts]:
        documents: list[dict[tuple, _Candidate]] = [{} for _ in corpus.document_ids]
        document_indices = corpus.get_document_indices()
        for candidate in self._iter_candidates(corpus, min_score):
            head, _, tail = corpus.get_fact(candidate.example_index)
            is_symmetric = corpus.schema.get(candidate.relation, _ANY_TYPES).symmetric
            key = candidate.relation, frozenset((head, tail)) if is_symmetric else (head, tail)
            found = documents[document_indices[candidate.example_index]]
            if key not in found or candidate.score > found[key].score:
                found[key] = candidate
        dim, results = self.network.classifier.in_features, []
        for found in documents:
            candidates = sorted(found.values(), key=lambda candidate: -candidate.score)
            embeddings = np.array([c.embedding for c in candidates], np.float16).reshape(-1, dim)
            results.append(
                DocumentFacts([_serialize_fact(corpus, c) for c in candidates], embeddings)
            )
        return results

    def _iter_candidates(self, corpus: PairCorpus, min_score: float) -> Iterator[_Candidate]:
        permits = cache(lambda name, *types: corpus.schema.get(name, _ANY_TYPES).permits(*types))
        for indices, prediction in self.network.predict_in_batches(corpus, np.arange(len(corpus))):
            probs = self.network.compute_probabilities(prediction.raw_log_odds)
            # Not an input of the network, which would learn that only the table's names have facts.
            probs *= (
                corpus.entity_scores[corpus.pairs[indices]].prod(1)[:, None] ** _ENTITY_EXPONENT
            )
            mentions, counts = corpus.find_occurrences(indices, corpus.settings.max_occurrences)
            offsets, weights = (
                lengths_to_offsets(counts),
                prediction.occurrence_weights.cpu().numpy(),
            )
            embeddings = prediction.features.cpu().numpy()
            for row, column in np.argwhere((probs >= min_score) & (probs > 0)).tolist():
                index, relation = int(indices[row]), self.labels[column]
                if not permits(relation, *(corpus.entity_types[i] for i in corpus.pairs[index])):
                    continue
                own = slice(offsets[row], offsets[row + 1])
                occurrences = Occurrences.from_mentions(corpus, index, mentions[own], weights[own])
                score = float(probs[row, column]) * (_DENIAL_FACTOR if occurrences.is_denied else 1)
                if (score := round(score, 4)) >= min_score:
                    yield _Candidate(index, relation, score, occurrences, embeddings[row].copy())


def _serialize_fact(corpus: PairCorpus, candidate: _Candidate) -> Record:
    head, _, tail = corpus.get_fact(candidate.example_index)
    fact = {"head": head, "relation": candidate.relation, "tail": tail, "score": candidate.score}
    return fact | {"evidence": candidate.occurrences.serialize_evidence(corpus)}
