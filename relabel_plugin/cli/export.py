"""The command that hands over a project's facts."""

from argparse import ArgumentParser
from typing import Any

from relabel_plugin.cli.console import print_message
from relabel_plugin.cli.options import Commands, add_output_arguments


def _add_export_arguments(parser: ArgumentParser) -> None:
    """Write a project's facts, or those that keep a given precision."""
    add = parser.add_argument
    add("project", metavar="PROJECT")
    description = "write the accepted facts, and as many new ones as keep this precision"
    add("--precision", metavar="P", type=float, help=description)
    description = "write the project's table, with those facts added and the false ones removed"
    add("--table", action="store_true", help=description)
    add_output_arguments(parser, "a csv, tsv, xlsx, jsonl, parquet or nt file")


def run_export(project: str, **options: Any) -> None:
    from relabel_plugin.workflows.export import export

    for message in export(project, **options).list_messages():
        print_message(message)


COMMANDS: Commands = {"export": (_add_export_arguments, run_export)}
