"""What the review page says about the run: its labels, and the commands that use the review."""

import shlex
from itertools import count
from pathlib import Path

from relabel_plugin.io.records import Record
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import find_config_task
from relabel_plugin.workflows.review.session import Review

_LABEL_KEYS = "1234567890"


def describe_run(review: Review) -> Record:
    negative_label = review.corpus.OUTSIDE_LABEL or review.na_label
    return {
        "name": review.run.path.resolve().name,
        "task": find_config_task(review.run.read_config()).name,
        "labels": sorted(review.list_labels()),
        "negative_label": negative_label,
        "label_keys": _assign_label_keys(review, negative_label),
        "change_types": review.corpus.CHANGE_TYPES,
    }


def make_commands(run: RunDirectory) -> dict[str, str]:
    """For a POSIX shell in any directory. Their outputs are paths that do not exist yet."""
    run = RunDirectory(run.path.resolve())
    corpus = Path(run.read_config()["train_data_path"]).resolve()
    output = _find_unused_path(run.path, "corrected", "".join(corpus.suffixes))
    new_run = _find_unused_path(run.path.parent, f"{run.path.name}-reviewed")
    commands = {
        "apply": [run, "--corpus", corpus, "--output", output],
        "train": [run.config_path, "-s", new_run, "--verified", run.review_path],
    }
    return {name: shlex.join(["relabel", name, *map(str, a)]) for name, a in commands.items()}


def _assign_label_keys(review: Review, negative_label: str | None) -> list[tuple[str, str]]:
    """For the labels that the corpus gives most often, and then for those that were declared."""
    counts = review.corpus.count_labels()
    labels = [label for label in review.arrays.classes if label != negative_label]
    frequent = sorted(labels, key=lambda label: -counts[label])[: len(_LABEL_KEYS)]
    declared = review.classes[len(review.arrays.classes) :]
    return list(zip(sorted(frequent) + declared, _LABEL_KEYS, strict=False))


def _find_unused_path(directory: Path, stem: str, suffix: str = "") -> Path:
    paths = (directory / f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(path for path in paths if not path.exists())
