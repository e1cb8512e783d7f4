"""A stand-in for an OpenAI-compatible server, on the loopback interface."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Reply(NamedTuple):
    body: object
    status: int = 200
    headers: tuple = (("retry-after-ms", "1"),)  # so that the client's retries take no time


def make_reply(content, **fields):
    content = content if isinstance(content, str | None) else json.dumps(content)
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    return Reply({"choices": [choice | fields], "usage": {"total_tokens": 10}})


def make_error(status, message="error"):
    return Reply({"error": {"message": message}}, status)


def get_question(body):
    return body["messages"][-1]["content"]


def get_element(body, name):
    return re.findall(f"<{name}>(.*?)</{name}>", get_question(body), re.DOTALL)[-1]


def get_labels(body):
    return body["response_format"]["json_schema"]["schema"]["properties"]["label"]["enum"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.bodies.append(body)
        self.server.authorizations.add(self.headers["authorization"])
        reply = self.server.make_reply(body)
        content = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        with suppress(ConnectionError):  # the client has timed out
            self.send_response(reply.status)
            for header in (("content-length", len(content)), *reply.headers):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def start_server(make_reply):
    """`make_reply` maps the body of a request to a `Reply`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.make_reply, server.bodies, server.authorizations = make_reply, [], set()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
