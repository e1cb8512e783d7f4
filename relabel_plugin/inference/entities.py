"""Finding the entities of documents: mentions, grouped and linked to the table."""

import logging
from collections.abc import Iterable
from itertools import islice
from typing import Any

from more_itertools import chunked

from relabel_plugin.inference import variants
from relabel_plugin.inference.boundaries import correct_boundaries
from relabel_plugin.inference.grouping import group_mentions
from relabel_plugin.inference.mentions import (
    TokenizedSentence,
    add_fine_types,
    add_predicted_mentions,
    add_values,
)
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.linker import Linker
from relabel_plugin.kb.name_matcher import NameMatcher
from relabel_plugin.kb.schema import Schema
from relabel_plugin.text.language import DEFAULT_LANGUAGE, detect_other_language, get_stop_words
from relabel_plugin.text.names import fold_spelling

logger = logging.getLogger(__name__)

_SENTENCES_PER_CHUNK = 1024
_LANGUAGE_SAMPLE_SIZE = 200  # tokens
_MIN_MULTILINGUAL_VOCABULARY_SIZE = 100_000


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
        self._has_schema = schema is not None
        self._linker = Linker(self._knowledge_base, schema, language)
        self.value_types = self._linker.value_kinds.keys()
        self._expected_language = _get_model_language(ner or typing, schema, language)
        self.matcher = NameMatcher(self._knowledge_base.names, language, ignore_case)

    def find_entities(self, texts: Iterable[str]) -> list[list[Record]]:
        """For each text, the `entities` of its record."""
        return list(map(self.serialize_mentions, self.tag_texts(texts)))

    def tag_texts(self, texts: Iterable[str]) -> list[list[TokenizedSentence]]:
        """The sentences of each text, with their mentions. The models see one batch of texts."""
        documents = [
            [
                TokenizedSentence.from_matches(text, matched, self._knowledge_base)
                for matched in self.matcher.match_sentences(text)
            ]
            for text in texts
        ]
        for document in documents:
            self._check_language(document)
        sentences = [sentence for document in documents for sentence in document]
        for sentence in sentences if self._linker.value_types else ():
            add_values(sentence, self._linker, self._has_schema)
        for chunk in chunked(sentences, _SENTENCES_PER_CHUNK) if self._ner is not None else ():
            results = self._ner.predict_tokens([sentence.tokens for sentence in chunk])
            for sentence, entities in zip(chunk, results, strict=True):
                add_predicted_mentions(sentence, entities)
        for document in documents:
            if self._ner is not None and self._has_schema:
                correct_boundaries(document, get_stop_words(self._linker.language))
            resolve_entities(document, self._linker)
        for chunk in chunked(sentences, _SENTENCES_PER_CHUNK) if self._typing is not None else ():
            add_fine_types(chunk, self._typing)
        return documents

    def serialize_mentions(self, sentences: list[TokenizedSentence]) -> list[Record]:
        return [s.serialize_mention(m, self._has_table) for s in sentences for m in s.mentions]

    def _check_language(self, document: list[TokenizedSentence]) -> None:
        """Warn once."""
        if self._expected_language is None:
            return
        words = list(islice((t for s in document for t in s.tokens), _LANGUAGE_SAMPLE_SIZE))
        if other := detect_other_language(words, self._expected_language):
            logger.warning(
                f"The text {' '.join(words[:6])!r} seems to be in the language {other}, but the "
                f"models are for {self._expected_language} and may find little in it. "
                f"Train or build them on such text with --language {other}"
            )
            self._expected_language = None


def resolve_entities(sentences: list[TokenizedSentence], linker: Linker) -> None:
    """Complete the mentions of one document, group them into entities, and link those."""
    all_keys = [list(map(fold_spelling, sentence.tokens)) for sentence in sentences]
    for sentence, keys in zip(sentences, all_keys, strict=True):
        variants.add_listed_people(sentence, keys, linker)
    acronyms = variants.resolve_acronyms(sentences, linker)
    variants.add_repeated_names(sentences, all_keys, linker)
    group_mentions(sentences, acronyms, linker)


def _get_model_language(predictor: Any, schema: Schema | None, language: str) -> str | None:
    """`None` without a model, and for a multilingual encoder whose corpus declared no language."""
    if predictor is None:
        return language if schema else None
    embedder = getattr(getattr(predictor, "network", None), "embedder", None)
    is_multilingual = len(getattr(embedder, "tokenizer", ())) >= _MIN_MULTILINGUAL_VOCABULARY_SIZE
    is_undeclared = is_multilingual and predictor.language == DEFAULT_LANGUAGE
    return None if is_undeclared else predictor.language
