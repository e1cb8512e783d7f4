"""The server of a review. It serves only the loopback address, under a secret path."""

import secrets
from importlib.resources import files
from pathlib import PurePath

from flask import Flask, Response, render_template, request, send_from_directory

from relabel_plugin.web.http_server import (
    LOOPBACK_HOST,
    HttpServer,
    open_socket,
    register_error_handlers,
)
from relabel_plugin.web.project_review.api import create_api as create_project_api
from relabel_plugin.web.run_review.api import create_api as create_run_api
from relabel_plugin.workflows.project_review.session import ProjectReview
from relabel_plugin.workflows.review.session import Review

_THREAD_COUNT = 12  # each tab can hold two with requests that wait for a pass over the corpus
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# `mimetypes` reads the Windows registry, which may map .js to text/plain.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
_WRONG_TOKEN_MESSAGE = (
    "This address is not the server's, which changes at each start. "
    "Open the one that “relabel review” printed last."
)


class ReviewServer(HttpServer):
    def __init__(self, review: Review | ProjectReview, port: int = 0) -> None:
        # A new token also rejects the tabs of an earlier server, whose indices can differ.
        token = secrets.token_urlsafe(24)
        app = create_app(review, token)
        super().__init__(app, open_socket(LOOPBACK_HOST, port), threads=_THREAD_COUNT)
        self.url += f"{token}/"


def create_app(review: Review | ProjectReview, token: str) -> Flask:
    directory = str(files("relabel_plugin") / "web" / "static")
    app = Flask(__name__, static_folder=None, template_folder=directory)
    app.config["TRUSTED_HOSTS"] = [LOOPBACK_HOST, "localhost"]
    if isinstance(review, ProjectReview):
        api, template = create_project_api(review), "project_review/index.html"
    else:
        api, template = create_run_api(review), "run_review/index.html"
    app.register_blueprint(api, url_prefix=f"/{token}/api")

    @app.get(f"/{token}/")
    def get_page() -> str:
        return render_template(template)

    @app.get(f"/{token}/static/<path:name>")
    def get_static_file(name: str) -> Response:
        media_type = _MEDIA_TYPES.get(PurePath(name).suffix)
        return send_from_directory(directory, name, mimetype=media_type)

    @app.before_request
    def check_request() -> Response | None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            return _make_error(_WRONG_TOKEN_MESSAGE, 403)
        if request.origin not in (None, f"http://{request.host}"):
            return _make_error("Cross-origin requests are not allowed.", 403)
        return None

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    register_error_handlers(app, _make_error)
    app.register_error_handler(OSError, lambda error: _make_error(str(error), 507))
    return app


def _make_error(message: str, status: int) -> Response:
    return Response(message[:1].upper() + message[1:], status, mimetype="text/plain")
