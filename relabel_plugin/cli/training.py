"""The commands that train models."""

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from relabel_plugin.cli.console import print_message
from relabel_plugin.cli.options import Commands, add_include_package_argument, add_reader_arguments
from relabel_plugin.errors import InputError
from relabel_plugin.tasks.task import find_config_task
from relabel_plugin.workflows.configs import (
    COMPARED_RELABELERS,
    RELABELERS,
    evaluate_jsonnet,
    list_shipped_configs,
)


def _add_train_arguments(parser: ArgumentParser) -> None:
    """Train a model, and correct the training labels."""
    _add_config_arguments(parser)
    parser.add_argument("--relabeler", metavar="NAME", help=f"one of {', '.join(RELABELERS)}")
    parser.add_argument("--seed", metavar="N", type=int)
    parser.add_argument("--recover", action="store_true", help="continue an interrupted run")


def run_train(settings: Sequence[str] = (), **options: Any) -> None:
    from relabel_plugin.runs.run_directory import CHANGE_PREFIX, DEV_PREFIX, TEST_PREFIX
    from relabel_plugin.workflows.train import train

    run = train(**dict(map(_parse_setting, settings)) | options)
    metrics, names = run.read_metrics(), find_config_task(run.read_config()).metric_titles
    print_message(f"\nKept epoch {metrics['best_epoch'] + 1}.")
    for split, prefix in (("dev", DEV_PREFIX), ("test", TEST_PREFIX)):
        parts = [
            f"{name} {metrics[prefix + name]:.4f}" for name in names if prefix + name in metrics
        ]
        if skipped_count := metrics.get(f"{prefix}set_aside"):
            parts.append(f"set_aside {skipped_count:,}")
        if overlap := metrics["overlap"].get(split):
            parts.append(f"but {overlap}")
        if parts and split == "dev" and run.has_noisy_dev_set():
            print_message(f"Agreement with the given labels: {', '.join(parts)}")
        elif parts:
            print_message(f"{split.title() + ':':9}{', '.join(parts)}")
    changes = (
        f"{key.removeprefix(CHANGE_PREFIX)} {count:,}"
        for key, count in metrics.items()
        if key.startswith(CHANGE_PREFIX)
    )
    print_message(f"Changed: {', '.join(changes)}")
    print_message(f"Labels:  {run.relabeled_path}, {run.label_issues_path}")
    print_message(f"Next:    relabel review {run}    or    relabel predict {run} FILE")


def _add_compare_arguments(parser: ArgumentParser) -> None:
    """Train with several relabelers and seeds, and print one table. Run it again to resume."""
    _add_config_arguments(parser)
    add, add_exclusive = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--relabelers", metavar="NAME", nargs="+", help=f"default: {' '.join(COMPARED_RELABELERS)}")
    add("--seeds", metavar="N", nargs="+", type=int, help="default: 1 2 3")
    add_exclusive("--ablations", action="store_true", help="Table 5 of Zhang et al.")
    add_exclusive(
        "--remove-clean",
        metavar="FRACTION",
        nargs="+",
        type=float,
        help="their Figure 4: drop these fractions of the one-label training examples",
    )
    add("--truth", metavar="FILE", help="the true training labels, to score the corrections")
    add("--decisions", metavar="N", type=int, help="simulate a review that --truth answers")


def run_compare(settings: Sequence[str] = (), **options: Any) -> None:
    from relabel_plugin.workflows.compare import compare

    print(compare(**dict(map(_parse_setting, settings)) | options).table)


def _add_reproduce_arguments(parser: ArgumentParser) -> None:
    """Train the papers' configs on their corpora, and print ours and the published scores."""
    add = parser.add_argument
    add("corpora", metavar="CORPORA", help="a directory with any of Wiki, OntoNotes, BBN and NYT10")
    add("-s", "--serialization-dir", metavar="DIR", required=True)
    add("--configs", metavar="NAME", nargs="+", help="default: all whose corpus is present")
    add("--seeds", metavar="N", nargs="+", type=int, help="default: 1 2 3 4 5")
    add("--vectors", metavar="FILE", help="default: the papers' vector files in CORPORA")
    add("--typing-vectors", metavar="FILE", help="in place of GloVe 840B only")
    _add_override_arguments(parser)


def run_reproduce(settings: Sequence[str] = (), **options: Any) -> None:
    from relabel_plugin.workflows.reproduce import reproduce

    print(reproduce(**dict(map(_parse_setting, settings)) | options).table)


def _add_config_arguments(parser: ArgumentParser) -> None:
    add, add_exclusive = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("config", metavar="CONFIG", help=f"a Jsonnet file, or: {', '.join(list_shipped_configs())}")
    add("-s", "--serialization-dir", metavar="DIR", required=True)
    add("--train", metavar="FILE", help="default: the bundled sample")
    add("--dev", metavar="FILE", help="default: a part of the training file")
    add("--test", metavar="FILE")
    add("--verified", metavar="FILE", action="append", help="a review; may be repeated")
    add_exclusive(
        "--pretrained",
        metavar="NAME",
        help="a frozen Hugging Face model or its directory, or `none` to train from scratch; "
        "default: a small model for the corpus's language",
    )
    add_exclusive("--vectors", metavar="FILE", help="word vectors, or a spaCy pipeline")
    add_exclusive("--transformer", metavar="NAME", help="a Hugging Face model to fine-tune")
    add_reader_arguments(parser)
    _add_override_arguments(parser)
    add_include_package_argument(parser)


def _add_override_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--set",
        dest="settings",
        metavar="NAME=VALUE",
        action="append",
        help="any other argument of the config, such as epochs=10",
    )
    add("-o", "--overrides", help="as for `allennlp train`")


def _parse_setting(text: str) -> tuple[str, Any]:
    """The value is evaluated as Jsonnet if possible, and is otherwise a string."""
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise InputError(f"--set takes NAME=VALUE, not {text!r}")
    try:
        return name, evaluate_jsonnet(value, origin=f"--set {name}")
    except InputError:
        if value.lstrip().startswith(("{", "[")):
            raise
        return name, value


COMMANDS: Commands = {
    "train": (_add_train_arguments, run_train),
    "compare": (_add_compare_arguments, run_compare),
    "reproduce": (_add_reproduce_arguments, run_reproduce),
}
