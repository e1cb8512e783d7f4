"""The JSON interface of the page that reviews a run."""

from functools import partial

import msgspec
import numpy as np
from flask import Blueprint, Response

from relabel_plugin.io.files import encode_csv
from relabel_plugin.io.records import Record
from relabel_plugin.web.commands import make_run_commands
from relabel_plugin.web.http_server import make_json_response, parse_body, parse_query
from relabel_plugin.web.run_review.summary import describe_run
from relabel_plugin.web.run_review.tab import ACTIONS, RunTab
from relabel_plugin.web.tab import create_tab_api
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


def create_api(review: Review) -> Blueprint:
    views = ReviewViews(review)

    def add_sentence(item: Record) -> Record:
        if not review.corpus.OMITS_NEGATIVES:
            return item
        return item | {"sentence": views.get_sentence(item["line"])}

    api = create_tab_api(partial(RunTab, review, views), ACTIONS, add_sentence)

    @api.get("/subject")
    def get_subject() -> Response:
        return make_json_response(describe_run(review))

    @api.get("/commands")
    def get_commands() -> Response:
        return make_json_response(make_run_commands(review.run))

    @api.get("/progress")
    def get_progress() -> Response:
        return make_json_response(review.get_progress())

    @api.get("/unmatched")
    def list_unmatched_decisions() -> Response:
        return make_json_response(review.list_unmatched_decisions())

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

    return api
