"""The train, dev and test sets of a run."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from relabel_plugin.corpus.base import Corpus, Split, split_train_dev
from relabel_plugin.errors import InputError
from relabel_plugin.formats.hierarchy import add_ancestors
from relabel_plugin.io.files import read_json, write_json, write_json_lines
from relabel_plugin.io.records import Record
from relabel_plugin.relabeling.reviewed_labels import ReviewedLabels
from relabel_plugin.runs.reviewed_corpus import read_reviewed_corpus
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.settings import TrainingSettings
from relabel_plugin.text import format_1
from relabel_plugin.training.distributed import get_world_size
from relabel_plugin.training.reader import CorpusReader

logger = logging.getLogger(__name__)

_TEXT_RULES_KEY = "text_rules"  # in the digests: the version of the tokenizer, splitter and readers


def use_text_rules(run: RunDirectory) -> AbstractContextManager[None]:
    """A recovered run reads its files by the rules that it began with."""
    if not run.digests_path.exists():
        return format_1.use_rules(format_1.CURRENT)
    is_0_1 = run.has_checkpoint() and not run.network_config_path.exists()
    default = format_1.RELEASE_0_1 if is_0_1 else format_1.RELEASE_0_2
    return format_1.use_rules(read_json(run.digests_path).get(_TEXT_RULES_KEY, default))


@contextmanager
def _explain_misread_file() -> Iterator[None]:
    """Format 1 has no digest of a file's bytes, so a misread file looks like a modified one."""
    try:
        yield
    except InputError as error:
        if not format_1.is_enabled():
            raise
        raise InputError(
            f"{error}. If the file is unmodified, the release that began this run misread it: "
            "start a new run, or finish this one with that release (0.2 or earlier)"
        ) from None


@dataclass
class RunData:
    reader: CorpusReader
    paths: dict[str, str]  # by split, for the files that were given
    corpora: dict[str, Corpus]
    train: Split
    dev: Split | None
    test: Split | None
    train_file_signature: tuple[int, int]
    labels: ReviewedLabels
    overlap: dict[str, str]  # by split, for the files that share items with the training file
    text_rules: int  # the version by which the files were read
    has_ancestor_classes: bool = False  # whether the ancestors of the given types are classes too

    @classmethod
    @_explain_misread_file()
    def from_files(
        cls,
        reader: CorpusReader,
        evaluation_reader: CorpusReader,
        paths: Mapping[str, str | None],
        dev_fraction: float,
        review_paths: Sequence[str],
        stored_classes: Sequence[str] | None = None,
        settings: TrainingSettings = TrainingSettings(),  # noqa: B008
    ) -> "RunData":
        """stored_classes: those of the checkpoint, if the run is being recovered."""
        given = {name: os.path.realpath(path) for name, path in paths.items() if path is not None}
        signature = _get_file_signature(given["train"])
        reviewed = read_reviewed_corpus(reader.read_corpus, given["train"], review_paths)
        reviewed.report_mismatches()
        with format_1.use_rules(reviewed.text_rules):
            originals = reader.parser.read_original_labels(
                reviewed.decisions.corpus, given["train"]
            )
            labels = ReviewedLabels.from_decisions(reviewed.decisions, originals)
            corpus = labels.make_reviewed_corpus()
            splits = {"train": Split(corpus, np.arange(len(corpus)))}
            for name in ("dev", "test"):
                if name in given:
                    splits[name] = evaluation_reader.read_evaluation_split(
                        given[name], corpus.sentences.language
                    )
        corpora = {name: split.corpus for name, split in splits.items()}
        if "dev" not in splits:
            splits |= _hold_out_dev_split(corpus, dev_fraction, stored_classes, settings)
        train, dev, test = splits["train"], splits.get("dev"), splits.get("test")
        overlap = _measure_overlap(corpora, given)
        rules = reviewed.text_rules
        return cls(reader, given, corpora, train, dev, test, signature, labels, overlap, rules)

    def replace_file_corpus(self, corpus: Corpus) -> None:
        """`corpus` has additional examples. Those of the sentences of a held-out set stay out."""
        if corpus is self.labels.file_corpus:
            return
        old_corpus = self.train.corpus
        is_excluded = np.ones(len(old_corpus), bool)
        is_excluded[self.train.example_indices] = False
        excluded_lines = old_corpus.get_sentence_indices(np.flatnonzero(is_excluded))
        self.labels = self.labels.renumber_examples(corpus)
        self.corpora["train"] = corpus = self.labels.make_reviewed_corpus()
        lines = corpus.get_sentence_indices(np.arange(len(corpus)))
        self.train = Split(corpus, np.flatnonzero(~np.isin(lines, excluded_lines)))

    def remove_clean_examples(self, fraction: float) -> None:
        """Drop this fraction of the one-label training examples (Zhang et al., Figure 4)."""
        indices = self.train.example_indices
        is_clean = self.train.corpus.count_candidates()[indices] == 1
        clean = np.random.default_rng(0).permutation(indices[is_clean])
        removed = clean[: round(fraction * len(clean))]
        self.train.example_indices = np.setdiff1d(indices, removed, assume_unique=True)

    def get_classes(self) -> list[str]:
        corpus = self.train.corpus
        given = corpus.count_labels(self.train.example_indices)
        omitted = corpus.NEGATIVE_LABELS if corpus.OMITS_NEGATIVES else ()
        labels = sorted({*(add_ancestors(given) if self.has_ancestor_classes else given), *omitted})
        if len({*given, *omitted}) < 2:
            raise InputError(
                f"{self.paths['train']}: every example has the label {labels[-1]!r}, "
                "and training needs at least two labels"
            )
        return labels

    def count_training_words(self) -> dict[str, int]:
        corpus = self.train.corpus
        return corpus.sentences.count_words(corpus.get_sentence_indices(self.train.example_indices))

    @_explain_misread_file()
    def check_digests(self, run: RunDirectory) -> None:
        """Store the digests of the train and dev data or, on recovery, compare with them."""
        digests = {name: c.compute_digest() for name, c in self.corpora.items() if name != "test"}
        stored = read_json(run.digests_path) if run.digests_path.exists() else digests
        for name, digest in digests.items():
            if stored.get(name) != digest:
                raise InputError(
                    f"{self.paths[name]}: the data has changed since this run began, "
                    "so it cannot be recovered; start a new run"
                )
        write_json(run.digests_path, digests | {_TEXT_RULES_KEY: self.text_rules})

    def write_skipped_rows(self, run: RunDirectory) -> None:
        rows = [
            {"file": self.paths[name], "line": line_number, "cause": cause, "detail": detail}
            for name, corpus in self.corpora.items()
            for _, line_number, cause, detail in corpus.skipped_rows.rows
        ]
        if rows:
            write_json_lines(run.skipped_rows_path, rows)
            logger.warning(f"The skipped rows are listed in {run.skipped_rows_path}")

    def get_metrics(self) -> dict[str, Any]:
        counts = {name: c.skipped_rows.count_by_cause() for name, c in self.corpora.items()}
        metrics = {"training_examples": len(self.train.example_indices), "set_aside": counts}
        return metrics | {"overlap": self.overlap}

    def read_training_records(self) -> Iterator[Record]:
        """Reads the training file again, because its records are not kept in memory."""
        path = self.paths["train"]
        if _get_file_signature(path) != self.train_file_signature:
            raise InputError(
                f"{path}: the file changed during training; restore it and finish with --recover"
            )
        return self.reader.parser.read_records(path)


def _measure_overlap(corpora: Mapping[str, Corpus], paths: Mapping[str, str]) -> dict[str, str]:
    overlap, train_keys = {}, corpora["train"].get_overlap_keys() if len(corpora) > 1 else {}
    for split_name in [name for name in corpora if name != "train"]:
        if counts := [
            f"{shared_count:,} of {len(keys):,} {name}"
            for name, keys in corpora[split_name].get_overlap_keys().items()
            if (shared_count := len(keys & train_keys[name]))
        ]:
            overlap[split_name] = f"{' and '.join(counts)} overlap with the training file"
            logger.warning(f"{paths[split_name]}: {overlap[split_name]}")
    return overlap


def _hold_out_dev_split(
    corpus: Corpus, fraction: float, classes: Iterable[str] | None, settings: TrainingSettings
) -> dict[str, Split]:
    """Each of `classes`, by default every label, keeps an example in the training split."""
    train_indices, dev_indices = split_train_dev(corpus, fraction, settings.max_held_out_size)
    if missing := set(classes or corpus.count_labels()) - set(corpus.count_labels(train_indices)):
        group_ids = corpus.get_split_group_ids()[dev_indices]
        has_missing = [not missing.isdisjoint(corpus.get_candidates(i)) for i in dev_indices]
        is_returned = np.isin(group_ids, group_ids[has_missing])
        train_indices = np.union1d(train_indices, dev_indices[is_returned])
        dev_indices = dev_indices[~is_returned]
    dev = replace(corpus.make_evaluation_split(dev_indices), is_noisy=True)
    if len(dev.example_indices) < max(settings.min_held_out_size, get_world_size()):
        logger.warning("No dev set was given or split from training, so the last epoch is kept")
        return {}
    logger.info(
        f"No dev set was given, so {len(dev_indices):,} {corpus.EXAMPLE_NAME} are held out. "
        "Their score is the agreement with the given labels, and not the model's quality"
    )
    return {"train": Split(corpus, train_indices), "dev": dev}


def _get_file_signature(path: str) -> tuple[int, int]:
    """The total size and the latest modification time of a file, or of a directory's files."""
    files = [file for file in (Path(path), *Path(path).rglob("*")) if file.is_file()]
    if not files:
        cause = "not a regular file" if Path(path).exists() else "No such file or directory"
        raise InputError(f"{path}: {cause}")
    statuses = [file.stat() for file in files]
    return sum(s.st_size for s in statuses), max(s.st_mtime_ns for s in statuses)
