"""The JSON interface of the page that reviews a project."""

from functools import partial
from typing import Annotated, Literal

import msgspec
from flask import Blueprint, Response, request

from relabel_plugin.io.records import Record
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.web.commands import make_project_commands
from relabel_plugin.web.http_server import make_json_response, parse_query
from relabel_plugin.web.project_review.tab import ACTIONS, ProjectTab, compute_version
from relabel_plugin.web.tab import create_tab_api
from relabel_plugin.workflows.project_review.log import NA
from relabel_plugin.workflows.project_review.session import ProjectReview

_PAGE_SIZE = 50
_EXCERPT_LENGTH = 240
_SEARCHED_KEYS = ("head", "relation", "tail", "text", "label", "document")


class _ListQuery(msgspec.Struct):
    status: Literal["decided", "disputed", "annotated"] = "decided"
    text: str = ""
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    count: Annotated[int, msgspec.Meta(ge=1)] = _PAGE_SIZE


def create_api(review: ProjectReview) -> Blueprint:
    project = review.project
    build_time = project.records_path.stat().st_mtime_ns

    def describe_document(document_id: str | int, focus: int = 0) -> Record:
        document = review.get_document(document_id, focus)
        return document | {"version": compute_version(document)}

    def add_document(item: Record) -> Record:
        focus = item["head_span"][0] if item["kind"] == "fact" else item["start"]
        return {"item": item, "source": describe_document(item["document"], focus)}

    api = create_tab_api(partial(ProjectTab, review), ACTIONS, add_document)

    @api.get("/subject")
    def get_subject() -> Response:
        subject: Record = {"name": project.path.resolve().name, "min_score": review.min_score}
        subject |= {"no_relation": NA, "no_entity": OUTSIDE} | msgspec.structs.asdict(review.schema)
        return make_json_response(subject)

    @api.get("/commands")
    def get_commands() -> Response:
        return make_json_response(make_project_commands(project))

    @api.get("/progress")
    def get_progress() -> Response:
        is_outdated = project.records_path.stat().st_mtime_ns != build_time
        return make_json_response(review.get_progress() | {"is_outdated": is_outdated})

    @api.get("/item")
    def get_item() -> Response:
        return make_json_response(add_document(review.get_item(request.args["id"])))

    @api.get("/document")
    def get_document() -> Response:
        return make_json_response({"item": None, "source": describe_document(request.args["id"])})

    @api.get("/table")
    def search_table() -> Response:
        return make_json_response(review.search_table(request.args["text"]))

    @api.get("/unmatched")
    def list_unmatched_decisions() -> Response:
        return make_json_response(review.list_unmatched_decisions())

    @api.get("/list")
    def list_items() -> Response:
        query = parse_query(_ListQuery)
        items = _list_items(review, query.status)
        matches = [item for item in items if _contains_words(_get_search_text(item), query.text)]
        return make_json_response({"total": len(matches), "items": _slice_page(matches, query)})

    @api.get("/documents")
    def list_documents() -> Response:
        query, texts = parse_query(_ListQuery), review.state.texts
        ids = [i for i, text in texts.items() if _contains_words(f"{i}\n{text}", query.text)]
        items = [{"id": i, "text": texts[i][:_EXCERPT_LENGTH]} for i in _slice_page(ids, query)]
        return make_json_response({"total": len(ids), "items": items})

    return api


def _list_items(review: ProjectReview, status: str) -> list[Record]:
    if status == "annotated":
        entries = list(review.state.log.iter_entries("annotation"))
        return [review.get_item(entry.subject.id) for entry in entries if entry.decision.label]
    return review.list_disagreements() if status == "disputed" else review.list_decided_items()


def _get_search_text(item: Record) -> str:
    reviewer = (item["decision_record"] or {}).get("reviewer")
    return "\n".join(str(value or "") for value in [reviewer, *map(item.get, _SEARCHED_KEYS)])


def _contains_words(text: str, query: str) -> bool:
    text = text.casefold() if query else ""
    return all(word in text for word in query.casefold().split())


def _slice_page(rows: list, query: _ListQuery) -> list:
    return rows[query.offset : query.offset + query.count]
