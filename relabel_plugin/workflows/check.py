"""`relabel check`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from rapidfuzz.distance import OSA, Prefix
from rapidfuzz.process import cdist

from relabel_plugin.corpus.base import Corpus, Statistic
from relabel_plugin.errors import InputError
from relabel_plugin.formats.hierarchy import add_ancestors
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.skipped_rows import MAX_SKIPPED_FRACTION
from relabel_plugin.tasks.task import get_task
from relabel_plugin.text.language import DEFAULT_LANGUAGE

_MAX_LISTED_LINE_NUMBERS = 5
_MIN_PREFIX_LENGTH, _MIN_TYPO_LENGTH = 3, 6


@dataclass(frozen=True)
class CorpusSummary:
    example_count: int
    statistics: list[Statistic]
    label_counts: Counter[str]
    unseen_labels: list[str]  # absent from the first file


@dataclass
class CheckResult:
    files: dict[str, CorpusSummary] = field(default_factory=dict)
    # By (first, second): the items of the second file that also occur in the first.
    overlaps: dict[tuple[str, str], list[Statistic]] = field(default_factory=dict)
    similar_labels: list[tuple[str, str]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # one for each file that training would reject


def check(
    task: str,
    *files: PathLike,
    layout: str | None = None,
    spans: str = "standard",
    max_set_aside: float = MAX_SKIPPED_FRACTION,
    na_label: str | None = None,
    **reader_options: Any,
) -> CheckResult:
    """Compute statistics of corpus files and of their overlap. The first is the training file."""
    parser = get_task(task).load_parser_class()(layout, spans, **reader_options)
    result, overlap_keys = CheckResult(), {}
    for path in map(str, files):
        corpus = parser.read_corpus(path)
        try:
            corpus.skipped_rows.check_fraction(path, max_set_aside)
            if not result.files:
                parser.check_labels(path, corpus, na_label)
        except InputError as error:
            result.errors.append(str(error))
        if len(corpus):
            counts = corpus.count_labels()
            training_labels = next((s.label_counts for s in result.files.values()), counts)
            unseen = sorted(counts.keys() - training_labels.keys())
            statistics = list(_compute_statistics(corpus, na_label))
            result.files[path] = CorpusSummary(len(corpus), statistics, counts, unseen)
            if len(files) > 1:
                overlap_keys[path] = corpus.get_overlap_keys()
    for first, second in combinations(overlap_keys, 2):
        result.overlaps[first, second] = [
            Statistic(f"{name} shared", len(keys & overlap_keys[first][name]), len(keys))
            for name, keys in overlap_keys[second].items()
        ]
    labels = {label for summary in result.files.values() for label in summary.label_counts}
    result.similar_labels = find_similar_labels(labels)
    return result


def find_similar_labels(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Sibling labels or ancestors that differ by case, punctuation, one letter or abbreviation."""
    siblings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for label in sorted(add_ancestors(labels)):
        parent, _, name = label.rpartition("/")
        siblings[parent][label] = re.sub(r"[\W_]", "", name.lower())
    pairs = []
    for name_by_label in siblings.values():
        group, names = list(name_by_label), list(name_by_label.values())
        lengths = np.array([len(name) for name in names], np.int32)
        digit_ids = np.unique([re.sub(r"\D", "", name) for name in names], return_inverse=True)[1]
        distances = cdist(names, names, scorer=OSA.distance, score_cutoff=1, dtype=np.uint8)
        is_typo = (
            (distances == 1) & (lengths >= _MIN_TYPO_LENGTH) & (digit_ids == digit_ids[:, None])
        )
        can_abbreviate = (lengths >= _MIN_PREFIX_LENGTH) & [name.isalpha() for name in names]
        is_prefix = (cdist(names, names, scorer=Prefix.similarity) == lengths) & can_abbreviate
        is_similar = (distances == 0) | is_typo | is_prefix
        pairs += [
            (group[i], group[j]) for i, j in np.argwhere(np.triu(is_similar | is_similar.T, 1))
        ]
    return sorted(pairs)


def _compute_statistics(corpus: Corpus, na_label: str | None) -> Iterator[Statistic]:
    skipped = corpus.skipped_rows
    yield Statistic(corpus.EXAMPLE_NAME, len(corpus))
    yield Statistic("distinct sentences", len(np.unique(corpus.sentences.canonical_sentence_ids)))
    if (language := corpus.sentences.language) != DEFAULT_LANGUAGE:
        yield Statistic("language", language)
    for statistic in corpus.compute_statistics():
        is_overridden = na_label is not None and statistic.name == "NA label"
        yield statistic._replace(value=str(na_label)) if is_overridden else statistic
    yield Statistic("unusable rows", len(skipped), skipped.total_count)
    for cause, count in skipped.count_by_cause().items():
        numbers = [str(row.line_number) for row in skipped.rows if row.cause == cause]
        listed, omitted_count = numbers[:_MAX_LISTED_LINE_NUMBERS], count - _MAX_LISTED_LINE_NUMBERS
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        yield Statistic(f"  {cause}", f"{count:,}, on line {', '.join(listed)}{suffix}")
