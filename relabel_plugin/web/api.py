"""The JSON interface of the review page."""

import threading

import msgspec
import numpy as np
from flask import Blueprint, Response, request

from relabel_plugin.io.files import encode_csv
from relabel_plugin.io.records import Record
from relabel_plugin.web.http_server import make_json_response, parse_body, parse_query
from relabel_plugin.web.run_summary import describe_run, make_commands
from relabel_plugin.web.tab import CompletionRequest, DecisionRequest, SkipRequest, Tab
from relabel_plugin.workflows.review.session import Review
from relabel_plugin.workflows.review.views import Filters, GroupType, ReviewViews

_PAGE_SIZE = 50


class _IndexList(msgspec.Struct):
    indices: list[int]


class _ItemQuery(msgspec.Struct):
    index: int


class _GroupQuery(msgspec.Struct):
    by: GroupType = "name"
    text: str = ""
    key: int = 0


class _UndoRequest(msgspec.Struct):
    id: int


def create_api(review: Review) -> Blueprint:
    api, views = Blueprint("api", __name__), ReviewViews(review)
    tabs: dict[str, Tab] = {}
    tab_lock = threading.Lock()

    def get_tab() -> Tab:
        tab_id = request.headers["X-Tab-Id"]
        if tab_id not in tabs:
            tabs[tab_id] = Tab(review, views, tab_id)
        return tabs[tab_id]

    def add_sentence(item: Record | None) -> Record | None:
        if item is None or review.corpus.OUTSIDE_LABEL is None:
            return item
        return item | {"sentence": views.get_sentence(item["line"])}

    @api.get("/run")
    def get_run() -> Response:
        return make_json_response(describe_run(review))

    @api.get("/commands")
    def get_commands() -> Response:
        return make_json_response(make_commands(review.run))

    @api.get("/progress")
    def get_progress() -> Response:
        return make_json_response(review.get_progress())

    @api.get("/next")
    def get_next_item() -> Response:
        with tab_lock:
            return make_json_response(add_sentence(get_tab().get_next_item()))

    @api.get("/item")
    def get_item() -> Response:
        return make_json_response(
            add_sentence(review.get_items([parse_query(_ItemQuery).index])[0])
        )

    @api.post("/items")
    def get_items() -> Response:
        return make_json_response(list(views.iter_items(parse_body(_IndexList).indices)))

    @api.post("/list")
    def list_items() -> Response:
        """The body has the rows already shown, since a decision changes the order of the rest."""
        indices = views.find_examples(parse_query(Filters))
        indices = indices[~np.isin(indices, parse_body(_IndexList).indices)]
        items = review.get_items(indices[:_PAGE_SIZE])
        return make_json_response({"total": len(indices), "items": items})

    @api.get("/list.csv")
    def export_items() -> Response:
        content = encode_csv(views.iter_table_rows(parse_query(Filters)))
        headers = {"Content-Disposition": "attachment; filename=review.csv"}
        return Response(content, mimetype="text/csv", headers=headers)

    @api.get("/groups")
    def list_groups() -> Response:
        query = parse_query(_GroupQuery)
        return make_json_response(views.list_groups(query.by, query.text, _PAGE_SIZE))

    @api.get("/group")
    def get_group() -> Response:
        query = parse_query(_GroupQuery)
        return make_json_response(views.get_group(query.by, query.key))

    @api.get("/last_action")
    @api.post("/<any(decisions, skip, completion, undo):name>")
    def perform_action(name: str | None = None) -> Response:
        """Answers with the action that the tab's next undo would revert."""
        with tab_lock:
            tab = get_tab()
            match name:
                case "decisions":
                    tab.write_decisions(parse_body(DecisionRequest))
                case "skip":
                    tab.skip_item(parse_body(SkipRequest))
                case "completion":
                    tab.set_completion(parse_body(CompletionRequest))
                case "undo":
                    tab.undo_action(parse_body(_UndoRequest).id)
            return make_json_response(tab.describe_last_action())

    return api
