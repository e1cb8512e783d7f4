"""The commands that read and write labelled files."""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any

from relabel_plugin.cli.console import print_message, print_statistics
from relabel_plugin.cli.options import (
    Commands,
    add_include_package_argument,
    add_max_set_aside_argument,
    add_output_arguments,
    add_reader_arguments,
)
from relabel_plugin.errors import InputError
from relabel_plugin.tasks.task import TASKS

_MAX_LISTED_LABELS = 15


def _add_check_arguments(parser: ArgumentParser) -> None:
    """Describe corpus files, and find errors and overlap. Name the training file first."""
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("files", metavar="FILE", nargs="+")
    add_reader_arguments(parser)
    parser.add_argument("--na-label", metavar="NAME", help="the label for no relation")
    add_max_set_aside_argument(parser)
    parser.add_argument("--all-labels", action="store_true", help="not only the most frequent")


def run_check(task: str, files: list[str], all_labels: bool = False, **options: Any) -> None:
    from relabel_plugin.workflows.check import check

    result = check(task, *files, **options)
    for path, summary in result.files.items():
        counts = summary.label_counts.most_common(None if all_labels else _MAX_LISTED_LABELS)
        statistics = [*summary.statistics, ("labels", len(summary.label_counts), None)]
        statistics += [(f"  {label}", count, summary.example_count) for label, count in counts]
        if summary.unseen_labels:
            statistics.append(("unseen in training", ", ".join(summary.unseen_labels), None))
        print_statistics(path, statistics, sys.stdout)
    for (first, second), overlap in result.overlaps.items():
        print_statistics(f"{second} against {first}", overlap, sys.stdout)
    if result.similar_labels:
        print_statistics("Similar labels", [(*p, None) for p in result.similar_labels], sys.stdout)
    if result.errors:
        raise InputError(result.errors[0])


def _add_apply_arguments(parser: ArgumentParser) -> None:
    """Write a corpus with the decisions of reviews, without training."""
    add = parser.add_argument
    add("reviews", metavar="REVIEW", nargs="+", help="a review file, or a run directory")
    add("--corpus", metavar="FILE", required=True)
    add_output_arguments(parser, "the corrected corpus")
    add("--to", metavar="FORMAT", help="the output's format (default: that of the corpus)")
    add("--task", choices=TASKS, help="default: that of the run, or the one that the review fits")
    add("--kb-output", metavar="FILE", help="suggested knowledge-base changes, as CSV")
    add("--decisions-only", action="store_true", help="omit the labels that the run infers")
    add_reader_arguments(parser)


def run_apply(reviews: list[str], **options: Any) -> None:
    from relabel_plugin.workflows.apply import apply

    result = apply(*reviews, **options)
    for location in result.unmatched:
        print_message(f"{location}: the corpus has no such example")
    counts = f"{result.decision_count:,} decided and {result.inferred_count:,} inferred labels"
    print_message(f"Wrote {result.output} as {result.output_format}, with {counts}")
    _print_losses(result.losses)
    print_message(f"Wrote {result.kb_output}, with {len(result.kb_changes):,} suggested changes")


def _add_convert_arguments(parser: ArgumentParser) -> None:
    """Write a labelled file in another format, and count what that format cannot hold."""
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("file", metavar="FILE")
    description = "such as records, conll, docbin, huggingface, prodigy, brat or tacred"
    parser.add_argument("--to", metavar="FORMAT", required=True, help=description)
    add_output_arguments(parser, "the converted file")
    add_reader_arguments(parser)


def run_convert(task: str, file: str, **options: Any) -> None:
    from relabel_plugin.workflows.convert import convert

    result = convert(task, file, **options)
    print_message(f"Wrote {result.output} as {result.output_format}, from {result.input_format}")
    _print_losses(result.losses)


def _print_losses(losses: Mapping[str, int]) -> None:
    if losses:
        rows = [(description, count, None) for description, count in losses.items()]
        print_statistics("Not written, or altered:", rows, sys.stderr)


def _add_evaluate_arguments(parser: ArgumentParser) -> None:
    """Score a project or a trained model on a labelled file, and print one JSON object."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a project, a model.tar.gz, or its run directory")
    add("--min-score", metavar="P", type=float, help="of a project's facts (default: its own)")
    add("file", metavar="FILE", help="in any known layout; - for stdin")
    add("--by-class", action="store_true", help="add each label's precision, recall and F1")
    add("--confusion", action="store_true", help="add the counts by true and predicted label")
    add_reader_arguments(parser)
    add("--device", help="such as cuda:0 (default: cpu)")
    add_max_set_aside_argument(parser)
    add_include_package_argument(parser)


def run_evaluate(model: str, file: str, **options: Any) -> None:
    from relabel_plugin.workflows.evaluate import evaluate

    print(json.dumps(evaluate(model, file, **options)))


COMMANDS: Commands = {
    "evaluate": (_add_evaluate_arguments, run_evaluate),
    "check": (_add_check_arguments, run_check),
    "apply": (_add_apply_arguments, run_apply),
    "convert": (_add_convert_arguments, run_convert),
}
