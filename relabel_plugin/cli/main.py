"""The entry point: process-wide settings, dispatch and exit statuses."""

import io
import os
import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Sequence

from relabel_plugin.cli import (
    alignment,
    annotation,
    corpora,
    export,
    inference,
    project,
    runs,
    serving,
    training,
)
from relabel_plugin.cli.console import print_message
from relabel_plugin.cli.process import configure_process
from relabel_plugin.errors import InputError
from relabel_plugin.version import __version__


def build_parser() -> ArgumentParser:
    """An omitted option takes the default of the command's function in `workflows`.

    Each command imports that function when it runs, so that start-up is fast.
    """
    description = "Entities, facts and a clean corpus from text and a knowledge base."
    parser = ArgumentParser(prog="relabel", description=description)
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (
        project,
        alignment,
        training,
        inference,
        serving,
        corpora,
        annotation,
        runs,
        export,
    ):
        for name, (add_arguments, run_command) in module.COMMANDS.items():
            summary = add_arguments.__doc__
            subparser = subparsers.add_parser(
                name, help=summary, description=summary, argument_default=SUPPRESS
            )
            add_arguments(subparser)
            subparser.set_defaults(run_command=run_command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    configure_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels may be in any script
    if options.get("include_package"):
        sys.path.append(os.getcwd())  # as the `allennlp` command does
    try:
        options.pop("run_command")(**options)
    except BrokenPipeError:  # as in `relabel predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print_message(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        print_message("interrupted")
        return 130
    return 0
