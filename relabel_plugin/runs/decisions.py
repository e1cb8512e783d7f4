"""The decisions of review files, matched to the examples of a corpus."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from rapidfuzz import fuzz, process, utils

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record, validate_record
from relabel_plugin.runs.review_file import Decision, LocatedLine, ReviewLine, read_review_lines
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.stored_corpus import load_corpus
from relabel_plugin.text import format_1

logger = logging.getLogger(__name__)

_MAX_LOGGED_LOCATIONS = 5


@dataclass(frozen=True)
class Decisions:
    corpus: Corpus  # see `Corpus.add_referenced_examples`
    log: dict[int, Decision] = field(default_factory=dict)  # by example index, the oldest first
    complete_lines: frozenset[int] = frozenset()  # sentence indices
    unmatched_lines: list[LocatedLine] = field(default_factory=list)
    # Each example's latest label from a language model, the oldest first. `log` has none of them.
    annotations: dict[int, Decision] = field(default_factory=dict)

    @cached_property
    def labels(self) -> dict[int, str]:
        """The labels of `log`, which also has the skipped examples."""
        return {index: d.label for index, d in self.log.items() if d.label is not None}

    def get_decision(self, index: int) -> Decision | None:
        return self.log[index] if index in self.labels else None

    def find_frozen_indices(self) -> IntArray:
        """The examples of complete sentences. An undecided one keeps its given labels."""
        if not self.complete_lines:
            return np.empty(0, np.int64)
        lines = self.corpus.get_sentence_indices(np.arange(len(self.corpus)))
        return np.flatnonzero(np.isin(lines, list(self.complete_lines)))

    @cached_property
    def merged_log(self) -> dict[int, Decision]:
        """`log`, after a decision of unknown origin for each verified example of the corpus."""
        verified = self.corpus.get_verified_labels()
        marks = {i: Decision(label) for i, label in verified.items() if i not in self.labels}
        others = {index: d for index, d in self.log.items() if index not in marks}
        return remove_overlaps(self.corpus, marks | others) if marks else self.log

    def update_log(self, changes: Mapping[int, Decision | None]) -> "Decisions":
        """A copy in which `changes` are the latest decisions. `None` withdraws one."""
        log = {index: d for index, d in self.log.items() if index not in changes}
        log |= {index: d for index, d in changes.items() if d is not None}
        return replace(self, log=remove_overlaps(self.corpus, log))


def read_decisions(
    corpus: Corpus, paths: Iterable[PathLike], corpus_path: PathLike | None = None
) -> Decisions:
    """Match the reviews' lines to the examples of `corpus`. The last decision takes precedence.

    corpus_path: the file of `corpus`, unless that is the copy which the reviewed run stored.
    """
    lines: dict[tuple, LocatedLine] = {}
    declared_labels = set()
    for path in paths:
        for located in _read_anchored_lines(corpus, Path(path), corpus_path):
            line = located.line
            declared_labels |= {line.label} if line.new_label else set()
            kind = line.skipped, line.complete is None, located.decision.is_annotation
            key = line.id, line.text, line.spans, line.occurrence, kind
            lines.pop(key, None)
            lines[key] = located
    permitted_labels = corpus.list_permitted_labels() | set(filter(None, declared_labels))
    references = [located.line for located in lines.values()]
    corpus = corpus.add_referenced_examples(references)
    matches = corpus.find_examples(references) if lines else []
    log: dict[int, Decision] = {}
    annotations: dict[int, Decision] = {}
    is_complete, unmatched_lines = {}, []
    for located, indices in zip(lines.values(), matches, strict=True):
        location, _, line, decision = located
        if len(indices) > 1 and line.text is None:
            raise InputError(
                f"{location}: {len(indices)} examples have the id {line.id!r}; add `text`"
            )
        if not indices and (line.label is not None or line.complete):
            unmatched_lines.append(located)
        elif line.label is not None:
            try:
                check_label(line.label, permitted_labels)
            except InputError as error:
                advice = 'To declare it, add "new_label": true'
                raise InputError(f"{location}: {error}. {advice}") from None
        for index in indices:
            if decision.is_annotation:
                annotations.pop(index, None)
                annotations[index] = decision
            elif line.complete is not None:
                is_complete[int(corpus.get_sentence_indices(np.array([index]))[0])] = line.complete
            elif line.skipped:
                log.setdefault(index, decision)
            else:
                log.pop(index, None)
                log |= {} if line.label is None else {index: decision}
    complete_lines = frozenset(filter(is_complete.get, is_complete))
    log = log if format_1.is_released_checkpoint() else remove_overlaps(corpus, log)
    return Decisions(corpus, log, complete_lines, unmatched_lines, annotations)


def remove_overlaps(corpus: Corpus, log: dict[int, Decision]) -> dict[int, Decision]:
    """A decided entity replaces the earlier ones that it overlaps."""
    if (ranges := corpus.get_exclusive_ranges()) is None:
        return log
    entities = [i for i, d in log.items() if d.label not in (None, corpus.negative_label)]
    covered: set[int] = set()
    replaced = set()
    for index, (start, end) in zip(entities[::-1], ranges[entities[::-1]].tolist(), strict=True):
        if not covered.isdisjoint(range(start, end)):
            replaced.add(index)
        covered.update(range(start, end))
    return {index: decision for index, decision in log.items() if index not in replaced}


def report_unmatched_lines(decisions: Decisions) -> None:
    """Raises `InputError` if no decision matched, as for a review of another corpus."""
    if not (lines := decisions.unmatched_lines):
        return
    if not (decisions.labels or decisions.complete_lines or decisions.annotations):
        raise InputError(
            f"{lines[0].location}: the corpus has no example {lines[0].line.id!r} with this text"
        )
    locations = ", ".join(line.location for line in lines[:_MAX_LOGGED_LOCATIONS])
    logger.warning(f"{len(lines):,} decisions match no example; the first are at {locations}")


def check_label(label: str, permitted_labels: set[str]) -> None:
    if label not in permitted_labels:
        choices = sorted(permitted_labels)
        match = process.extractOne(
            label, choices, scorer=fuzz.ratio, processor=utils.default_process
        )
        hint = f"; the most similar is {match[0]!r}" if match else ""
        raise InputError(f"the corpus has no label {label!r}{hint}")


def make_review_record(
    corpus: Corpus, index: int, decision: Decision | None, corpus_labels: set[str]
) -> Record:
    """A `decision` of `None` gives a withdrawal. A label outside `corpus_labels` is declared."""
    record = corpus.serialize_reference(index) | {"label": None}
    if decision is None:
        return record
    record |= msgspec.to_builtins(decision) | {"origin": decision.origin}
    if decision.label is None:
        return record | {"skipped": True} | ({"verified": False} if decision.is_annotation else {})
    record["verified"] = not decision.is_annotation
    return record if decision.label in corpus_labels else record | {"new_label": True}


def make_completion_record(corpus: Corpus, line: int, is_complete: bool) -> Record:
    """It refers to the first example of the sentence `line`."""
    index = int((corpus.get_sentence_indices(np.arange(len(corpus))) == line).argmax())
    return corpus.serialize_reference(index) | {"complete": is_complete}


def _read_anchored_lines(
    corpus: Corpus, path: Path, corpus_path: PathLike | None
) -> list[LocatedLine]:
    """An id that is a position, without `text`, is valid only in the corpus it was written for."""
    lines, run = list(read_review_lines(path)), RunDirectory(path.parent)
    positions = [
        position
        for position, located in enumerate(lines)
        if corpus_path and located.line.text is None and corpus.is_positional_id(located.line.id)
    ]
    if positions and path == run.review_path and run.corpus_directory.exists():
        references: list[ExampleReference] = [lines[position].line for position in positions]
        source = load_corpus(type(corpus), run.corpus_directory).add_referenced_examples(references)
        for position, indices in zip(positions, source.find_examples(references), strict=True):
            example = source.serialize_reference(indices[0]) if indices else {"text": ""}
            line = validate_record(msgspec.to_builtins(lines[position].line) | example, ReviewLine)
            lines[position] = lines[position]._replace(line=line)
    elif positions and corpus_path and Path(corpus_path).stat().st_mtime > path.stat().st_mtime:
        location, _, line, _ = lines[positions[0]]
        raise InputError(
            f"{location}: the id {line.id!r} is a position, and {corpus_path} was written after "
            "this review, so it may now refer to other text. Add `text` to the line, or copy the "
            "review to review.jsonl in the directory of the run that it was written for"
        )
    return lines
