"""What one browser tab does to a review: its queue, its writes, and their undo."""

from collections import deque
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import msgspec

from relabel_plugin.errors import ConflictError
from relabel_plugin.io.records import Record
from relabel_plugin.runs.review_file import Decision, Origin
from relabel_plugin.workflows.review.session import Review
from relabel_plugin.workflows.review.views import ReviewViews

_MAX_UNDO_COUNT = 100


class Target(msgspec.Struct):
    index: int
    origin: Origin


class _ActionRequest(msgspec.Struct, kw_only=True):
    description: str = ""  # the page shows it, and returns to `location`, when it undoes the action
    location: str = ""


class DecisionRequest(_ActionRequest):
    label: str | None  # `None` clears
    expected: dict[int, Decision | None]  # those on screen; an omitted example is undecided
    targets: list[Target] = []
    span: tuple[int, int, int] | None = None  # line, start and end of one more target
    rejected: list[Target] = []  # spans that become no entity
    new_label: bool = False
    is_false: bool = False


class SkipRequest(_ActionRequest):
    index: int


class CompletionRequest(_ActionRequest):
    target: Target  # the item on screen
    is_complete: bool
    entities: dict[int, str]  # by example index, the labels on screen


class _Action(NamedTuple):
    id: int
    request: _ActionRequest
    revert: Callable[[], object]
    offers: list[Target]  # the tab's offers before the action


class Tab:
    """Not thread-safe. A write raises `ConflictError` if the screen it was made on is outdated."""

    def __init__(self, review: Review, views: ReviewViews, tab_id: str) -> None:
        self._review, self._views, self._queue = review, views, review.open_queue(f"tab {tab_id}")
        self._offers: list[Target] = []  # a stack of the queue's items that await an answer
        self._history: deque[_Action] = deque(maxlen=_MAX_UNDO_COUNT)
        self._action_ids = count()

    def get_next_item(self) -> Record | None:
        """The same item until it is decided or skipped, and again after an undo."""
        while self._offers:
            [item] = self._review.get_items([self._offers[-1].index])
            if item["decision"] is None and item.get("line") not in self._review.complete_lines:
                return item | {"origin": self._offers[-1].origin}
            self._offers.pop()
        items = self._queue.get_next_items(1)
        self._offers = [Target(item["index"], item["origin"]) for item in items]
        return items[0] if items else None

    def write_decisions(self, request: DecisionRequest) -> None:
        review, targets = self._review, list(request.targets)
        if request.span:
            targets.append(Target(review.get_span_item(*request.span)["index"], "span"))

        def make_decision(target: Target, label: str | None, is_false: bool) -> Decision | None:
            old = request.expected.get(target.index)  # a revised answer keeps the first's origin
            origin = old.origin if old else target.origin
            return None if label is None else review.make_decision(label, origin, is_false)

        outside_label = review.corpus.OUTSIDE_LABEL
        decisions = {t.index: make_decision(t, outside_label, False) for t in request.rejected}
        decisions |= {t.index: make_decision(t, request.label, request.is_false) for t in targets}
        affected = list(decisions)
        if request.label not in (None, outside_label):
            affected += self._views.find_overlapping_entities(t.index for t in targets)
        expected = {index: request.expected.get(index) for index in affected}
        change = review.write_decisions(decisions, expected, request.new_label)
        self._add_action(request, lambda: review.write_decisions(change.before, change.after))

    def skip_item(self, request: SkipRequest) -> None:
        self._queue.skip(request.index)
        self._add_action(request, lambda: self._queue.unskip(request.index))
        self._offers = [offer for offer in self._offers if offer.index != request.index]

    def set_completion(self, request: CompletionRequest) -> None:
        review, target = self._review, request.target
        [item] = review.get_items([target.index])
        line, sentence = item["line"], self._views.get_sentence(item["line"])
        outside_label = review.corpus.OUTSIDE_LABEL
        entities = {
            s["index"]: s["label"] for s in sentence["spans"] if s["label"] != outside_label
        }
        if entities != request.entities or sentence["is_complete"] == request.is_complete:
            raise ConflictError("the sentence has changed since it was shown")
        before, after = review.set_sentence_complete(line, request.is_complete)
        if request.is_complete and item["decision"] is None:  # this answers the item too
            decision = review.make_decision(item["label"], target.origin)
            before = {target.index: None} | before
            after = after | review.write_decisions({target.index: decision}).after

        def revert() -> None:
            review.write_decisions(before, after)
            if confirmed := review.set_sentence_complete(line, not request.is_complete).before:
                review.write_decisions(confirmed)  # labels inferred since the sentence was reopened

        self._add_action(request, revert)

    def undo_action(self, action_id: int) -> None:
        """An action that another client has overwritten leaves the history without effect."""
        if not self._history or self._history[-1].id != action_id:
            raise ConflictError("it is no longer this tab's last action")
        action = self._history.pop()
        try:
            action.revert()
        except OSError:
            self._history.append(action)
            raise
        self._offers = [o for o in self._offers if o not in action.offers] + action.offers

    def describe_last_action(self) -> Record | None:
        if not self._history:
            return None
        action_id, request, *_ = self._history[-1]
        return {"id": action_id, "description": request.description, "location": request.location}

    def _add_action(self, request: _ActionRequest, revert: Callable[[], object]) -> None:
        self._history.append(_Action(next(self._action_ids), request, revert, self._offers[-1:]))
