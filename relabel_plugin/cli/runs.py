"""The commands that show finished runs."""

import os
from argparse import ArgumentParser
from typing import Any

from relabel_plugin.cli.console import print_message
from relabel_plugin.cli.options import (
    Commands,
    add_output_arguments,
)


def _add_review_arguments(parser: ArgumentParser) -> None:
    """Serve a local page on which to review a project's facts, or a run's labels."""
    add = parser.add_argument
    add("run_directory", metavar="PROJECT_OR_RUN")
    add("--port", metavar="N", type=int, help="default: any free port")
    add("--reviewer", metavar="NAME", help="stored with each decision (default: your login)")
    description = "the fraction of this reviewer's decisions that are right"
    add("--reliability", metavar="P", type=float, help=description)


def run_review(run_directory: str, port: int = 0, **options: Any) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # requests already run in parallel
    from relabel_plugin.web.server import ReviewServer
    from relabel_plugin.workflows.open_review import open_review

    server = ReviewServer(open_review(run_directory, **options), port)
    print(server.url, flush=True)
    print_message("Open this address in a browser. Each decision is saved at once; Ctrl-C stops.")
    server.serve_forever()


def _add_report_arguments(parser: ArgumentParser) -> None:
    """Write one HTML page that compares runs and lists their label issues."""
    add = parser.add_argument
    add("run_directories", metavar="DIR", nargs="+", help="report.html is written to the first")
    add("--suspects", metavar="N", type=int, help="the examples to list (default: 5000)")


def run_report(run_directories: list[str], **options: Any) -> None:
    from relabel_plugin.workflows.report import report

    print_message(f"Open {report(*run_directories, **options)} in a browser")


def _add_curve_arguments(parser: ArgumentParser) -> None:
    """Plot the precision-recall curves of relation runs, and published ones, in one image."""
    description = "a run directory, or a file with a precision column and a recall column"
    parser.add_argument("curves", metavar="CURVE", nargs="+", help=description)
    add_output_arguments(parser, "a png, svg or pdf file")


def run_curve(curves: list[str], **options: Any) -> None:
    from relabel_plugin.workflows.curve import curve

    print_message(f"Wrote {curve(*curves, **options)}")


COMMANDS: Commands = {
    "review": (_add_review_arguments, run_review),
    "report": (_add_report_arguments, run_report),
    "curve": (_add_curve_arguments, run_curve),
}
