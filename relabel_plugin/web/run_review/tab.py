"""The writes of one browser tab to a run's review."""

import msgspec

from relabel_plugin.errors import ConflictError
from relabel_plugin.io.records import Record
from relabel_plugin.runs.review_file import Decision, Origin
from relabel_plugin.web.tab import ActionRequest, Actions, Tab
from relabel_plugin.workflows.review.session import Review
from relabel_plugin.workflows.review.views import ReviewViews


class Target(msgspec.Struct):
    index: int
    origin: Origin


class DecisionRequest(ActionRequest):
    label: str | None  # `None` clears
    expected: dict[int, Decision | None]  # those on screen; an omitted example is undecided
    targets: list[Target] = []
    span: tuple[int, int, int] | None = None  # line, start and end of one more target
    rejected: list[Target] = []  # spans that become no entity
    new_label: bool = False
    is_false: bool = False


class CompletionRequest(ActionRequest):
    target: Target  # the item on screen
    is_complete: bool
    entities: dict[int, str]  # by example index, the labels on screen


class RunTab(Tab):
    def __init__(self, review: Review, views: ReviewViews, queue_name: str) -> None:
        super().__init__(review.open_queue(queue_name))
        self._review, self._views = review, views

    def write_decisions(self, request: DecisionRequest) -> None:
        review, targets = self._review, list(request.targets)
        if request.span:
            targets.append(Target(review.get_span_item(*request.span)["index"], "span"))

        def make_decision(target: Target, label: str | None, is_false: bool) -> Decision | None:
            old = request.expected.get(target.index)  # a revised answer keeps the first's origin
            origin = old.origin if old else target.origin
            return None if label is None else review.make_decision(label, origin, is_false)

        outside_label = review.corpus.negative_label
        decisions = {t.index: make_decision(t, outside_label, False) for t in request.rejected}
        decisions |= {t.index: make_decision(t, request.label, request.is_false) for t in targets}
        affected = list(decisions)
        if request.label not in (None, outside_label):
            affected += self._views.find_overlapping_entities(t.index for t in targets)
        expected = {index: request.expected.get(index) for index in affected}
        change = review.write_decisions(decisions, expected, request.new_label)
        self._add_action(request, lambda: review.write_decisions(change.before, change.after))

    def set_completion(self, request: CompletionRequest) -> None:
        review, target = self._review, request.target
        [item] = review.get_items([target.index])
        line, sentence = item["line"], self._views.get_sentence(item["line"])
        outside_label = review.corpus.negative_label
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

    def _get_open_item(self, offer: Record) -> Record | None:
        [item] = self._review.get_items([offer["index"]])
        is_open = item["decision"] is None and item.get("line") not in self._review.complete_lines
        return item if is_open else None


ACTIONS: Actions = {
    "decisions": (DecisionRequest, RunTab.write_decisions),
    "completion": (CompletionRequest, RunTab.set_completion),
}
