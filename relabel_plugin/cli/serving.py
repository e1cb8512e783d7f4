"""The command that serves models over HTTP."""

import signal
from argparse import ArgumentParser
from typing import Any

from relabel_plugin.cli.console import print_message
from relabel_plugin.cli.options import Commands, add_include_package_argument


def _add_serve_arguments(parser: ArgumentParser) -> None:
    """Answer HTTP requests with the models of a project, or with one model."""
    add = parser.add_argument
    add("path", metavar="PROJECT_OR_MODEL", help="a project, a model.tar.gz or its run directory")
    add("--port", metavar="N", type=int, help="0 for any free port (default: 8000)")
    description = "any but a loopback address needs a token in RELABEL_TOKEN (default: 127.0.0.1)"
    add("--host", metavar="ADDRESS", help=description)
    add("--max-bytes", metavar="N", type=int, help="of a request's body (default: 1000000)")
    add("--min-score", metavar="P", type=float, help="of a relation (default: the project's)")
    add("--device", help="such as cuda:0 (default: as for extract)")
    add_include_package_argument(parser)


def run_serve(path: str, **options: Any) -> None:
    from relabel_plugin.web.serving.app import create_model_server

    server, route = create_model_server(path, **options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # process 1 has no default handler
    print(server.url, flush=True)
    print_message(f"POST JSON to {server.url}{route}; GET /health checks the server. Ctrl-C stops.")
    server.serve_forever()


COMMANDS: Commands = {"serve": (_add_serve_arguments, run_serve)}
