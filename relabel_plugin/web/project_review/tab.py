"""The writes of one browser tab to a project's review."""

import hashlib
from functools import partial

import msgspec

from relabel_plugin.errors import ConflictError
from relabel_plugin.io.records import Record
from relabel_plugin.runs.review_file import Origin
from relabel_plugin.web.tab import ActionRequest, Actions, Tab
from relabel_plugin.workflows.project_review.anchors import Span
from relabel_plugin.workflows.project_review.session import ProjectReview
from relabel_plugin.workflows.project_review.store import Change

_MENTION_KEYS = ("start", "end", "type", "entity", "kb_ids", "decision_record")


class _ItemRequest(ActionRequest):
    id: str
    expected: Record | None  # the `decision_record` on screen


class _DecisionRequest(_ItemRequest):
    label: str | None  # `None` clears
    is_false: bool = False


class _DocumentRequest(ActionRequest):
    document: str | int
    version: str  # of the document on screen
    span: Span


class _LabelRequest(_DocumentRequest):
    label: str


class _LinkRequest(_DocumentRequest):
    kb_id: str | None


class _PairRequest(_DocumentRequest):
    other_span: Span


class _FactRequest(_PairRequest):
    relation: str


class _CorrectionRequest(_PairRequest):
    id: str
    expected: Record | None


def compute_version(document: Record) -> str:
    """A digest of the mentions and the decisions of a result of `get_document`."""
    mentions = [list(map(mention.get, _MENTION_KEYS)) for mention in document["entities"]]
    facts = {fact["id"]: fact["decision_record"] for fact in document["facts"] if fact["decision"]}
    content = msgspec.json.encode([mentions, facts], order="sorted")
    return hashlib.blake2b(content, digest_size=8).hexdigest()


class ProjectTab(Tab):
    def __init__(self, review: ProjectReview, queue_name: str) -> None:
        super().__init__(review.open_queue(queue_name))
        self._review, self._queue_name = review, queue_name

    def write_decision(self, request: _DecisionRequest) -> None:
        if request.label is None:
            change = self._review.remove_decision(request.id, expected=request.expected)
        else:
            change = self._review.add_decision(
                request.id,
                request.label,
                is_false=request.is_false,
                origin=self._find_origin(request.id),
                queue=self._queue_name,
                expected=request.expected,
            )
        self._add_change(request, change)

    def correct_arguments(self, request: _CorrectionRequest) -> None:
        self._check_version(request)
        change = self._review.correct_arguments(
            request.id,
            request.span,
            request.other_span,
            origin=self._find_origin(request.id),
            queue=self._queue_name,
            expected=request.expected,
        )
        self._add_change(request, change)

    def label_span(self, request: _LabelRequest) -> None:
        self._check_version(request)
        item = self._review.get_span_item(request.document, *request.span)
        change = self._review.add_decision(item, request.label, queue=self._queue_name)
        self._add_change(request, change)

    def add_fact(self, request: _FactRequest) -> None:
        self._check_version(request)
        arguments = request.span, request.relation, request.other_span
        self._add_change(request, self._review.add_fact(request.document, *arguments))

    def merge_entities(self, request: _PairRequest) -> None:
        self._check_version(request)
        spans = request.span, request.other_span
        self._add_change(request, self._review.merge_entities(request.document, *spans))

    def split_entity(self, request: _DocumentRequest) -> None:
        self._check_version(request)
        self._add_change(request, self._review.split_entity(request.document, request.span))

    def link_entity(self, request: _LinkRequest) -> None:
        self._check_version(request)
        change = self._review.link_entity(request.document, request.span, request.kb_id)
        self._add_change(request, change)

    def _get_open_item(self, offer: Record) -> Record | None:
        item = self._review.get_item(offer["id"])  # also reads the writes of other processes
        return item if self._review.state.is_open[offer["index"]] else None

    def _find_origin(self, item_id: str) -> Origin | None:
        """After an undo, the queue itself no longer knows how it had offered the item."""
        return next((offer["origin"] for offer in self._offers if offer["id"] == item_id), None)

    def _check_version(self, request: _DocumentRequest) -> None:
        if compute_version(self._review.get_document(request.document, 0)) != request.version:
            raise ConflictError("the document's entities or facts have changed since it was shown")

    def _add_change(self, request: ActionRequest, change: Change) -> None:
        self._add_action(request, partial(self._review.undo, change))


ACTIONS: Actions = {
    "decisions": (_DecisionRequest, ProjectTab.write_decision),
    "correction": (_CorrectionRequest, ProjectTab.correct_arguments),
    "entity": (_LabelRequest, ProjectTab.label_span),
    "fact": (_FactRequest, ProjectTab.add_fact),
    "merge": (_PairRequest, ProjectTab.merge_entities),
    "split": (_DocumentRequest, ProjectTab.split_entity),
    "link": (_LinkRequest, ProjectTab.link_entity),
}
