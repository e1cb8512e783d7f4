"""Passages in which a language model finds the types and relations that the table lacks."""

import html
from functools import partial
from itertools import chain, product

import msgspec
import numpy as np
from filelock import FileLock

from relabel_plugin.corpus.arrays import select_disjoint
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import Schema
from relabel_plugin.runs.review_file import append_review_records, read_review_lines
from relabel_plugin.text.name_search import find_name_spans
from relabel_plugin.workflows.annotation import prompts
from relabel_plugin.workflows.annotation.answers import (
    Completion,
    UnusableAnswerError,
    parse_answer,
)
from relabel_plugin.workflows.annotation.passages import Passage, iter_passages
from relabel_plugin.workflows.annotation.requests import Annotator, Request
from relabel_plugin.workflows.project_review.anchors import Span, Subject
from relabel_plugin.workflows.project_review.session import ProjectReview


class _NamedEntity(msgspec.Struct):
    name: str
    type: str


class _NamedFact(msgspec.Struct):
    head: str
    relation: str
    tail: str


class _Findings(msgspec.Struct):
    entities: list[_NamedEntity] | None = None
    facts: list[_NamedFact] | None = None


def find_unlisted_labels(schema: Schema, table: KnowledgeBase) -> Schema:
    """The part of `schema` that has no row in `table`. Dates and numbers need none."""
    relations, types = (set(chain(*labels.values())) for labels in (table.facts, table.types))
    return Schema(
        {name: section for name, section in schema.relations.items() if name not in relations},
        {name: x for name, x in schema.types.items() if name not in types and x.value is None},
    )


class PassageSource:
    """What the model finds is stored as annotations of the origin "span", to be trained on."""

    def __init__(self, review: ProjectReview, model: str, unlisted: Schema) -> None:
        self._review, self._unlisted = review, unlisted
        self._path = review.project.annotated_passages_path
        instructions, self._answer_schema = prompts.make_passage_instructions(unlisted)
        self._system_message = {"role": "system", "content": instructions}
        self._annotator = Annotator(model, prompts.compute_digest(instructions))
        lines = read_review_lines(self._path) if self._path.exists() else ()
        self._answered = {x.line.id for x in lines if self._annotator.is_author(x.decision)}
        passages = dict(iter_passages(review.state.texts.items()))
        # The order of the digests is random, and independent of the other documents.
        self._passages = sorted(pair for pair in passages.items() if pair[0] not in self._answered)

    def count_answered(self) -> int:
        return len(self._answered)

    def count_unanswered(self) -> int:
        return len(self._passages)

    def make_requests(self, count: int) -> list[Request]:
        requests = []
        for digest, passage in self._passages[:count]:
            question = prompts.format_element("text", self._get_text(passage))
            messages = [self._system_message, {"role": "user", "content": question}]
            prompt = prompts.Prompt(messages, self._answer_schema)
            requests.append(Request(prompt, partial(self._store_answer, digest, passage)))
        del self._passages[:count]
        return requests

    def _get_text(self, passage: Passage) -> str:
        return self._review.state.texts[passage.document][passage.start : passage.end]

    def _store_answer(self, digest: str, passage: Passage, completion: Completion) -> int:
        try:
            findings = parse_answer(completion, _Findings)
            if findings == _Findings():
                raise UnusableAnswerError("not the requested JSON")
        except UnusableAnswerError:
            self._mark_answered(digest)
            raise
        mentions = [self._locate_entity(passage, entity) for entity in findings.entities or ()]
        facts = [self._locate_fact(passage, fact) for fact in findings.facts or ()]
        labels = _select_longest(dict(chain(*mentions))) | dict(chain(*facts))
        self._review.write_annotations(
            (subject.id, self._annotator.make_annotation(label, "span"))
            for subject, label in labels.items()
        )
        self._mark_answered(digest)
        return [*mentions, *facts].count([])

    def _mark_answered(self, digest: str) -> None:
        record = msgspec.to_builtins(self._annotator.make_annotation(None, "span"))
        with FileLock(f"{self._review.project.review_path}.lock"):
            append_review_records(self._path, [{"id": digest, **record}])
            self._answered.add(digest)

    def _find_spans(self, passage: Passage, name: str) -> list[Span]:
        text = self._get_text(passage)
        spans = find_name_spans(text, html.unescape(name)) or find_name_spans(text, name)
        return [(passage.start + start, passage.start + end) for start, end in spans]

    def _locate_entity(self, passage: Passage, entity: _NamedEntity) -> list[tuple[Subject, str]]:
        spans = self._find_spans(passage, entity.name) * (entity.type in self._unlisted.types)
        return [(Subject("entity", passage.document, (span,)), entity.type) for span in spans]

    def _locate_fact(self, passage: Passage, fact: _NamedFact) -> list[tuple[Subject, str]]:
        """At the nearest occurrences of its names, if it has any."""
        heads, tails = (self._find_spans(passage, name) for name in (fact.head, fact.tail))
        pairs = [pair for pair in product(heads, tails) if min(pair)[1] <= max(pair)[0]]
        if not pairs or heads == tails or fact.relation not in self._unlisted.relations:
            return []
        spans = min(pairs, key=lambda pair: max(pair)[0] - min(pair)[1])
        return [(Subject("fact", passage.document, spans, fact.relation), fact.relation)]


def _select_longest(mentions: dict[Subject, str]) -> dict[Subject, str]:
    """Of overlapping mentions."""
    subjects = list(mentions)
    ranges = np.array([subject.spans[0] for subject in subjects], np.int64).reshape(-1, 2)
    selected = select_disjoint(ranges, np.diff(ranges)[:, 0])
    return {subjects[row]: mentions[subjects[row]] for row in selected}
