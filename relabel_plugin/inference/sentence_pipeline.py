"""Extraction with separately trained models. Related entities must share a sentence."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from more_itertools import chunked

from relabel_plugin.errors import InputError
from relabel_plugin.inference.entities import EntityFinder
from relabel_plugin.inference.mentions import TokenizedSentence
from relabel_plugin.inference.pairs import ScoredRelation, build_bags, score_bags
from relabel_plugin.inference.portable_model import PortableModel
from relabel_plugin.inference.type_filter import TypeFilter
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record
from relabel_plugin.kb.fact_index import Argument, FactIndex
from relabel_plugin.kb.knowledge_base import KnowledgeBase, Paths
from relabel_plugin.kb.schema import Schema
from relabel_plugin.text.language import DEFAULT_LANGUAGE, check_language, parse_language

MODEL_TASKS = {"ner": "ner", "types": "typing", "relations": "relations"}  # by parameter

_BAGS_PER_CHUNK = 512


class SentencePipeline:
    """`Extractor` describes the parameters."""

    def __init__(
        self,
        ner: PathLike | None,
        kb: Paths | None,
        types: PathLike | None,
        relations: PathLike | None,
        language: str | None,
        ignore_case: bool,
        columns: Mapping[str, str] | None,
        include_package: Iterable[str],
        min_score: float = 0.5,
        device: str = "cpu",
    ) -> None:
        if ner is None and kb is None:
            raise InputError(
                "nothing finds entities: give a project (--project), a NER model (--ner) "
                "or a table (--kb)"
            )
        check_language(language or DEFAULT_LANGUAGE)
        self._min_score, self._ignore_case, self._has_kb = min_score, ignore_case, kb is not None
        options = device, include_package
        self._models = {
            name: PortableModel.from_path(path, task, f"{name}={str(path)!r}", *options)
            for (name, task), path in zip(MODEL_TASKS.items(), (ner, types, relations), strict=True)
            if path is not None
        }
        # English is also the language of a model whose training data declared none.
        languages = (model.get_predictor().language for model in self._models.values())
        declared = next((code for code in languages if code != DEFAULT_LANGUAGE), DEFAULT_LANGUAGE)
        self.language = parse_language(language, declared)
        self.knowledge_base, self.schema = KnowledgeBase(), Schema()
        if kb is not None:
            has_facts = relations is not None
            self.knowledge_base = KnowledgeBase.from_files(kb, columns, self.language, has_facts)
        self._type_filter = self._make_type_filter()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_finder"}

    @cached_property
    def _fact_index(self) -> FactIndex:
        return FactIndex(self.knowledge_base, language=self.language)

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
        relations = [label for label in predictor.labels if label != predictor.negative_label]
        return TypeFilter(relations, predictor.network.argument_types, entity_types)

    def extract_batch(self, texts: list[str]) -> list[Record]:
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
        record, (_, head, tail) = relation.serialize(), relation.evidence[0][0]
        record |= {"head_entity": head.entity, "tail_entity": tail.entity}
        if self._has_kb:
            head_argument, tail_argument = (Argument(m.kb_ids, m.value) for m in (head, tail))
            is_known = self._fact_index.has_fact(head_argument, relation.relation, tail_argument)
            record |= {"head_ids": list(head.kb_ids), "tail_ids": list(tail.kb_ids)}
            record["new"] = not is_known
        record["evidence"] = record.pop("evidence")
        return record
