"""The pipeline from raw text to entities and relations."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, product
from typing import Any

from more_itertools import chunked, constrained_batches

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.garbage_collection import pause_garbage_collection
from relabel_plugin.inference.entities import EntityFinder
from relabel_plugin.inference.mentions import (
    TokenizedSentence,
)
from relabel_plugin.inference.pairs import ScoredRelation, build_bags, score_bags
from relabel_plugin.inference.portable_model import PortableModel
from relabel_plugin.inference.type_filter import TypeFilter
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase, Paths
from relabel_plugin.text.document import Document
from relabel_plugin.text.language import DEFAULT_LANGUAGE, check_language, parse_language
from relabel_plugin.text.sources import read_documents

MODEL_TASKS = {"ner": "ner", "types": "typing", "relations": "relations"}  # by parameter

_CHARACTERS_PER_BATCH = 100_000
_DOCUMENTS_PER_BATCH = 1024
_BAGS_PER_CHUNK = 512


class Extractor:
    """Chains any of a NER model, a table of names, a typing model and a relation model.

    A pickle contains the archives and the table, so it needs no file where it is loaded.

    min_score: the score from which a relation is proposed.
    language: selects the tokenizer; by default, that of the models' training data.
    ignore_case: match the table's names in any case.
    columns: by standard column, the header that the table has for it.
    """

    def __init__(
        self,
        *,
        ner: PathLike | None = None,
        kb: Paths | None = None,
        types: PathLike | None = None,
        relations: PathLike | None = None,
        min_score: float = 0.5,
        language: str | None = None,
        ignore_case: bool = False,
        columns: Mapping[str, str] | None = None,
        device: str = "cpu",
        include_package: Iterable[str] = (),
    ) -> None:
        if ner is None and kb is None:
            raise InputError("nothing finds entities: give a NER model (--ner) or a table (--kb)")
        check_range("min_score", min_score, 0, 1)
        check_language(language or DEFAULT_LANGUAGE)
        self._min_score, self._ignore_case, self._has_kb = min_score, ignore_case, kb is not None
        packages = tuple(include_package)
        self._models = {
            name: PortableModel.from_path(path, task, f"{name}={str(path)!r}", device, packages)
            for (name, task), path in zip(MODEL_TASKS.items(), (ner, types, relations), strict=True)
            if path is not None
        }
        # English is also the language of a model whose training data declared none.
        languages = (model.get_predictor().language for model in self._models.values())
        declared = next((code for code in languages if code != DEFAULT_LANGUAGE), DEFAULT_LANGUAGE)
        self.language = parse_language(language, declared)
        self.knowledge_base = KnowledgeBase()
        if kb is not None:
            has_facts = relations is not None
            self.knowledge_base = KnowledgeBase.from_files(kb, columns, self.language, has_facts)
        self._type_filter = self._make_type_filter()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_finder"}

    def __call__(self, text: str) -> Record:
        """The `entities` and `relations` of one text."""
        if not isinstance(text, str):
            raise InputError(f"text must be a string, not {type(text).__name__}")
        return self._extract_batch([text])[0]

    def extract_texts(self, texts: Iterable[str]) -> Iterator[Record]:
        """A record per text, computed in batches. Its `id` is the index of the text."""
        if isinstance(texts, str):
            raise InputError("texts must be an iterable of strings; call the extractor on one")
        documents = (
            Document(index, text, {})
            if isinstance(text, str)
            else Document(index, "", {}, f"text must be a string, not {type(text).__name__}")
            for index, text in enumerate(texts)
        )
        return (record for _, record in self.extract_documents(documents))

    def extract_files(self, *paths: PathLike, text_column: str | None = None) -> Iterator[Record]:
        """The records that `relabel extract` prints for these files and directories."""
        return (record for _, record in self.extract_documents(read_documents(paths, text_column)))

    def extract_documents(self, documents: Iterable[Document]) -> Iterator[tuple[Document, Record]]:
        """Each document with its record. That of an unreadable document has an `error`."""
        limits = _CHARACTERS_PER_BATCH, _DOCUMENTS_PER_BATCH
        for batch in constrained_batches(documents, *limits, lambda d: len(d.text), strict=False):
            results = self._extract_batch([document.text for document in batch])
            for document, result in zip(batch, results, strict=True):
                error = {} if document.error is None else {"error": document.error}
                text = {"text": document.text} if document.is_extracted else {}
                evidence = (e for relation in result["relations"] for e in relation["evidence"])
                for span in chain(result["entities"], evidence) if document.page_starts else ():
                    span |= document.get_page_field(span["start"])
                yield document, {"id": document.id} | text | result | error

    @cached_property
    def _finder(self) -> EntityFinder:
        return EntityFinder(
            self._get_predictor("ner"),
            self.knowledge_base if self._has_kb else None,
            typing=self._get_predictor("types"),
            language=self.language,
            ignore_case=self._ignore_case,
        )

    def _get_predictor(self, name: str) -> Any:
        return self._models[name].get_predictor() if name in self._models else None

    def _make_type_filter(self) -> TypeFilter | None:
        if (predictor := self._get_predictor("relations")) is None:
            return None
        entity_types = set().union(*self.knowledge_base.types.values())
        for name in self._models.keys() - {"relations"}:
            entity_types.update(self._get_predictor(name).labels)
        relations = [label for label in predictor.labels if label != predictor.na_label]
        return TypeFilter(relations, predictor.network.argument_types, entity_types)

    @pause_garbage_collection()
    def _extract_batch(self, texts: list[str]) -> list[Record]:
        documents = self._finder.tag_texts(texts)
        records: list[Record] = [
            {"entities": self._finder.serialize_mentions(sentences), "relations": []}
            for sentences in documents
        ]
        pair_sentences = [[s for s in sentences if len(s.mentions) > 1] for sentences in documents]
        for index, relation in self._iter_relations(pair_sentences):
            records[index]["relations"].append(self._serialize_relation(relation))
        return records

    def _iter_relations(
        self, documents: list[list[TokenizedSentence]]
    ) -> Iterator[tuple[int, ScoredRelation]]:
        if self._type_filter is None:
            return
        indexed_bags = (
            (index, bag)
            for index, sentences in enumerate(documents)
            for bag in build_bags(sentences, self._type_filter)
        )
        for chunk in chunked(indexed_bags, _BAGS_PER_CHUNK):
            indices, bags = zip(*chunk, strict=True)
            results = score_bags(bags, self._get_predictor("relations"), self._min_score)
            for index, relations in zip(indices, results, strict=True):
                yield from ((index, relation) for relation in relations)

    def _serialize_relation(self, relation: ScoredRelation) -> Record:
        record = relation.serialize()
        if self._has_kb:
            _, head, tail = relation.evidence[0][0]
            pairs, facts = product(head.kb_ids, tail.kb_ids), self.knowledge_base.facts
            is_known = any(relation.relation in facts.get(pair, ()) for pair in pairs)
            record |= {"head_ids": list(head.kb_ids), "tail_ids": list(tail.kb_ids)}
            record |= {"new": not is_known, "evidence": record.pop("evidence")}
        return record
