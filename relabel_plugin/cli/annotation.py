"""The command that asks a language model."""

import shlex
import sys
from argparse import ArgumentParser
from typing import Any

from relabel_plugin.cli.console import print_message
from relabel_plugin.cli.options import Commands

_MAX_LISTED_CAUSE_COUNT = 5


def _add_annotate_arguments(parser: ArgumentParser) -> None:
    """Let a language model answer review items, as evidence that any person can override."""
    add = parser.add_argument
    add("directory", metavar="PROJECT_OR_RUN")
    description = "of an OpenAI-compatible server, such as http://localhost:8080/v1"
    add("--base-url", metavar="URL", required=True, help=description)
    add("--model", metavar="NAME", required=True, help="as the server names it")
    description = "including those that it answered in earlier calls (default: 500)"
    add("--max-items", metavar="N", type=int, help=description)
    add("--schema", metavar="FILE", help="for a run: descriptions of labels, as in project.toml")
    add("--dry-run", action="store_true", help="print a prompt and the cost, and send nothing")
    add("--concurrency", metavar="N", type=int, help="simultaneous requests (default: 4)")
    add("--timeout", metavar="SECONDS", type=float, help="of each attempt (default: 120)")
    add("--max-tokens", metavar="N", type=int, help="of an answer (default: 2048)")
    description = "the environment variable with the key (default: OPENAI_API_KEY)"
    add("--api-key-env", metavar="NAME", help=description)


def run_annotate(directory: str, **options: Any) -> None:
    from relabel_plugin.workflows.annotate import annotate

    result = annotate(directory, **options)
    if result.earlier_count:
        print_message(f"{result.earlier_count:,} answers are stored from earlier calls")
    if options.get("dry_run"):
        for prompt in result.prompts:
            print_message(f"{prompt}\n", sys.stdout)
        cost = f"{result.request_count:,} requests, about {result.token_count:,} prompt tokens"
        print_message(cost, sys.stdout)
    elif not result.request_count:
        print_message("Nothing to ask: --max-items is reached, or no item is left")
    else:
        tokens = f" and {result.token_count:,} tokens" if result.token_count else ""
        print_message(
            f"Stored {result.answer_count:,} model-labelled answers from "
            f"{result.request_count:,} requests{tokens}"
        )
        for title, causes in (("unusable", result.unusable), ("failed", result.failed)):
            for cause, count in causes.most_common(_MAX_LISTED_CAUSE_COUNT):
                print_message(f"  {count:,} {title}: {cause}")
        if result.failed:
            print_message("Repeat the command to retry the failed requests")
        if result.passage_count:
            print_message(
                f"Read {result.passage_count:,} passages for the labels that the table lacks, and "
                f"dropped {result.dropped_count:,} entities and facts that are not in the text. "
                f"To train on the others, run: relabel build {shlex.quote(directory)}"
            )
        print_message(f"To check a sample, run: relabel review {shlex.quote(directory)}")


COMMANDS: Commands = {"annotate": (_add_annotate_arguments, run_annotate)}
