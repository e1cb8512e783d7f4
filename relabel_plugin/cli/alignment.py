"""The command that makes a corpus from text and a knowledge base."""

import sys
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from relabel_plugin.cli.console import print_message, print_statistics
from relabel_plugin.cli.options import Commands, add_output_arguments
from relabel_plugin.cli.process import import_spacy_without_torch
from relabel_plugin.tasks.task import TASKS

_MAX_PRINTED_WARNINGS = 20


def parse_column_option(value: str) -> tuple[str, str]:
    column, _, header = value.partition("=")
    if not header:
        raise ArgumentTypeError(f"expected COLUMN=HEADER, such as name=Title, not {value!r}")
    return column, header


def _add_align_arguments(parser: ArgumentParser) -> None:
    """Label text from a knowledge base, to make a training corpus."""
    add = parser.add_argument
    add("task", choices=TASKS)
    paths: dict[str, Any] = {"metavar": "PATH", "required": True, "nargs": "+", "action": "extend"}
    description = "tables (name, type; or head, relation, tail), RDF, name lists or spaCy patterns"
    add("--kb", help=description, **paths)
    add("--text", help="text, JSON lines or tables; directories of them; - for stdin", **paths)
    add_output_arguments(parser, "the corpus, as JSON lines")
    add(
        "--column",
        metavar="COLUMN=HEADER",
        type=parse_column_option,
        action="append",
        help="the knowledge base's header for a column, such as name=Title; may be repeated",
    )
    add("--text-column", metavar="HEADER", help="the column or key with the text (default: text)")
    add("--ignore-case", action="store_true", help="when matching names")
    add("--language", metavar="CODE", help="of the text, such as de or zh (default: en)")
    add("--keep-na", metavar="FRACTION", type=float, help="of unrelated pairs (default: 0.3)")
    add("--seed", metavar="N", type=int, help="for sampling those pairs")
    add("--names-output", metavar="FILE", help="a CSV file of every name and its matches")
    add("--processes", metavar="N", type=int, help="default: one for each CPU, up to 8")


def run_align(**options: Any) -> None:
    from relabel_plugin.workflows.align import align

    import_spacy_without_torch()
    result = align(columns=dict(options.pop("column", ())), **options)
    for warning in result.warnings[:_MAX_PRINTED_WARNINGS]:
        print_message(f"skipped: {warning}")
    if (omitted_count := len(result.warnings) - _MAX_PRINTED_WARNINGS) > 0:
        print_message(f"skipped: {omitted_count:,} more rows or documents")
    print_statistics(f"Wrote {result.output}", result.statistics, sys.stderr)
    print_message(f"Next: relabel check {options['task']} {result.output}")


COMMANDS: Commands = {"align": (_add_align_arguments, run_align)}
