"""What the review server and the model server share: the socket, JSON, and error statuses."""

import logging
import socket
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from flask import Flask, Response, request
from waitress import create_server
from werkzeug.exceptions import HTTPException, InternalServerError

from relabel_plugin.errors import ConflictError, InputError

T = TypeVar("T")

LOOPBACK_HOST = "127.0.0.1"


def open_socket(host: str, port: int) -> socket.socket:
    """A listening socket. With `port` 0, the system chooses a free one."""
    if not 0 <= port <= 65535:
        raise InputError(f"port must be from 0 to 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on port {port} of {host}: {error.strerror}") from None


class HttpServer:
    """`settings` are arguments of waitress."""

    def __init__(self, app: Flask, listener: socket.socket, **settings: Any) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # warns whenever one waits
        self._server: Any = create_server(app, sockets=[listener], **settings)
        host, port = listener.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"

    def serve_forever(self) -> None:
        """Returns on Ctrl-C."""
        self._server.run()


def register_error_handlers(app: Flask, make_error: Callable[[str, int], Response]) -> None:
    """`make_error` takes the message and the status."""

    @app.errorhandler(InputError)
    @app.errorhandler(msgspec.DecodeError)
    def report_input_error(error: Exception) -> Response:
        return make_error(str(error), 409 if isinstance(error, ConflictError) else 400)

    @app.errorhandler(HTTPException)
    def report_http_error(error: HTTPException) -> Response:
        is_internal = isinstance(error, InternalServerError)
        message = "The server failed. Its terminal shows the cause." if is_internal else None
        response = make_error(message or error.description or error.name, error.code or 500)
        response.headers.update([h for h in error.get_headers() if h[0] != "Content-Type"])
        return response


def parse_body(schema: type[T]) -> T:
    return msgspec.convert(request.get_json(), schema, str_keys=True)


def parse_query(schema: type[T]) -> T:
    return msgspec.convert(request.args.to_dict(), schema, strict=False)


def make_json_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, mimetype="application/json")
