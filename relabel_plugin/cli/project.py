"""The command that builds a project."""

import shlex
import sys
from argparse import ArgumentParser
from typing import Any

from relabel_plugin.cli.alignment import parse_column_option
from relabel_plugin.cli.console import print_message
from relabel_plugin.cli.options import Commands


def _add_build_arguments(parser: ArgumentParser) -> None:
    """From a table and documents to facts. A later call redoes only what has changed."""
    add = parser.add_argument
    add("project", metavar="PROJECT", help="its directory")
    add("--draft", action="store_true", help="only write project.toml, to edit its schema first")
    add("--retrain", action="store_true", help="even for a few new documents, or new decisions")
    add("--device", help="cpu or cuda:N (default: a GPU if there is one)")
    add = parser.add_argument_group("stored in PROJECT/project.toml").add_argument
    paths: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--kb", metavar="FILE", help="the table: head, relation, tail, types and ids", **paths)
    add("--text", metavar="PATH", help="files or directories of documents", **paths)
    description = "the table's header for a column, such as head=Company; may be repeated"
    options: dict[str, Any] = {"type": parse_column_option, "action": "append"}
    add("--column", metavar="COLUMN=HEADER", help=description, **options)
    add("--text-column", metavar="HEADER", help="the column or key with the text (default: text)")
    add("--language", metavar="CODE", help="of the text, such as de or zh (default: en)")
    add("--ignore-case", action="store_true", help="when matching names")
    description = "a Hugging Face model or its directory, or `none` to train from scratch"
    add("--pretrained", metavar="NAME", help=description)
    add("--min-score", metavar="P", type=float, help="of the facts in facts.csv (default: 0.5)")


def run_build(**options: Any) -> None:
    from relabel_plugin.workflows.build import build

    columns = dict(options.pop("column", ()))
    project, steps, report = build(columns=columns, print_message=print_message, **options)
    name = shlex.quote(str(project))
    if report is None:
        print_message(f"Check the schema, and then run: relabel build {name}")
    else:
        print_message(f"{'' if steps else 'Nothing has changed.'}\n{report.format_summary()}")
        print_message(f"Next: open {project.results_page_path}, or run: relabel review {name}")
    print_message(str(project.facts_path if report else project.config_path), sys.stdout)


COMMANDS: Commands = {"build": (_add_build_arguments, run_build)}
