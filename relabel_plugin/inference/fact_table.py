"""One ranked table of the relations of many documents."""

import codecs
import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import regex
from more_itertools import chunked

from relabel_plugin.inference.mentions import fold_name
from relabel_plugin.io.files import encode_csv
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import Schema
from relabel_plugin.text.markup import join_hyphenated_words

FactKey = tuple[str, str, str]

_ROWS_PER_CHUNK = 1024
_IGNORED_CHARACTERS = regex.compile(r"^the\s|[\s\p{Pd}'\u2019]|[.,](?!\d)")

_SCHEMA = """
CREATE TABLE proposals (
    fact, document_index, rank, head, relation, tail, score, new, head_type, tail_type,
    head_id, tail_id, evidence, document, page, verified, head_key, tail_key
);
CREATE TABLE sentences (fact, sentence, PRIMARY KEY (fact, sentence)) WITHOUT ROWID;
"""
# SQLite takes a group's bare columns from the row that has its MAX.
_RANKING = """
SELECT head, relation, tail, score, new, head_type, tail_type, head_id, tail_id,
    document_count, sentence_count, evidence, document, page, verified, head_key, tail_key
FROM (
    SELECT *, MAX(rank), COUNT(DISTINCT document_index) AS document_count
    FROM proposals GROUP BY fact
) LEFT JOIN (SELECT fact, COUNT(*) AS sentence_count FROM sentences GROUP BY fact) USING (fact)
ORDER BY (? AND new) DESC, score DESC, document_count DESC, head, relation, tail
"""


class FactRow(NamedTuple):
    head: str
    relation: str
    tail: str
    score: float  # as in the record of `document`
    new: bool | None  # whether the knowledge base lacks it; `None` without a knowledge base
    head_type: str | None
    tail_type: str | None
    head_id: str
    tail_id: str
    documents: int
    sentences: int  # distinct ones
    evidence: str
    document: str  # the id of the document that gives the highest score
    page: int | None  # on which the evidence starts, in a PDF
    verified: bool | None = None  # `True` if a reviewer has accepted it


class _Argument(NamedTuple):
    key: str  # equal for one entity in any document
    name: str
    type: str | None
    ids: tuple[str, ...]


class FactTable:
    """A row for each fact, however its entities are spelled, with its highest score.

    The rows are in a temporary database on disk, so the memory for them is constant.
    """

    def __init__(
        self, knowledge_base: KnowledgeBase | None = None, schema: Schema | None = None
    ) -> None:
        self._knowledge_base = knowledge_base or KnowledgeBase()
        self._names = self._knowledge_base.get_primary_names()
        self._schema = schema or Schema()
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self._document_count = 0

    def close(self) -> None:
        self._database.close()

    def add_record(self, record: Record) -> None:
        """`record` is a line of `relabel extract`."""
        self._document_count += 1
        for relation, head, tail in _iter_relations(record, self._schema):
            label, evidence = relation["relation"], relation["evidence"]
            fact = _compute_digest((head.key, label, tail.key))
            if _is_symmetric(label, self._schema) and not self._has_row(head, label, tail):
                head, tail = (tail, head) if self._has_row(tail, label, head) else (head, tail)
            texts = [_collapse_whitespace(sentence["text"]) for sentence in evidence]
            self._database.executemany(
                "INSERT OR IGNORE INTO sentences VALUES (?, ?)",
                [(fact, _compute_digest(text)) for text in texts],
            )
            is_verified = relation.get("verified") or None
            row = [fact, self._document_count, relation["score"] + bool(is_verified)]
            row += [self._get_name(head), label, self._get_name(tail), relation["score"]]
            row += [relation.get("new"), head.type, tail.type]
            row += ["|".join(head.ids), "|".join(tail.ids), _join_evidence(evidence)]
            row += [str(record["id"]), evidence[0].get("page") if evidence else None, is_verified]
            row += [head.key, tail.key]
            placeholders = ",".join("?" * len(row))
            self._database.execute(f"INSERT INTO proposals VALUES ({placeholders})", row)

    def iter_facts(self, new_first: bool = False) -> Iterator[FactRow]:
        """In descending order of score."""
        return (fact for _, fact in self.iter_keyed_facts(new_first))

    def iter_keyed_facts(self, new_first: bool = False) -> Iterator[tuple[FactKey, FactRow]]:
        """Each row with the keys of its head and tail, as `list_entity_keys` gives them."""
        for *cells, head_key, tail_key in self._database.execute(_RANKING, [new_first]):
            fact = FactRow._make(cells)
            new, verified = (None if flag is None else bool(flag) for flag in (fact.new, fact[-1]))
            fact = fact._replace(new=new, verified=verified, sentences=fact.sentences or 0)
            yield (head_key, fact.relation, tail_key), fact

    def _has_row(self, head: _Argument, label: str, tail: _Argument) -> bool:
        facts = self._knowledge_base.facts
        return any(label in facts.get((h, t), ()) for h in head.ids for t in tail.ids)

    def _get_name(self, argument: _Argument) -> str:
        if len(argument.ids) != 1 or argument.key.startswith("value:"):
            return argument.name
        return self._names.get(argument.ids[0], argument.name)


def list_fact_keys(record: Record, schema: Schema) -> list[FactKey]:
    """For each relation of the record, the identity of its row in a `FactTable`."""
    return [(h.key, r["relation"], t.key) for r, h, t in _iter_relations(record, schema)]


def list_entity_keys(record: Record) -> list[str]:
    """For each mention of the record, a key that its entity has in any document."""
    longest_mentions = _find_longest_mentions(record)
    return [
        _make_argument(longest_mentions.get(m.get("entity"), m), m["type"], m.get("kb_ids", ())).key
        for m in record["entities"]
    ]


def write_facts(facts: Iterable[FactRow], stream: IO[bytes]) -> None:
    stream.write(encode_csv([FactRow._fields]))
    for chunk in chunked(facts, _ROWS_PER_CHUNK):
        rows = ([str(c).lower() if isinstance(c, bool) else c for c in fact] for fact in chunk)
        stream.write(encode_csv(rows).removeprefix(codecs.BOM_UTF8))


def _iter_relations(
    record: Record, schema: Schema
) -> Iterator[tuple[Record, _Argument, _Argument]]:
    """Each relation with its head and tail, which are sorted if it is symmetric."""
    longest_mentions = _find_longest_mentions(record)
    for relation in record["relations"]:
        head, tail = (
            _make_argument(
                longest_mentions.get(relation.get(f"{role}_entity"), {"text": relation[role]}),
                relation.get(f"{role}_type"),
                relation.get(f"{role}_ids", ()),
            )
            for role in ("head", "tail")
        )
        if _is_symmetric(relation["relation"], schema) and tail.key < head.key:
            head, tail = tail, head
        yield relation, head, tail


def _find_longest_mentions(record: Record) -> dict[int | None, Record]:
    by_length = sorted(record["entities"], key=lambda mention: len(mention["text"]))
    return {mention["entity"]: mention for mention in by_length if "entity" in mention}


def _make_argument(mention: Record, label: str | None, kb_ids: Iterable[str]) -> _Argument:
    name, ids = _collapse_whitespace(join_hyphenated_words(mention["text"])), tuple(sorted(kb_ids))
    if (value := mention.get("value")) is not None:
        key, name = f"value:{value}", str(value)
    elif ids:
        key = "id:" + "|".join(ids)
    else:
        key = "name:" + _IGNORED_CHARACTERS.sub("", fold_name(name))
    return _Argument(key, name, label, ids)


def _is_symmetric(label: str, schema: Schema) -> bool:
    return label in schema.relations and schema.relations[label].symmetric


def _join_evidence(evidence: list[Record]) -> str:
    """The best sentence and, if it lacks an argument, the best one with that, in text order."""
    sentences = {sentence["start"]: sentence["text"] for sentence in evidence[:1]}
    for key in ("head_span", "tail_span"):
        if sentence := next((each for each in evidence if each[key]), None):
            sentences[sentence["start"]] = sentence["text"]
    return " […] ".join(_collapse_whitespace(sentences[start]) for start in sorted(sentences))


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _compute_digest(value: object) -> bytes:
    return hashlib.blake2b(repr(value).encode(), digest_size=12).digest()
