"""`relabel extract`."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from relabel_plugin.errors import InputError
from relabel_plugin.inference.extractor import Extractor
from relabel_plugin.inference.fact_table import FactRow, FactTable, write_facts
from relabel_plugin.inference.sentence_pipeline import MODEL_TASKS
from relabel_plugin.io.files import (
    PathLike,
    check_output_path,
    encode_json_line,
    open_output,
)
from relabel_plugin.io.records import Record
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.run_directory import find_archive
from relabel_plugin.text.document_files import (
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    check_output_location,
    check_unreadable_count,
    find_files,
    get_format_suffix,
    list_files,
    list_paths,
)
from relabel_plugin.text.sources import read_files
from relabel_plugin.workflows.extraction_page import ExtractionPage

logger = logging.getLogger(__name__)


@dataclass
class ExtractionSummary:
    counts: Counter[str] = field(default_factory=Counter)
    first_error: str | None = None
    table_warnings: list[str] = field(default_factory=list)

    def add_record(self, record: Record) -> None:
        self.counts.update(documents=1, entities=len(record["entities"]), errors="error" in record)
        self.counts["relations"] += len(record["relations"])
        self.first_error = self.first_error or record.get("error")

    def count_facts(self, facts: Iterable[FactRow]) -> Iterator[FactRow]:
        self.counts["facts"] = 0
        for fact in facts:
            self.counts["facts"] += 1
            if fact.new is not None:
                self.counts["new facts"] += fact.new
            yield fact

    def list_messages(self) -> list[str]:
        names = "documents", "entities", "relations", "facts", "new facts", "files of other types"
        counts = (f"{name}: {self.counts[name]:,}" for name in names if name in self.counts)
        messages = [*self.table_warnings, ", ".join(counts).capitalize()]
        if self.first_error:
            messages.append(f"{self.first_error}. Lines with an `error`: {self.counts['errors']:,}")
        return messages


def extract(*paths: PathLike, **options: Any) -> list[Record]:
    """The record of each document. `options` are those of `stream_extractions`.

    To process a corpus that exceeds memory, use `Extractor.extract_files`.
    """
    records: list[Record] = []
    stream_extractions(paths, records.append, **options)
    return records


def stream_extractions(
    paths: Sequence[PathLike],
    write_record: Callable[[Record], object],
    *,
    output: PathLike | None = None,
    facts: PathLike | None = None,
    html: PathLike | None = None,
    force: bool = False,
    text_column: str | None = None,
    progress: bool = True,
    **pipeline: Any,
) -> ExtractionSummary:
    """`pipeline` holds the arguments of `Extractor`.

    Raises if too many documents are unreadable, after writing the outputs of any others.
    """
    paths = list(chain.from_iterable(map(list_paths, paths)))
    if not paths:
        raise InputError("extract needs at least one file or directory")
    if facts is not None and not (pipeline.get("relations") or pipeline.get("project")):
        raise InputError("a table of facts (--facts) needs a relation model (--relations)")
    listing = find_files(paths, excluded=list_paths(pipeline.get("kb") or ()))
    files = [path for path, _ in listing.files]
    outputs = {"output": output, "facts": facts, "html": html}
    _check_outputs([path for path in outputs.values() if path is not None], files, pipeline, force)
    for path in filter(None, outputs.values()):
        check_output_location(path, paths)
    extractor, summary = Extractor(**pipeline), ExtractionSummary()
    if listing.ignored_paths:
        summary.counts["files of other types"] = len(listing.ignored_paths)
        logger.warning(f"Skipped {listing.describe_ignored_paths()}")
    summary.table_warnings = extractor.knowledge_base.list_warnings()
    is_countable = {"", *JSON_SUFFIXES, *TABLE_SUFFIXES}.isdisjoint(map(get_format_suffix, files))
    total = len(files) if is_countable else None
    with ExitStack() as stack:
        streams = {
            name: stack.enter_context(open_output(path))
            for name, path in outputs.items()
            if path is not None
        }
        table = stack.enter_context(closing(FactTable(extractor.knowledge_base, extractor.schema)))
        page = ExtractionPage()
        results = extractor.extract_documents(read_files(listing.files, text_column))
        # `None` shows the bar only on a terminal.
        bar = tqdm(results, total=total, unit=" documents", disable=None if progress else True)
        for document, record in stack.enter_context(bar):
            write_record(record)
            summary.add_record(record)
            if output is not None:
                streams["output"].write(encode_json_line(record))
            if html is not None:
                page.add_document(document.text, record)
            if html is not None or facts is not None:
                table.add_record(record)
        if summary.first_error and summary.counts["errors"] == summary.counts["documents"]:
            raise InputError(f"{summary.first_error}. No document could be read")
        if facts is not None:
            write_facts(summary.count_facts(table.iter_facts()), streams["facts"])
        if html is not None:
            streams["html"].write(page.render(table).encode())
    check_unreadable_count(
        summary.counts["errors"], summary.counts["documents"], summary.first_error
    )
    return summary


def _check_outputs(
    outputs: list[PathLike], files: list[PathLike], pipeline: dict[str, Any], force: bool
) -> None:
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise InputError("--output, --facts and --html must name different files")
    archives = [find_archive(pipeline[name]) for name in MODEL_TASKS if pipeline.get(name)]
    tables = [path for path, _ in list_files(pipeline.get("kb") or ())]
    project = ProjectDirectory(pipeline["project"]) if pipeline.get("project") else None
    for path in outputs:
        if project and project.owns_path(path):
            raise InputError(f"{path} belongs to the project; choose another output")
        if Path(path).is_dir():
            raise InputError(f"{path} is a directory; name a file")
        check_output_path(path, [*files, *archives, *tables], force)
