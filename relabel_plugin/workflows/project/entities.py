"""The steps of a build that concern entities: the training data of both models."""

import heapq
import logging
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import Any

from more_itertools import flatten, unique_everseen

from relabel_plugin.formats.fact_records import group_entities
from relabel_plugin.formats.mention_records import NON_ENTITIES_KEY, OUTSIDE
from relabel_plugin.inference.entities import EntityFinder
from relabel_plugin.inference.mentions import UNTYPED_LABEL, TokenizedSentence
from relabel_plugin.io.files import PathLike, write_json_lines
from relabel_plugin.io.records import Record
from relabel_plugin.kb.fact_index import Argument, FactIndex
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.runs.project_config import ProjectConfig
from relabel_plugin.tasks.ner.teacher import (
    TYPE_SEPARATOR,
    EntityTeacher,
    LabeledSentence,
    load_teacher,
)
from relabel_plugin.text.document import Document, find_token_span
from relabel_plugin.workflows.project_review.hooks import ProjectDecisions

logger = logging.getLogger(__name__)


def write_ner_corpus(
    documents: Iterable[Document],
    knowledge_base: KnowledgeBase,
    config: ProjectConfig,
    path: PathLike,
    decisions: ProjectDecisions | None = None,
) -> dict[str, Any] | None:
    """Returns the arguments of the config `ner`, or `None` if too few names match to train it.

    decisions: those of the review, which override the labels.
    """
    settings = config.training.entities
    reviewed_ids = decisions.document_ids if decisions else ()
    sample = _sample_documents(documents, settings.max_characters, reviewed_ids)
    texts = [document.text for document in sample]
    options: dict[str, Any] = {"language": config.language, "ignore_case": config.ignore_case}
    finder = EntityFinder(None, knowledge_base, config.schema, **options)
    tagged = finder.tag_texts(texts)
    if teacher := _make_teacher(flatten(tagged), config):
        finder = EntityFinder(teacher, knowledge_base, config.schema, **options)
        tagged = finder.tag_texts(texts)
    records: list[Record] = []
    for document, sentences in zip(sample, tagged, strict=True):
        given = mentions = finder.serialize_mentions(sentences)
        if decisions:
            mentions = decisions.apply_to_entities(document.id, given)
        accepted = {(mention["start"], mention["end"]) for mention in mentions}
        rejected = [m for m in given if (m["start"], m["end"]) not in accepted]
        names = [m for m in mentions if "value" not in m and m["type"] not in finder.value_types]
        for record in _make_ner_records(sentences, names, rejected):
            records.append(record | {"document": document.id, "language": config.language})
    write_json_lines(path, records)
    distinct_names = {
        (*r["tokens"][m["start"] : m["end"]],) for r in records for m in r["mentions"]
    }
    if len(distinct_names) < settings.min_names:
        return None
    return {"pretrained": config.pretrained} if config.pretrained else _choose_encoder(records)


def make_facts_record(
    document_id: str | int, text: str, mentions: list[Record], fact_index: FactIndex
) -> Record:
    """A record of the `facts` task. `mentions` are the `entities` of `EntityFinder`.

    An entity's id is its `entity` number, as a string.
    """
    entities = group_entities(mentions)
    firsts = unique_everseen(mentions, lambda mention: mention["entity"])
    arguments = [Argument(mention.get("kb_ids", ()), mention.get("value")) for mention in firsts]
    ids = [entity["id"] for entity in entities]
    facts = [[ids[h], relation, ids[t]] for h, relation, t in fact_index.find_facts(arguments)]
    return {"id": document_id, "text": text, "entities": entities, "facts": facts}


def _sample_documents(
    documents: Iterable[Document], max_characters: int, required_ids: Container[str]
) -> list[Document]:
    """Those of `required_ids`, and a random sample that does not depend on the order."""
    required, heap, character_count = [], list[tuple[int, int, Document]](), 0
    for index, document in enumerate(documents):
        if str(document.id) in required_ids:
            required.append((index, document))
            continue
        text = document.text[:max_characters]
        priority = zlib.crc32(text.encode(errors="replace"))
        heapq.heappush(heap, (priority, index, replace(document, text=text)))
        character_count += len(text)
        while character_count - len(heap[0][2].text) >= max_characters:
            character_count -= len(heapq.heappop(heap)[2].text)
    return [document for _, document in sorted([*required, *(item[1:] for item in heap)])]


def _choose_encoder(records: list[Record]) -> dict[str, Any]:
    """For English half of the small one, at an eighth of the cost of NER's default."""
    from relabel_plugin.nn import pretrained  # imports torch

    if not pretrained.is_english_text(Counter(flatten(r["tokens"] for r in records))):
        return {}
    overrides = {"model.lowercase_fraction": 0}  # with an uncased encoder it costs accuracy
    return {"pretrained": pretrained.ENGLISH_MODEL, "layers": 3, "overrides": overrides}


def _make_teacher(
    sentences: Iterable[TokenizedSentence], config: ProjectConfig
) -> EntityTeacher | None:
    settings = config.training.entities
    if config.pretrained == "none" or config.language != settings.tagger_language:
        return None
    if teacher := load_teacher(map(_list_matches, sentences), settings):
        logger.info(f"  {settings.tagger} also labels the types {', '.join(sorted(teacher.types))}")
    return teacher


def _list_matches(sentence: TokenizedSentence) -> LabeledSentence:
    matches = (m for m in sentence.mentions if m.kb_ids and m.value is None)
    spans = [(mention.start, mention.end, mention.type or UNTYPED_LABEL) for mention in matches]
    return LabeledSentence(sentence.tokens, spans)


def _make_ner_records(
    sentences: list[TokenizedSentence], mentions: list[Record], rejected: list[Record]
) -> Iterator[Record]:
    """A record for each sentence. `mentions` and `rejected` have character offsets."""
    starts = [sentence.offsets[0][0] for sentence in sentences]
    spans: list[list[tuple[str, Record]]] = [[] for _ in sentences]
    for key, group in (("mentions", mentions), (NON_ENTITIES_KEY, rejected)):
        for mention in group:
            spans[max(bisect_right(starts, mention["start"]) - 1, 0)].append((key, mention))
    for sentence, items in zip(sentences, spans, strict=True):
        for _, mention in items:  # a decided span may start or end inside a token
            sentence.split_token(mention["start"])
            sentence.split_token(mention["end"])
        record: Record = {"tokens": sentence.tokens, "mentions": []}
        for key, mention in items:
            start, end = find_token_span(sentence.offsets, mention["start"], mention["end"])
            labels = (mention["type"] or UNTYPED_LABEL).split(TYPE_SEPARATOR)
            span: Record = {"start": start, "end": end, "labels": labels}
            if key == NON_ENTITIES_KEY:
                span["labels"] = [OUTSIDE]
            if key == NON_ENTITIES_KEY or mention.get("verified"):
                span["verified"] = True
            if start < end:
                record.setdefault(key, []).append(span)
        yield record
