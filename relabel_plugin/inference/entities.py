"""Finding the entities of documents: mentions, grouped and linked to the table."""

from collections.abc import Iterable
from typing import Any

from more_itertools import chunked

from relabel_plugin.inference.mentions import (
    TokenizedSentence,
    add_fine_types,
    add_predicted_mentions,
)
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.name_matcher import NameMatcher
from relabel_plugin.kb.schema import Schema
from relabel_plugin.text.language import DEFAULT_LANGUAGE

_SENTENCES_PER_CHUNK = 1024


class EntityFinder:
    """Combines a NER model, the table's names and a typing model; each is optional.

    ner, typing: predictors.
    schema: tells which types are dates or numbers. Without it, the table's names do.
    ignore_case: match the table's names in any case.
    """

    def __init__(
        self,
        ner: Any = None,
        knowledge_base: KnowledgeBase | None = None,
        schema: Schema | None = None,
        *,
        typing: Any = None,
        language: str = DEFAULT_LANGUAGE,
        ignore_case: bool = False,
    ) -> None:
        self._ner, self._typing = ner, typing
        self._has_table = knowledge_base is not None
        self._knowledge_base = knowledge_base or KnowledgeBase()
        self._matcher = NameMatcher(self._knowledge_base.names, language, ignore_case)

    def find_entities(self, texts: Iterable[str]) -> list[list[Record]]:
        """For each text, the `entities` of its record."""
        return list(map(self.serialize_mentions, self.tag_texts(texts)))

    def tag_texts(self, texts: Iterable[str]) -> list[list[TokenizedSentence]]:
        """The sentences of each text, with their mentions. The models see one batch of texts."""
        documents = [
            [
                TokenizedSentence.from_matches(text, matched, self._knowledge_base)
                for matched in self._matcher.match_sentences(text)
            ]
            for text in texts
        ]
        sentences = (sentence for document in documents for sentence in document)
        for chunk in chunked(sentences, _SENTENCES_PER_CHUNK):
            if self._ner is not None:
                add_predicted_mentions(chunk, self._ner)
            if self._typing is not None:
                add_fine_types(chunk, self._typing)
        for document in documents:
            numbers: dict[str, int] = {}
            for sentence in document:
                for mention in sentence.mentions:
                    key = sentence.get_entity_key(mention)
                    mention.entity = numbers.setdefault(key, len(numbers))
        return documents

    def serialize_mentions(self, sentences: list[TokenizedSentence]) -> list[Record]:
        return [s.serialize_mention(m, self._has_table) for s in sentences for m in s.mentions]
