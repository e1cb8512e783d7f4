"""`relabel apply`: the corrected corpus, without training."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.corpus.parser import CorpusParser, NewLabels
from relabel_plugin.errors import InputError
from relabel_plugin.formats.edits import Edit, Edits
from relabel_plugin.io.files import PathLike, check_output_path, encode_csv, write_atomically
from relabel_plugin.io.records import Record, iter_valid_records, validate_record
from relabel_plugin.runs.decisions import Decisions
from relabel_plugin.runs.reviewed_corpus import ReviewedCorpus, read_reviewed_corpus
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import TASKS, get_task, make_config_parser
from relabel_plugin.text import format_1
from relabel_plugin.workflows.convert import write_corrected_corpus
from relabel_plugin.workflows.review.session import Review


@dataclass(frozen=True)
class ApplyResult:
    output: Path
    kb_output: Path
    decision_count: int
    inferred_count: int
    kb_changes: list[Record]  # the rows of `kb_output`
    unmatched: list[str]  # the path:line of each decision whose example is not in the corpus
    output_format: str
    losses: dict[str, int]  # by description, what `output_format` cannot hold


def apply(
    *reviews: PathLike,
    corpus: PathLike,
    output: PathLike,
    kb_output: PathLike | None = None,
    decisions_only: bool = False,
    to: str | None = None,
    task: str | None = None,
    force: bool = False,
    **reader_options: Any,
) -> ApplyResult:
    """Write `corpus` with the decisions of `reviews`; of two decisions, the later is used.

    A review is a file or a run directory. If one is in its run's directory, the labels that the
    error model infers are written too, unless `decisions_only` is set.

    kb_output: a CSV of suggested knowledge-base changes; by default it is next to `output`.
    to: the output's format. By default it is a copy of `corpus` that differs only where corrected.
    task: by default that of the run or, without one, the one whose examples the reviews match.
    reader_options: the fields of `CorpusParser`.
    """
    paths = [
        RunDirectory(path).review_path if Path(path).is_dir() else Path(path) for path in reviews
    ]
    output = Path(output)
    kb_output = Path(kb_output or output.with_name(f"{output.name.split('.')[0]}.kb_changes.csv"))
    if kb_output.resolve() == output.resolve():
        raise InputError(f"kb_output and output are the same file: {output}")
    for path in (output, kb_output):
        check_output_path(path, [corpus, *paths], force)
    runs = [run for path in paths if (run := RunDirectory(path.parent)).review_path == path]
    runs = [run for run in runs if run.metrics_path.exists()]
    existing_paths = [p for p in paths if p.exists() or p not in [r.review_path for r in runs]]
    options = {name: value for name, value in reader_options.items() if value is not None}
    if runs:
        parsers = [make_config_parser(runs[-1].read_config(), options)]
    else:
        parsers = [get_task(name).make_parser(options) for name in ([task] if task else TASKS)]
    parser, reviewed = _match_reviews(parsers, corpus, existing_paths)
    examples, decisions = reviewed.decisions.corpus, reviewed.decisions

    inferred: dict[int, str] = {}
    if runs and not decisions_only:
        examples, inferred = _infer_labels(Review(runs[-1], read_only_paths=paths), examples)
        inferred = {i: label for i, label in inferred.items() if i not in decisions.labels}
    kb_changes = list(_suggest_knowledge_base_changes(examples, decisions))
    new_labels = NewLabels(examples, inferred | decisions.labels, decisions.labels, inferred)
    with format_1.use_rules(reviewed.text_rules):
        edits = _collect_edits(parser, corpus, new_labels)
        written = write_corrected_corpus(parser, corpus, edits, output, to)
    with write_atomically(kb_output) as stream:
        header = list(kb_changes[0]) if kb_changes else ["action", "decisions"]
        stream.write(encode_csv([header, *(row.values() for row in kb_changes)]))
    unmatched = [line.location for line in decisions.unmatched_lines]
    counts = len(decisions.labels), len(inferred)
    summary = written.output_format, written.losses
    return ApplyResult(output, kb_output, *counts, kb_changes, unmatched, *summary)


def _match_reviews(
    parsers: list[CorpusParser], path: PathLike, review_paths: list[Path]
) -> tuple[CorpusParser, ReviewedCorpus]:
    """With the first of the parsers that leave the fewest decisions without an example."""
    format_errors, errors, candidates = [], [], []
    for parser in parsers:
        try:
            parser.select_format_name(parser.open_source(path))
        except InputError as error:
            format_errors.append(error)
            continue
        try:
            reviewed = read_reviewed_corpus(partial(_read_corpus, parser), path, review_paths)
        except InputError as error:
            errors.append(error)
            continue
        candidates.append((parser, reviewed))
        if not reviewed.decisions.unmatched_lines:
            break
    if errors and not any(reviewed.decisions.labels for _, reviewed in candidates):
        raise errors[0]
    if not candidates:
        raise format_errors[0]
    parser, reviewed = min(candidates, key=lambda pair: len(pair[1].decisions.unmatched_lines))
    reviewed.report_mismatches()
    return parser, reviewed


def _collect_edits(parser: CorpusParser, path: PathLike, new_labels: NewLabels) -> Edits:
    lines, copies = tee(iter_valid_records(path, parser.parse_lines(path)))
    record_edits = parser.iter_edits(new_labels, (record for _, record in copies), normalize=False)
    edits: dict[int, list[Edit]] = {}
    index, previous_number = 0, 0
    for (number, _), (_, own) in zip(lines, record_edits, strict=True):
        index, previous_number = index + 1 if number == previous_number else 0, number
        for edit in (edit for edit in own.values() if edit.label or edit.mark):
            edits.setdefault(number, []).append(edit._replace(record_index=index))
    return edits


def _read_corpus(parser: CorpusParser, path: PathLike) -> Corpus:
    corpus = parser.read_corpus(path)
    corpus.skipped_rows.check_fraction(path, max_fraction=1)
    return corpus


def _infer_labels(review: Review, corpus: Corpus) -> tuple[Corpus, dict[int, str]]:
    """`corpus` with any new examples, and labels for unverified ones that are as in the run."""
    source, labels = review.corpus, review.compute_state().labels
    indices = review.find_changed_indices().tolist()
    records = (
        source.serialize_reference(i) | {"label": review.classes[labels[i]]} for i in indices
    )
    references = [validate_record(record, ExampleReference) for record in records]
    corpus = corpus.add_referenced_examples(references)
    return corpus, {
        match: review.classes[labels[index]]
        for index, matches in zip(indices, corpus.find_examples(references), strict=True)
        for match in matches
        if not corpus.verified[match]
        and corpus.get_candidates(match) == source.get_candidates(index)
    }


def _suggest_knowledge_base_changes(corpus: Corpus, decisions: Decisions) -> Iterator[Record]:
    """Add each decided row that was not given. Remove each false row that none confirms."""
    added: Counter[tuple] = Counter()
    rejected: Counter[tuple] = Counter()
    confirmed = set()

    def make_rows(index: int, row_labels: Iterable[str]) -> list[tuple]:
        rows = (corpus.make_knowledge_base_row(index, label) for label in row_labels)
        return [tuple(row.items()) for row in rows if row]

    for index, label in decisions.labels.items():
        candidates = corpus.get_candidates(index)
        confirmed.update(make_rows(index, [label]))
        if label not in corpus.label_sets[corpus.known_set_ids[index]]:
            added.update(make_rows(index, [label]))
        if decisions.log[index].is_false:  # one text that does not state a row leaves it true
            rejected.update(make_rows(index, [c for c in candidates if c != label]))
    for action, counts in (("add", added), ("remove", rejected)):
        for row, count in counts.most_common():
            if action == "add" or row not in confirmed:
                yield {"action": action, **dict(row), "decisions": count}
