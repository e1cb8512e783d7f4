"""One ranked table of the relations of many documents."""

import hashlib
import math
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from relabel_plugin.inference.mentions import SCORE_DECIMALS, fold_name
from relabel_plugin.io.records import Record
from relabel_plugin.text.markup import join_hyphenated_words

_MAX_CONFIDENCE = 0.9999  # keeps the weight of a sentence finite

_SCHEMA = """
CREATE TABLE proposals (
    fact, document_index, confidence, head, relation, tail, new, head_type, tail_type,
    head_id, tail_id, evidence, document, page
);
CREATE TABLE sentences (fact, sentence, weight, PRIMARY KEY (fact, sentence)) WITHOUT ROWID;
"""
_ADD_SENTENCE = """
INSERT INTO sentences VALUES (?, ?, ?)
ON CONFLICT (fact, sentence) DO UPDATE SET weight = MAX(weight, excluded.weight)
"""
# SQLite takes a group's bare columns from the row that has its MAX.
_RANKING = """
SELECT head, relation, tail, total_weight, new, head_type, tail_type, head_id, tail_id,
    document_count, sentence_count, evidence, document, page
FROM (
    SELECT *, MAX(confidence), COUNT(DISTINCT document_index) AS document_count
    FROM proposals GROUP BY fact
) JOIN (
    SELECT fact, SUM(weight) AS total_weight, COUNT(*) AS sentence_count
    FROM sentences GROUP BY fact
) USING (fact)
ORDER BY (? AND new) DESC, total_weight DESC, head, relation, tail
"""


class Fact(NamedTuple):
    head: str
    relation: str
    tail: str
    score: float
    new: bool | None  # whether the knowledge base lacks it; `None` without a knowledge base
    head_type: str | None
    tail_type: str | None
    head_id: str
    tail_id: str
    documents: int
    sentences: int  # distinct ones
    evidence: str  # the best sentence
    document: str  # the id of its document
    page: int | None  # on which it starts, in a PDF


class FactTable:
    """Its rows are in a temporary database on disk, so its memory is constant.

    A sentence's confidence is the product of the scores of the relation and of both entities.
    A fact's score is the noisy-or of the confidences of its distinct sentences.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self._document_count = 0

    def close(self) -> None:
        self._database.close()

    def add_record(self, record: Record) -> None:
        """`record` is a line of `relabel extract`."""
        self._document_count += 1
        entity_scores = {entity["start"]: entity["score"] for entity in record["entities"]}
        for relation in record["relations"]:
            names = [
                _collapse_whitespace(join_hyphenated_words(relation[key]))
                for key in ("head", "tail")
            ]
            ids = ["|".join(sorted(relation.get(key, ()))) for key in ("head_ids", "tail_ids")]
            keys = [(i, "" if i else fold_name(name)) for i, name in zip(ids, names, strict=True)]
            fact = _compute_digest((relation["relation"], keys))
            texts, confidences = [], []
            for evidence in relation["evidence"]:
                head, tail = (entity_scores[evidence[key][0]] for key in ("head_span", "tail_span"))
                texts.append(_collapse_whitespace(evidence["text"]))
                confidences.append(min(relation["score"] * head * tail, _MAX_CONFIDENCE))
                weight = -math.log1p(-confidences[-1])
                self._database.execute(_ADD_SENTENCE, (fact, _compute_digest(texts[-1]), weight))
            row = [fact, self._document_count, confidences[0]]
            row += [names[0], relation["relation"], names[1]]
            row += map(relation.get, ("new", "head_type", "tail_type"))
            row += [*ids, texts[0], str(record["id"]), relation["evidence"][0].get("page")]
            placeholders = ",".join("?" * len(row))
            self._database.execute(f"INSERT INTO proposals VALUES ({placeholders})", row)

    def iter_facts(self, new_first: bool = False) -> Iterator[Fact]:
        """In descending order of score."""
        for fact in map(Fact._make, self._database.execute(_RANKING, [new_first])):
            score = round(-math.expm1(-fact.score), SCORE_DECIMALS)
            yield fact._replace(score=score, new=None if fact.new is None else bool(fact.new))


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _compute_digest(value: object) -> bytes:
    return hashlib.blake2b(repr(value).encode(), digest_size=12).digest()
