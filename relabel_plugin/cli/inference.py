"""The commands that apply trained models to text."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from relabel_plugin.cli.alignment import parse_column_option
from relabel_plugin.cli.console import print_message
from relabel_plugin.cli.options import (
    Commands,
    add_include_package_argument,
    add_max_set_aside_argument,
    add_reader_arguments,
)
from relabel_plugin.cli.process import import_spacy_without_torch


def _add_predict_arguments(parser: ArgumentParser) -> None:
    """Predict with a trained model, and print JSON lines."""
    parser.add_argument("model", metavar="MODEL", help="a model.tar.gz, or its run directory")
    parser.add_argument("file", metavar="FILE", help="in any known layout; - for stdin")
    add_reader_arguments(parser)
    parser.add_argument("--device", help="such as cuda:0 (default: cpu)")
    add_max_set_aside_argument(parser)
    add_include_package_argument(parser)


def run_predict(
    model: str, file: str, device: str = "cpu", include_package: Sequence[str] = (), **options: Any
) -> None:
    from relabel_plugin.inference.archive import load
    from relabel_plugin.io.files import encode_json_line
    from relabel_plugin.workflows.predict import stream_predictions

    predictor, output = load(model, device, include_package), sys.stdout.buffer
    try:
        warning = stream_predictions(
            predictor, file, lambda record: output.write(encode_json_line(record)), **options
        )
    finally:
        output.flush()
    if warning:
        print_message(warning)


def _add_extract_arguments(parser: ArgumentParser) -> None:
    """Find entities and relations in raw text, and print a JSON line for each document."""
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="+", help="a file or a directory of documents; - for stdin")
    add(
        "--project", metavar="PROJECT", help="a built project, in place of the models and the table"
    )
    add("--ner", metavar="MODEL", help="a NER model, which finds entities")
    description = "a table of types or of facts, whose names are looked up; may be repeated"
    add("--kb", metavar="FILE", action="append", help=description)
    add("--types", metavar="MODEL", help="a typing model, which sets each entity's type")
    add("--relations", metavar="MODEL", help="a relation model")
    add("--output", metavar="FILE", help="write the JSON lines there (default: stdout)")
    add("--facts", metavar="FILE", help="write the ranked facts of all documents as CSV")
    add("--html", metavar="FILE", help="write a page with the entities highlighted")
    add("--force", action="store_true", help="replace outputs that exist")
    add(
        "--min-score",
        metavar="P",
        type=float,
        help="of a relation (default: the project's, or 0.5)",
    )
    add("--text-column", metavar="NAME", help="of JSON records and tables (default: text)")
    add("--language", metavar="CODE", help="selects the tokenizer (default: that of the models)")
    add("--ignore-case", action="store_true", help="match the table's names in any case")
    description = "the table's header for a column, such as name=Title; may be repeated"
    add(
        "--column",
        metavar="COLUMN=HEADER",
        type=parse_column_option,
        action="append",
        help=description,
    )
    add("--device", help="such as cuda:0 (default: cpu; for a project, a GPU if there is one)")
    add_include_package_argument(parser)


def run_extract(
    paths: Sequence[str], column: Sequence[tuple[str, str]] = (), **options: Any
) -> None:
    from relabel_plugin.io.files import encode_json_line
    from relabel_plugin.workflows.extract import stream_extractions

    def print_record(record: dict[str, Any]) -> None:
        if "output" not in options:
            sys.stdout.buffer.write(encode_json_line(record))
            sys.stdout.buffer.flush()

    if not options.keys() & {"project", "ner", "types", "relations"}:
        import_spacy_without_torch()
    progress = "output" in options or not sys.stdout.isatty()  # lines would interrupt the bar
    summary = stream_extractions(
        paths, print_record, progress=progress, columns=dict(column), **options
    )
    for message in summary.list_messages():
        print_message(message)


COMMANDS: Commands = {
    "extract": (_add_extract_arguments, run_extract),
    "predict": (_add_predict_arguments, run_predict),
}
