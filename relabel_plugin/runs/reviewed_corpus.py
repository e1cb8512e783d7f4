"""Reading a corpus file by the rules under which its reviews were written."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from relabel_plugin.corpus.base import Corpus
from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike
from relabel_plugin.runs.decisions import Decisions, read_decisions, report_unmatched_lines
from relabel_plugin.text import format_1

logger = logging.getLogger(__name__)


class ReviewedCorpus(NamedTuple):
    path: PathLike
    decisions: Decisions  # with the corpus
    text_rules: int  # the version, which every further read of `path` must use

    def report_mismatches(self) -> None:
        """Raises `InputError` if no decision matched."""
        if self.text_rules != format_1.get_version():
            logger.warning(
                f"{self.path}: read as by release 0.2, because the review has decisions on "
                "examples that the current reader does not produce. To use the current reader, "
                "write the decisions with `relabel apply`, and train on its output"
            )
        records = [line.record for line in self.decisions.unmatched_lines]
        if any("given" in record and "origin" not in record for record in records):
            logger.warning(
                f"{self.path}: if the file is unmodified, the release that wrote the review "
                "misread the examples of the unmatched decisions; review them again in a new run"
            )
        report_unmatched_lines(self.decisions)


def read_reviewed_corpus(
    read_corpus: Callable[[PathLike], Corpus], path: PathLike, review_paths: Sequence[PathLike]
) -> ReviewedCorpus:
    """By the rules in effect or, if that leaves fewer decisions unmatched, those of 0.2."""

    def read_file() -> ReviewedCorpus:
        decisions = read_decisions(read_corpus(path), review_paths, path)
        return ReviewedCorpus(path, decisions, format_1.get_version())

    def read_format_1() -> ReviewedCorpus | None:
        if review_paths and not format_1.is_enabled():
            with format_1.use_rules(format_1.READERS_0_2), suppress(InputError):
                return result if (result := read_file()).decisions.labels else None
        return None

    try:
        current = read_file()
    except InputError:
        if released := read_format_1():
            return released
        raise
    if current.decisions.unmatched_lines and (released := read_format_1()):
        return min(current, released, key=lambda result: len(result.decisions.unmatched_lines))
    return current
