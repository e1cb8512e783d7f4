"""The decisions on a project's facts and entities."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import get_args

import msgspec
from msgspec import UNSET, UnsetType

from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.io.records import Record
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.review_file import QUEUE_ORIGINS, Decision, Origin
from relabel_plugin.workflows.project_review.anchors import Span, Subject
from relabel_plugin.workflows.project_review.document import ItemState, ReviewedDocument
from relabel_plugin.workflows.project_review.items import serialize_decision
from relabel_plugin.workflows.project_review.log import NA, NIL, Entry
from relabel_plugin.workflows.project_review.reader import DocumentId, ItemOrId, ProjectReader
from relabel_plugin.workflows.project_review.selection import select_items
from relabel_plugin.workflows.project_review.store import Change, make_conflict_error
from relabel_plugin.workflows.review.queue import ReviewQueue

Expected = Record | None | UnsetType  # an item's `decision_record`, as the caller last saw it


class ProjectReview(ProjectReader):
    """Safe to use from several threads, and beside other processes that review the same project.

    Each write is on disk on return. A `queue` is a name; by default, the reviewer's own.
    """

    def __init__(self, project: ProjectDirectory) -> None:
        super().__init__(project)
        self.reviewer: str | None = None
        self.reliability: float | None = None
        self.seed = 0  # of the queue
        self._queues: dict[str, ReviewQueue] = {}

    def open_queue(self, name: str | None = None) -> ReviewQueue:
        """Queues of different names get different items."""
        name = name or f"reviewer {self.reviewer}"
        with self._store.lock():
            if name not in self._queues:  # an index is valid for one version of the records
                path = self.project.build_directory / f"queues-{self.state.candidates.digest}.json"
                self._queues[name] = ReviewQueue(name, path, self._store.lock, self._select_items)
            return self._queues[name]

    def get_next_items(self, count: int = 1, queue: str | None = None) -> list[Record]:
        """Undecided facts and mentions, the most informative first."""
        return self.open_queue(queue).get_next_items(count)

    def skip_item(self, item: ItemOrId, queue: str | None = None) -> None:
        """Omit the item from `get_next_items` until the review is opened again."""
        if (index := self.get_item(item)["index"]) is not None:
            self.open_queue(queue).skip(index)

    def add_decision(
        self,
        item: ItemOrId,
        label: str,
        *,
        is_false: bool = False,
        origin: Origin | None = None,
        queue: str | None = None,
        expected: Expected = UNSET,
    ) -> Change:
        """`label` is the relation that the document states or "NA"; or a type or "O".

        is_false: the fact is wrong, and not merely unstated in this document.
        origin: by default as the queue offered the item, and otherwise "list" or "span".
        expected: raise `ConflictError` unless this is the item's `decision_record`.
        """
        with self._store.lock():
            state = self._get_state(item, expected)
            return self._write(self._make_entries(state, label, origin, queue, is_false))

    def remove_decision(self, item: ItemOrId, *, expected: Expected = UNSET) -> Change:
        with self._store.lock():
            entries = (e for e in self._get_state(item, expected).entries if e.role == "decision")
            return self._store.write([Entry(e.subject, self._make_decision(None)) for e in entries])

    def undo(self, change: Change) -> Change:
        """Raises `ConflictError` if one of its subjects has since been decided again."""
        with self._store.lock():
            return self._store.revert(change, self._make_decision(None))

    def correct_arguments(
        self,
        item: ItemOrId,
        head_span: Span | None = None,
        tail_span: Span | None = None,
        *,
        origin: Origin | None = None,
        queue: str | None = None,
        expected: Expected = UNSET,
    ) -> Change:
        """Reject the fact, and accept it with other arguments. One that is `None` is kept."""
        with self._store.lock():
            state = self._get_state(item, expected)
            old = state.subject
            check_choice("kind", old.kind, ["fact"])
            spans = head_span or old.spans[0], tail_span or old.spans[1]
            new = self._make_subject("fact", old.document, spans, old.relation)
            if new == old:
                raise InputError("head_span or tail_span must differ from the fact's")
            entries = self._make_entries(state, NA, origin, queue)
            return self._write([*entries, self._make_fact_entry(new)])

    def add_fact(
        self, document: DocumentId, head_span: Span, relation: str, tail_span: Span
    ) -> Change:
        """A span that is no mention becomes one, and replaces those that it overlaps."""
        subject = self._make_subject("fact", document, [head_span, tail_span], relation)
        with self._store.lock():
            return self._store.write([self._make_fact_entry(subject)])

    def add_entity(self, document: DocumentId, span: Span, type: str) -> Change:
        """It replaces the mentions that it overlaps."""
        return self.add_decision(self._make_subject("entity", document, [span]).id, type)

    def merge_entities(self, document: DocumentId, span: Span, other_span: Span) -> Change:
        """Where both have a type or a link, that of `span` is kept."""
        return self._write_edit(self._make_subject("merge", document, [span, other_span]), "same")

    def split_entity(self, document: DocumentId, span: Span) -> Change:
        """The mentions with this name form a new entity; only `span`, if all have this name."""
        return self._write_edit(self._make_subject("split", document, [span]), "different")

    def link_entity(self, document: DocumentId, span: Span, kb_id: str | None) -> Change:
        """`None` says that the table lacks the entity."""
        if kb_id is not None and kb_id not in self.state.vocabulary.names_by_id:
            raise InputError(f"the table has no entity with the id {kb_id!r}")
        return self._write_edit(self._make_subject("link", document, [span]), kb_id or NIL)

    def get_annotation_items(
        self, count: int, is_annotated: Callable[[Decision], bool] = lambda _: True
    ) -> list[Record]:
        """For a language model: undecided items without an annotation that `is_annotated`."""
        with self._store.lock():
            entries = self.state.log.iter_entries("annotation")
            subjects = [entry.subject for entry in entries if is_annotated(entry.decision)]
            indices = {self.state.get_index(self.state.get_item_state(s)) for s in subjects}
            return self._select_items(count, [index for index in indices if index is not None])

    def write_annotations(self, annotations: Iterable[tuple[ItemOrId, Decision]]) -> None:
        """Each `Decision` must name its `language_model`. An unusable answer has no label."""
        entries = []
        for item, annotation in annotations:
            if not annotation.is_annotation:
                raise InputError("an annotation must have a `language_model`")
            subject = self._find_subject(item)
            if annotation.label is not None:
                self._check_label(subject, annotation.label)
            annotation = msgspec.structs.replace(annotation, time=annotation.time or _get_time())
            entries.append(Entry(subject, annotation, "annotation"))
        with self._store.lock():
            self._store.write(entries)

    def _select_items(self, count: int, excluded: Collection[int]) -> list[Record]:
        origins = select_items(
            self.state, self.get_model(), self._is_listed, count, excluded, self.seed
        )
        items = self._make_items(map(self.state.get_subject, origins))
        return [item | {"origin": origins[item["index"]]} for item in items]

    def _get_state(self, item: ItemOrId, expected: Expected) -> ItemState:
        state = self.state.get_item_state(self._find_subject(item))
        if expected is not UNSET and expected != serialize_decision(state):
            raise make_conflict_error(entry.decision if (entry := state.get_entry()) else None)
        return state

    def _check_label(self, subject: Subject, label: str) -> None:
        choices = (
            [*self.schema.relations, NA] if subject.relation else [*self.schema.types, OUTSIDE]
        )
        check_choice("label", label, choices)

    def _make_decision(
        self, label: str | None, origin: Origin = "span", is_false: bool = False
    ) -> Decision:
        return Decision(label, origin, self.reviewer, _get_time(), self.reliability, is_false)

    def _make_entries(
        self,
        state: ItemState,
        label: str,
        origin: Origin | None,
        queue: str | None,
        is_false: bool = False,
    ) -> list[Entry]:
        """The decision, after the items that it passes over."""
        subject, index, offered = state.subject, self.state.get_index(state), self.open_queue(queue)
        self._check_label(subject, label)
        if is_false and label == subject.relation:
            raise InputError("is_false applies only to a fact that is rejected")
        earlier = [e.decision.origin for e in self.state.log.get_entries(subject)]
        # A revised answer came up as the first one did.
        origin = origin or next((x for x in earlier if x in QUEUE_ORIGINS), None)
        origin = origin or ("span" if index is None else offered.get_origin(index) or "list")
        check_choice("origin", origin, get_args(Origin))
        entries = []
        if index is not None and origin in QUEUE_ORIGINS:
            entries += self._make_skip_entries(offered.find_passed_items(index, ()))
        decision = self._make_decision(label, origin, is_false)
        if subject.relation:
            return [*entries, self._make_fact_entry(subject)._replace(decision=decision)]
        return [*entries, Entry(subject, decision)]

    def _make_skip_entries(self, origins: dict[int, Origin]) -> list[Entry]:
        entries = []
        for index, origin in origins.items():
            if self.state.is_open[index]:
                subject = self.state.get_subject(index)
                if not self.state.log.get_entries(subject, "skip"):
                    score = self.get_item(subject.id)["score"]
                    entries.append(
                        Entry(subject, self._make_decision(None, origin), "skip", (), score)
                    )
        return entries

    def _write(self, entries: list[Entry]) -> Change:
        """Also rejects the offered facts that the last entry rules out.

        A sampled fact that left the queue without an answer would bias the estimate.
        """
        old = self.state.get_document((last := entries[-1]).subject.document)
        if last.subject.kind != "fact":
            log, key = dict(self.state.log.documents.get(old.id, {})), (last.subject, last.role)
            log.pop(key, None)
            new = ReviewedDocument(old.record, old.text, log | {key: [last]}, self.state.vocabulary)
            for state in old.fact_states.values():
                if (index := self.state.get_index(state)) is None or not self.state.is_open[index]:
                    continue
                origins = filter(None, (queue.get_origin(index) for queue in self._queues.values()))
                if (origin := next(origins, None)) and not new.is_candidate(state):
                    entries.append(Entry(state.subject, self._make_decision(NA, origin)))
        return self._store.write(entries)

    def _make_fact_entry(self, subject: Subject) -> Entry:
        """An argument without a type gets the relation's, if that permits only one."""
        document, relation = self.state.get_document(subject.document), subject.relation or NA
        definition = self.schema.relations[relation]
        permitted: Sequence[list[str]] = definition.head_types, definition.tail_types
        types = tuple(
            document.mentions[span]["type"] or (labels[0] if len(labels) == 1 else None)
            for span, labels in zip(subject.spans, permitted, strict=True)
        )
        evidence = document.serialize_fact(document.get_state(subject))["evidence"]
        sentences = tuple(sentence["text"] for sentence in evidence)
        return Entry(subject, self._make_decision(relation), types=types, evidence=sentences)

    def _write_edit(self, subject: Subject, label: str) -> Change:
        with self._store.lock():
            document = self.state.get_document(subject.document)
            for span in subject.spans:
                if span not in document.mentions:
                    raise InputError(f"{list(span)} is not a mention; add it with add_entity")
            return self._write([Entry(subject, self._make_decision(label))])


def _get_time() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
