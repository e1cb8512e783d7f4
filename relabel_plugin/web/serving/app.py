"""The HTTP interface of `relabel serve`: its routes, limits and access rules."""

import codecs
import ipaddress
import os
import secrets
from contextlib import ExitStack
from typing import Any

import msgspec
from flask import Flask, Response, abort, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.io.files import PathLike
from relabel_plugin.web.http_server import (
    LOOPBACK_HOST,
    HttpServer,
    make_json_response,
    open_socket,
    register_error_handlers,
)
from relabel_plugin.web.serving.batcher import Batcher
from relabel_plugin.web.serving.service import Service, load_service

TOKEN_VARIABLE = "RELABEL_TOKEN"
DEFAULT_MAX_BYTES = 1_000_000

_CONNECTION_LIMIT = 128  # each has a thread, so that a health check never waits for a batch
# waitress rejects a body that exceeds `max_bytes` by this much unread, and closes the connection.
# A smaller one is read first, so that a client that is still sending receives the error.
_MAX_DISCARDED_BYTES = 64_000_000


def create_model_server(
    path: PathLike,
    host: str = LOOPBACK_HOST,
    port: int = 8000,
    max_bytes: int = DEFAULT_MAX_BYTES,
    **options: Any,
) -> tuple[HttpServer, str]:
    """Returns the server and its route. `options` are those of `load_service`."""
    check_range("max_bytes", max_bytes, 1)
    token = read_token(host)
    with ExitStack() as stack:
        listener = stack.enter_context(open_socket(host, port))  # fails before the slow loading
        service = load_service(path, **options)
        stack.pop_all()
    limits = {"threads": _CONNECTION_LIMIT, "connection_limit": _CONNECTION_LIMIT}
    limits["max_request_body_size"] = max_bytes + _MAX_DISCARDED_BYTES
    return HttpServer(create_app(service, token, max_bytes), listener, **limits), service.route


def read_token(host: str) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not is_loopback(host):
        raise InputError(
            f"--host {host!r} is not a loopback address, so it needs a token: "
            f"set the environment variable {TOKEN_VARIABLE} to a long random string"
        )
    if not token.isascii():
        raise InputError(f"{TOKEN_VARIABLE} must be ASCII, since it is sent in an HTTP header")
    return token or None


def is_loopback(host: str) -> bool:
    """No name is resolved, since its owner can point it at any address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def create_app(service: Service, token: str | None, max_bytes: int = DEFAULT_MAX_BYTES) -> Flask:
    app, batcher = Flask(__name__, static_folder=None), Batcher(service.process_batch)
    register_error_handlers(app, lambda text, status: make_json_response({"error": text}, status))

    @app.before_request
    def check_request() -> None:
        if token is None:
            _check_local_request()
        elif request.endpoint != "get_health":
            _check_token(token)
        if request.url_rule is None and request.path not in ("/health", f"/{service.route}"):
            abort(404, f"this model answers POST /{service.route} and GET /health")

    @app.get("/health")
    def get_health() -> Response:
        return make_json_response({"status": "ok"})

    @app.post(f"/{service.route}")
    def process_record() -> Response:
        body = request.stream.read(max_bytes + 1)
        if len(body) > max_bytes:
            abort(413, f"the body exceeds {max_bytes:,} bytes; split it, or raise --max-bytes")
        try:
            record = msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=service.schema)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"the body is not a valid request in UTF-8 JSON: {error}") from None
        result = batcher.submit_record(record, len(body)).result()
        if "error" in result:
            raise InputError(result["error"])
        return make_json_response(result)

    return app


def _check_local_request() -> None:
    """Rejects what a web page can send: by DNS rebinding, or from another origin."""
    host = request.headers.get("Host", LOOPBACK_HOST)
    if not is_loopback(host[1:].partition("]")[0] if host[:1] == "[" else host.partition(":")[0]):
        abort(403, f"Host must be a loopback address unless {TOKEN_VARIABLE} is set")
    if request.origin not in (None, f"http://{host}"):
        abort(403, f"cross-origin requests are not allowed unless {TOKEN_VARIABLE} is set")


def _check_token(token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), token.encode()):
        message = f"send the header 'Authorization: Bearer TOKEN' with the {TOKEN_VARIABLE}"
        raise Unauthorized(message, www_authenticate=WWWAuthenticate("bearer"))
