"""What one browser tab does to any review: its queue, its skips, and the undo of its actions."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, NamedTuple

import msgspec
from flask import Blueprint, Response, abort, request

from relabel_plugin.errors import ConflictError
from relabel_plugin.io.records import Record
from relabel_plugin.web.http_server import make_json_response, parse_body
from relabel_plugin.workflows.review.queue import ReviewQueue

_MAX_UNDO_COUNT = 100

# By route, the schema of its body and the method of `Tab` that takes it.
Actions = Mapping[str, tuple[type, Callable[[Any, Any], None]]]


class ActionRequest(msgspec.Struct, kw_only=True):
    description: str = ""  # the page shows it, and returns to `location`, when it undoes the action
    location: str = ""


class _SkipRequest(ActionRequest):
    index: int


class _UndoRequest(msgspec.Struct):
    id: int


class _Action(NamedTuple):
    id: int
    request: ActionRequest
    revert: Callable[[], object]
    offers: list[Record]  # the tab's offers before the action


class Tab(ABC):
    """Not thread-safe. A write raises `ConflictError` if the screen it was made on is outdated."""

    def __init__(self, queue: ReviewQueue) -> None:
        self._queue = queue
        self._offers: list[Record] = []  # a stack of the queue's items that await an answer
        self._history: deque[_Action] = deque(maxlen=_MAX_UNDO_COUNT)
        self._action_ids = count()

    def get_next_item(self) -> Record | None:
        """The same item until it is decided or skipped, and again after an undo."""
        while self._offers:
            if item := self._get_open_item(self._offers[-1]):
                return item | {"origin": self._offers[-1]["origin"]}
            self._offers.pop()
        self._offers = self._queue.get_next_items(1)
        return self._offers[0] if self._offers else None

    def skip_item(self, request: _SkipRequest) -> None:
        self._queue.skip(request.index)
        self._add_action(request, lambda: self._queue.unskip(request.index))
        self._offers = [offer for offer in self._offers if offer["index"] != request.index]

    def undo_action(self, request: _UndoRequest) -> None:
        """An action that another client has overwritten leaves the history without effect."""
        if not self._history or self._history[-1].id != request.id:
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

    @abstractmethod
    def _get_open_item(self, offer: Record) -> Record | None:
        """The offered item as it is now, or `None` if it no longer needs an answer."""

    def _add_action(self, request: ActionRequest, revert: Callable[[], object]) -> None:
        self._history.append(_Action(next(self._action_ids), request, revert, self._offers[-1:]))


def create_tab_api(
    create_tab: Callable[[str], Tab], actions: Actions, add_context: Callable[[Record], Record]
) -> Blueprint:
    """`create_tab` takes the name of a queue. `add_context` adds what is shown around an item."""
    api, tabs, lock = Blueprint("api", __name__), dict[str, Tab](), threading.Lock()
    actions = {
        "skip": (_SkipRequest, Tab.skip_item),
        "undo": (_UndoRequest, Tab.undo_action),
        **actions,
    }

    def get_tab() -> Tab:
        tab_id = request.headers["X-Tab-Id"]
        if tab_id not in tabs:
            tabs[tab_id] = create_tab(f"tab {tab_id}")
        return tabs[tab_id]

    @api.get("/next")
    def get_next_item() -> Response:
        with lock:
            item = get_tab().get_next_item()
            return make_json_response(item and add_context(item))

    @api.get("/last_action")
    @api.post("/<name>")
    def perform_action(name: str | None = None) -> Response:
        """Answers with the action that the tab's next undo would revert."""
        with lock:
            if name is not None:
                schema, perform = actions.get(name) or abort(404)
                perform(get_tab(), parse_body(schema))
            return make_json_response(get_tab().describe_last_action())

    return api
