"""The output directory of a training run: the name of every file in it, and their readers."""

import gzip
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, read_json, read_json_lines
from relabel_plugin.io.records import Record
from relabel_plugin.text.language import parse_language

T = TypeVar("T")

EMBEDDER_DIRECTORY = "embedder"  # archived with the weights
DEV_PREFIX, TEST_PREFIX, CHANGE_PREFIX = "best_validation_", "test_", "relabeled_"  # of metrics


class RunDirectory(os.PathLike[str]):
    """An extracted archive has the same layout, with the weights in `archived_weights_path`."""

    def __init__(self, path: PathLike) -> None:
        self.path = root = Path(path)
        self.archive_path = root / "model.tar.gz"
        self.archived_weights_path = root / "weights.th"
        self.best_weights_path = root / "best.th"
        self.class_scores_path = root / "class_scores.json"
        self.config_path = root / "config.json"
        self.corpus_directory = root / "examples" / "corpus"
        self.curve_path = root / "pr_curve.tsv"
        self.curve_plot_path = root / "pr_curve.png"
        self.digests_path = root / "data_digests.json"
        self.embedder_directory = root / EMBEDDER_DIRECTORY
        self.examples_directory = root / "examples"
        self.embeddings_path = self.examples_directory / "embeddings.npy"
        self.noise_model_path = self.examples_directory / "noise_model.json"
        self.posterior_path = self.examples_directory / "posterior.npy"
        self.pred_probs_path = self.examples_directory / "pred_probs.npy"
        self.ranges_path = self.examples_directory / "ranges.npy"
        self.feature_cache_directory = root / "feature_cache"  # removed when the run finishes
        self.input_digests_path = root / "input_digests.json"  # written by `relabel compare`
        self.label_issues_path = root / "label_issues.jsonl"
        self.language_path = root / EMBEDDER_DIRECTORY / "language.json"
        self.metrics_path = root / "metrics.json"
        self.network_config_path = root / EMBEDDER_DIRECTORY / "network.json"
        self.relabeled_path = root / "relabeled.jsonl"
        self.report_path = root / "report.html"
        self.review_path = root / "review.jsonl"
        self.review_queues_path = root / "review_queues.json"
        self.settings_path = root / "settings.json"
        self.skipped_rows_path = root / "set_aside.jsonl"
        self.vocabulary_directory = root / "vocabulary"

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"RunDirectory({str(self)!r})"

    def is_finished(self) -> bool:
        """AllenNLP writes the archive last and in place, so it is read to its end."""
        try:
            with gzip.open(self.archive_path) as archive:
                return archive.seek(0, os.SEEK_END) > 0
        except (OSError, EOFError):
            return False

    def has_checkpoint(self) -> bool:
        return any(self.path.glob("*.th"))

    def read_config(self) -> dict[str, Any]:
        return read_json(self.config_path)

    def read_settings(self, key: str, settings_class: type[T]) -> T:
        """The dataclass that the run stored under `key`. Runs of 0.2 had its defaults."""
        stored = read_json(self.settings_path) if self.settings_path.exists() else {}
        try:
            return msgspec.convert(stored.get(key, {}), settings_class)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.settings_path}: {key}: {error}") from None

    def read_classes(self) -> list[str]:
        """AllenNLP's vocabulary format: a label per line, with line feeds escaped."""
        lines = (self.vocabulary_directory / "labels.txt").read_bytes().decode().split("\n")
        return [line.replace("@@NEWLINE@@", "\n") for line in lines[:-1]]

    def read_language(self) -> str:
        """That of the training corpus. Archives of 0.1 have none, and tokenize as English."""
        exists = self.language_path.exists()
        return parse_language(read_json(self.language_path) if exists else None)

    def read_metrics(self) -> dict[str, Any]:
        if not self.metrics_path.is_file():
            raise InputError(f"{self} is not the directory of a finished run")
        return read_json(self.metrics_path)

    def read_epoch_metrics(self, epoch: int) -> dict[str, Any]:
        return read_json(self.path / f"metrics_epoch_{epoch}.json")

    def read_scores(self, names: Iterable[str]) -> tuple[str, dict[str, float]]:
        """The prefix of the test metrics or, without a test set, of dev; and those of `names`."""
        metrics = self.read_metrics()
        prefix = TEST_PREFIX if f"{TEST_PREFIX}set_aside" in metrics else DEV_PREFIX
        return prefix, {name: metrics[prefix + name] for name in names if prefix + name in metrics}

    def has_noisy_dev_set(self) -> bool:
        """Whether dev scores only measure agreement with given labels, held out from training."""
        return not self.read_config().get("validation_data_path")

    def read_label_issues(self) -> Iterator[Record]:
        return read_json_lines(self.label_issues_path)


def find_archive(path: PathLike) -> Path:
    """`path` is an archive or the directory of its run."""
    archive_path = RunDirectory(path).archive_path if Path(path).is_dir() else Path(path)
    if not archive_path.is_file():
        raise InputError(f"{archive_path}: No such file or directory")
    return archive_path
