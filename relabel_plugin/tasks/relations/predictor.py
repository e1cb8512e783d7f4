"""Prediction for relation extraction."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.relation_records import Occurrence, expand_bag_record, parse_record
from relabel_plugin.io.records import ParsedLine, Record, omit_keys
from relabel_plugin.tasks.predictor import LineErrors, Predictor, make_error_record
from relabel_plugin.tasks.relations.corpus import BagCorpusBuilder
from relabel_plugin.text.spans import locate_tokens

_NON_EVIDENCE_KEYS = frozenset(["token", "tokens", "h", "t", "relation"])


@dataclass(frozen=True)
class Evidence:
    text: str
    weight: float


@dataclass(frozen=True)
class Relation:
    head: str
    tail: str
    relation: str
    score: float
    scores: dict[str, float]
    evidence: list[Evidence]  # in descending order of weight


@dataclass
class _BagInputs:
    """The sentences to group into bags, and the input keys that the predictions repeat."""

    builder: BagCorpusBuilder = field(default_factory=BagCorpusBuilder)
    evidence_records: list[Record] = field(default_factory=list)  # per sentence
    entities_by_pair: dict[Any, Record] = field(default_factory=dict)

    def add_sentence(self, record: Record, occurrence: Occurrence, **location: int) -> None:
        self.builder.add_occurrence(occurrence)
        tokens, spans = occurrence.tokens, occurrence.spans
        evidence_record = omit_keys(record, _NON_EVIDENCE_KEYS)
        evidence_record.setdefault("text", " ".join(tokens))
        self.evidence_records.append(evidence_record | location)
        if (pair := tuple(map(str, occurrence.pair))) not in self.entities_by_pair:
            self.entities_by_pair[pair] = {
                key: {"name": _get_span_text(occurrence, *span)} | omit_keys(record[key], ("pos",))
                for key, span in (("h", spans[:2]), ("t", spans[2:]))
            }


def _get_span_text(occurrence: Occurrence, start: int, end: int) -> str:
    if occurrence.text and (offsets := locate_tokens(occurrence.text, occurrence.tokens)):
        return occurrence.text[offsets[start][0] : offsets[end - 1][1]]
    return " ".join(occurrence.tokens[start:end])


def _get_bag_key(line: tuple[int, Record]) -> tuple[Any, ...]:
    line_number, record = line
    entities = (entity for key in "ht" if isinstance(entity := record.get(key), dict))
    return line_number, *(entity.get("id", entity.get("name")) for entity in entities)


class RelationPredictor(Predictor[Relation]):
    """Predicts a pair's `relation`, `scores` and `evidence`. A record is a sentence or a bag."""

    def predict_text(self, text: str, head: tuple[int, int], tail: tuple[int, int]) -> Relation:
        """Predict the relation between the entities at these character offsets."""
        h, t = ({"pos": [int(start), int(end)]} for start, end in (head, tail))
        return self.predict({"text": text, "h": h, "t": t})

    def predict_lines(self, lines: Iterable[ParsedLine], errors: LineErrors) -> Iterator[Record]:
        """One prediction per ordered pair, from all its lines."""
        inputs, error_records = _BagInputs(), []
        for number, record in lines:
            try:
                if isinstance(record, MalformedRecordError):
                    raise record
                inputs.add_sentence(record, parse_record(record, self.language), line=number)
            except MalformedRecordError as error:
                error_records.append(make_error_record(number, error, errors))
        yield from error_records
        yield from self._predict_bags(inputs)

    def predict_records(self, records: list[Record], errors: LineErrors) -> list[Record]:
        inputs, error_records = _BagInputs(), {}
        for index, record in enumerate(records):
            try:
                sentences = expand_bag_record(record)
                occurrences = [parse_record(sentence, self.language) for sentence in sentences]
                if len({tuple(map(str, occurrence.pair)) for occurrence in occurrences}) > 1:
                    raise MalformedRecordError(
                        "the bag's sentences have different entities; "
                        "if they are the same, give the bag's `h` and `t` an `id`"
                    )
            except MalformedRecordError as error:
                errors.append((index + 1, error))
                error_records[index] = {"error": str(error)}
                continue
            for sentence, occurrence in zip(sentences, occurrences, strict=True):
                inputs.add_sentence(sentence, occurrence._replace(pair=(index, index)))
        predictions = self._predict_bags(inputs)
        return [error_records.get(index) or next(predictions) for index in range(len(records))]

    @staticmethod
    def group_records(lines: Iterable[tuple[int, Record]]) -> Iterator[Record]:
        """A line that the parser has expanded into sentences becomes a bag again."""
        for _, group in groupby(lines, _get_bag_key):
            records = [record for _, record in group]
            yield {"sentences": records} if len(records) > 1 else records[0]

    def count_input_rows(self, prediction: Record) -> int:
        return len(prediction.get("evidence", ())) or 1

    def _make_result(self, prediction: Record) -> Relation:
        evidence = [Evidence(record["text"], record["weight"]) for record in prediction["evidence"]]
        names = prediction["h"]["name"], prediction["t"]["name"]
        relation, score, scores = itemgetter("relation", "score", "scores")(prediction)
        return Relation(*names, relation, score, scores, evidence)

    def _predict_bags(self, inputs: _BagInputs) -> Iterator[Record]:
        if not inputs.evidence_records:
            return
        raw_corpus = inputs.builder.build()
        corpus: Any = raw_corpus.make_evaluation_split(np.arange(len(raw_corpus))).corpus
        entities, batch_size = (
            iter(inputs.entities_by_pair.values()),
            self.network.INFERENCE_BATCH_SIZE,
        )
        for indices in np.split(np.arange(len(corpus)), range(batch_size, len(corpus), batch_size)):
            with torch.no_grad():  # as a decorator, it would run for every yielded record
                prediction = self.network.predict(corpus, indices)
            outputs = prediction.log_scores, prediction.sentence_weights
            log_scores, weights = (output.cpu().double().numpy() for output in outputs)
            top_classes, sizes = log_scores.argmax(1), corpus.bag_sizes[indices]
            weights = weights[np.arange(len(weights)), np.repeat(top_classes, sizes)].round(6)
            sentence_indices = corpus.get_sentence_indices(indices)
            sentences = zip(sentence_indices.tolist(), weights.tolist(), strict=True)
            bags = top_classes.tolist(), sizes.tolist(), np.exp(log_scores).round(8).tolist()
            for top_class, size, scores in zip(*bags, strict=True):
                evidence = sorted(islice(sentences, size), key=itemgetter(1), reverse=True)
                yield next(entities) | {
                    "relation": self.labels[top_class],
                    "score": scores[top_class],
                    "scores": dict(zip(self.labels, scores, strict=True)),
                    "evidence": [inputs.evidence_records[i] | {"weight": w} for i, w in evidence],
                }
