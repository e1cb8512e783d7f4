"""`relabel export`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.errors import InputError
from relabel_plugin.inference.fact_table import FactRow, FactTable
from relabel_plugin.inference.mentions import SCORE_DECIMALS
from relabel_plugin.io.files import PathLike, check_output_path
from relabel_plugin.io.records import Record
from relabel_plugin.review.precision import PrecisionEstimate, compute_min_sample_size
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.workflows.project_review.document import ReviewedDocument
from relabel_plugin.workflows.project_review.fact_files import get_output_format, write_fact_file
from relabel_plugin.workflows.project_review.model import find_listed_facts
from relabel_plugin.workflows.project_review.progress import rank_undecided_rows
from relabel_plugin.workflows.project_review.reader import ProjectReader
from relabel_plugin.workflows.project_review.selection import SAMPLE_PERIOD
from relabel_plugin.workflows.project_review.updated_table import write_updated_table


class Selection(NamedTuple):
    indices: IntArray  # of undecided candidates, the best first
    estimate: PrecisionEstimate | None = None
    missing_decision_count: int = 0


@dataclass
class ExportSummary:
    path: Path
    fact_count: int = 0
    accepted_count: int = 0
    removed_count: int | None = None  # of the table's rows, in an updated table
    precision: PrecisionEstimate | None = None  # of the new facts, if `precision` was given
    missing_decision_count: int = 0  # with about that many more, the export would be much larger

    def __fspath__(self) -> str:
        return str(self.path)

    def list_messages(self) -> list[str]:
        counts = (
            f"{self.fact_count:,} facts, {self.accepted_count:,} of them accepted in the review"
        )
        messages = [f"Wrote {self.path}: {counts}"]
        if self.removed_count is not None:
            messages = [f"Wrote {self.path}: added {counts}; removed {self.removed_count:,}"]
        if estimate := self.precision:
            interval = f"{estimate.lower:.0%} to {estimate.upper:.0%}"
            messages.append(f"Precision of the new facts: {estimate.fraction:.0%} ({interval})")
        if count := self.missing_decision_count:
            messages.append(f"About {count:,} more decisions would probably admit many more facts")
        return messages


def export(
    project: PathLike,
    output: PathLike,
    *,
    precision: float | None = None,
    table: bool = False,
    force: bool = False,
) -> ExportSummary:
    """Write the project's facts, with every decision so far. The suffix selects the format.

    precision: write only the accepted facts, and as many new ones as keep this precision.
    table: write the project's table, with those facts added and the false ones removed.
        Without `precision`, only accepted facts are added.
    """
    if precision is not None and not 0 < precision <= 1:
        raise InputError(f"precision must be above 0 and at most 1, as in 0.9, not {precision}")
    get_output_format(output)
    review = ProjectReader(directory := ProjectDirectory(project))
    inputs = [directory.facts_path, directory.review_path, *directory.list_table_paths()]
    check_output_path(output, [*inputs, directory.records_path, directory.documents_path], force)
    summary, logits = ExportSummary(Path(output)), review.get_model().logits
    is_selected = find_listed_facts(logits, review.min_score)
    if precision is not None or table:
        indices, summary.precision, summary.missing_decision_count = select_facts(
            review, precision or 1
        )
        # The other documents that state an exported fact count in its row.
        row_ids, is_exported = review.state.candidates.row_ids, review.state.is_accepted.copy()
        is_exported[row_ids[indices]] = True
        is_selected &= is_exported[row_ids]
        is_selected[indices] = True
    is_selected &= review.state.is_open[: len(logits)]
    with closing(FactTable(review.knowledge_base, review.schema)) as fact_table:
        for record in _iter_records(review, logits, is_selected):
            fact_table.add_record(record)
        facts: list[FactRow] = [fact for fact in fact_table.iter_facts() if fact.new or not table]
    summary.fact_count, summary.accepted_count = len(facts), sum(bool(f.verified) for f in facts)
    if table:
        summary.removed_count = write_updated_table(review, facts, summary.path)
    else:
        write_fact_file(review, facts, summary.path)
    return summary


def select_facts(review: ProjectReader, precision: float) -> Selection:
    """Raises `InputError` if the random sample is too small for `precision`."""
    state, model, report = review.state, review.get_model(), review.make_report()
    indices = rank_undecided_rows(state, model)
    if precision == 1 or not len(indices):
        return Selection(indices[:0])
    if (missing_count := compute_min_sample_size(precision) - report.sample_size) > 0:
        count = min(SAMPLE_PERIOD * missing_count, int(state.is_open.sum()))
        raise InputError(
            f"a precision of {precision} needs about {count:,} more decisions in the queue of "
            f"`relabel review {review.project}`. --precision 1 exports only the accepted facts"
        )
    calibration = report.calibrate(model)
    arguments = report.score_facts(model, indices), state.accepted_new_count
    count, estimate = calibration.select_count(*arguments, precision), None
    if count or state.accepted_new_count:
        estimate = calibration.estimate_curve(*arguments, np.array([count]))[0]
    missing_count = SAMPLE_PERIOD * calibration.count_missing_samples(*arguments, precision)
    return Selection(indices[:count], estimate, missing_count)


def _iter_records(
    review: ProjectReader, logits: np.ndarray, is_selected: NDArray[np.bool_]
) -> Iterator[Record]:
    """With the current scores, and with only the accepted and the selected relations."""
    state, rescorer = review.state, review.get_model().make_rescorer()
    for document in state.document_ids:
        indices = state.candidates.get_index_range(document, "fact")
        rows = slice(indices.start, indices.stop)
        if not (document in state.documents or is_selected[rows].any()):
            continue
        record = state.candidates.get_record(document)
        scores = expit(logits[rows].astype(float)).round(SCORE_DECIMALS)
        for relation, score, flag in zip(
            record["relations"], scores, is_selected[rows], strict=True
        ):
            relation["score"] = float(score) if flag else -1.0
        if log := state.log.documents.get(document):
            record = ReviewedDocument(
                record, state.texts[document], log, state.vocabulary
            ).serialize()
        record = rescorer.relabel_mentions(record, review.schema)
        yield record | {"relations": [each for each in record["relations"] if each["score"] >= 0]}
