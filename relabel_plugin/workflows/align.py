"""`relabel align`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from relabel_plugin.corpus.base import Statistic
from relabel_plugin.errors import InputError, check_range
from relabel_plugin.io.files import PathLike, check_output_path, encode_csv, open_output
from relabel_plugin.io.skipped_rows import SkippedRow
from relabel_plugin.kb.knowledge_base import KnowledgeBase, Paths
from relabel_plugin.kb.name_matcher import NameMatcher
from relabel_plugin.tasks.labeler import AlignmentCounts
from relabel_plugin.tasks.task import get_task
from relabel_plugin.text.document_files import (
    check_output_location,
    check_unreadable_count,
    find_files,
    list_paths,
)
from relabel_plugin.text.language import check_language, parse_language
from relabel_plugin.text.sources import TextBlock, read_text_blocks
from relabel_plugin.workflows.alignment.aligner import Aligner, batch_text_blocks
from relabel_plugin.workflows.alignment.entity_matcher import EntityMatcher, add_reverse_facts
from relabel_plugin.workflows.alignment.parallel import choose_process_count, map_in_processes
from relabel_plugin.workflows.alignment.summary import (
    NameUsage,
    compute_statistics,
    format_items,
    list_name_usages,
)

CHARACTERS_PER_BATCH = 200_000


@dataclass(frozen=True)
class AlignmentResult:
    output: Path
    statistics: list[Statistic]
    label_counts: Counter[str]
    skipped_rows: list[SkippedRow]  # of the knowledge base
    names: list[NameUsage]  # the most matched first
    warnings: list[str]  # one for each skipped row or document, with its file and line


def align(
    task: str,
    kb: Paths,
    text: Paths,
    output: PathLike,
    *,
    columns: Mapping[str, str] | None = None,
    text_column: str | None = None,
    ignore_case: bool = False,
    language: str = "en",
    keep_na: float = 0.3,
    seed: int = 13,
    names_output: PathLike | None = None,
    processes: int | None = None,
    force: bool = False,
) -> AlignmentResult:
    """Label the files and directories `text` from those of `kb`, and write a corpus to `output`.

    columns: by standard column, the header that `kb` has for it, such as {"name": "Title"}.
    text_column: the column or JSON key that has the text.
    keep_na: for relations, the fraction of unrelated pairs to label NA; `seed` selects them.
    names_output: a CSV file for every name and its number of matches.
    """
    check_range("keep_na", keep_na, 0, 1)
    check_range("processes", processes, 1)
    check_language(language)
    language, kb, text = parse_language(language), list_paths(kb), list_paths(text)
    outputs = [output] if names_output is None else [output, names_output]
    _check_outputs(outputs, [*kb, *text], force)
    listing = find_files(text, excluded=kb)  # a directory may also contain the knowledge base
    files = listing.files

    labeler_class = get_task(task).load_labeler_class()
    has_facts = labeler_class.NEEDS_FACTS
    read_files = KnowledgeBase.from_fact_table if has_facts else KnowledgeBase.from_type_table
    knowledge_base = read_files(kb, columns, language)
    reversed_count = add_reverse_facts(knowledge_base, language) if has_facts else 0
    labeler = labeler_class(knowledge_base, keep_na, seed)
    matcher = (
        EntityMatcher(knowledge_base, language, ignore_case)
        if has_facts
        else NameMatcher(labeler.list_names(), language, ignore_case)
    )
    aligner = Aligner(labeler, matcher, language, has_several_files=len(files) > 1)

    counts, errors = AlignmentCounts(), list[str]()
    text_blocks = _read_valid_text_blocks(files, text_column, counts, errors)
    batches = batch_text_blocks(text_blocks, CHARACTERS_PER_BATCH)
    results = map_in_processes(aligner.align_batch, batches, processes or choose_process_count())
    progress = tqdm(unit=" sentences", unit_scale=True, leave=False, disable=None)
    with progress, closing(results), open_output(output) as stream:
        for content, batch_counts in results:
            stream.write(content)
            counts.add_counts(batch_counts)
            progress.update(batch_counts.totals["sentences"])
        document_count = counts.totals["documents"] + len(errors)
        check_unreadable_count(len(errors), document_count, errors[0] if errors else None)
        usages = list_name_usages(labeler, counts)
        if not counts.labels:
            cause = errors[0] if errors else _explain_empty_corpus(counts, usages)
            sources = [", ".join(map(str, paths[:3])) for paths in (text, kb)]
            raise InputError(
                f"no sentence of {sources[0]} could be labelled from {sources[1]}; {cause}"
            )

    if names_output is not None:
        _write_name_usages(names_output, usages)
    rows_by_file = labeler.knowledge_base.skipped_rows
    skipped = [(path, row) for path, rows in rows_by_file.items() for row in rows.rows]
    warnings = [f"{path}:{row.line_number}: {row.detail}" for path, row in skipped] + errors
    if listing.ignored_paths:
        counts.totals["files of other types"] = len(listing.ignored_paths)
        warnings.insert(0, listing.describe_ignored_paths())
    if reversed_count:
        counts.totals["symmetric facts reversed"] = reversed_count
    statistics = compute_statistics(labeler, counts, usages)
    skipped_rows = [row for _, row in skipped]
    return AlignmentResult(Path(output), statistics, counts.labels, skipped_rows, usages, warnings)


def _check_outputs(outputs: list[PathLike], inputs: list[PathLike], force: bool) -> None:
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise InputError("names_output and output must be different files")
    for output in outputs:
        check_output_path(output, inputs, force)
        check_output_location(output, inputs)


def _read_valid_text_blocks(
    files: list[tuple[PathLike, str]],
    text_column: str | None,
    counts: AlignmentCounts,
    errors: list[str],
) -> Iterator[TextBlock]:
    for path, name in files:
        for text_block in read_text_blocks(path, name, text_column):
            if text_block.document.error is None:
                counts.totals["documents"] += not text_block.offset
                yield text_block
            elif text_block.is_fatal and len(files) == 1:
                raise InputError(text_block.document.error)
            else:
                counts.totals["documents skipped"] += 1
                errors.append(text_block.document.error)


def _explain_empty_corpus(counts: AlignmentCounts, usages: list[NameUsage]) -> str:
    if not counts.totals["sentences"]:
        return "the text is empty"
    if counts.case_mismatches:
        return "their case differs, so add --ignore-case"
    if counts.matches:
        return "no sentence has a pair of names to label"
    names = format_items(usage.name for usage in usages)
    return f"never matched: {names}"


def _write_name_usages(path: PathLike, usages: list[NameUsage]) -> None:
    header = "name", "matches", "matches_in_other_case", "entities", "types"
    rows = [(*usage[:3], "|".join(usage.entities), "|".join(usage.types)) for usage in usages]
    with open_output(path) as stream:
        stream.write(encode_csv([header, *rows]))
