"""The steps that apply the models to every document, and write what the user reads."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
import numpy as np

from relabel_plugin.inference.extractor import make_record
from relabel_plugin.inference.fact_table import FactTable, write_facts
from relabel_plugin.inference.rescorer import Rescorer
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.io.files import (
    encode_json_line,
    read_json,
    read_json_lines,
    write_atomically,
    write_json,
)
from relabel_plugin.io.records import Record
from relabel_plugin.runs.project_config import MIN_STORED_SCORE
from relabel_plugin.runs.review_file import read_review_lines
from relabel_plugin.text.document import Document
from relabel_plugin.workflows.extraction_page import ExtractionPage
from relabel_plugin.workflows.project.context import BuildContext
from relabel_plugin.workflows.project.report import make_report
from relabel_plugin.workflows.project.row_usage import RowUsage
from relabel_plugin.workflows.project.steps import compute_file_digest
from relabel_plugin.workflows.project_review.hooks import fit_rescorer

_READ_SIZE = 1 << 20


def extract_records(context: BuildContext) -> str:
    """Returns the digest of the records. Only documents that the cache lacks are processed."""
    project, inputs = context.project, context.get_relation_inputs()

    def extract_batch(batch: list[Document]) -> Iterator[tuple[Record, int, bytes]]:
        entities = [mentions for _, mentions in context.iter_entities(batch)]
        context.load_model("facts")
        texts = [document.text for document in batch]
        results = context.pipeline.find_relations(texts, entities, MIN_STORED_SCORE)
        for mentions, (relations, embeddings) in zip(entities, results, strict=True):
            result = {"entities": mentions, "relations": relations}
            yield result, embeddings.shape[1], embeddings.astype("<f2").tobytes()

    def write_records(records_path: Path, embeddings_path: Path) -> None:
        results = context.cache.map_documents(inputs, context.iter_documents(), extract_batch)
        shape = 0, 0
        with (
            write_atomically(records_path) as stream,
            TemporaryFile(dir=records_path.parent) as rows,
        ):
            for document, (result, size, content) in context.show_progress(
                results, len(context.candidates)
            ):
                stream.write(encode_json_line(make_record(document, result)))
                rows.write(content)
                shape = shape[0] + len(result["relations"]), max(shape[1], size)
            rows.seek(0)
            chunks = (np.frombuffer(c, "<f2") for c in iter(lambda: rows.read(_READ_SIZE), b""))
            DiskArray.from_chunks(embeddings_path, shape, chunks)
        digests = (candidate.digest for candidate in context.candidates)
        context.cache.retain_results([context.get_entity_inputs(), inputs], digests)

    documents = compute_file_digest([context.runner.locate_output(project.documents_path)])
    outputs = [project.records_path, project.embeddings_path]
    return context.runner.run_step(
        "Extracting", inputs | {"documents": documents}, outputs, write_records
    )


def learn_from_decisions(context: BuildContext, records_digest: str) -> str:
    """Fits the rescorer, which takes seconds where training takes minutes. Returns its digest."""
    decisions, project = context.decisions, context.project
    records_path, embeddings_path = map(
        context.runner.locate_output, (project.records_path, project.embeddings_path)
    )
    trained_time = _read_row_usage(context).latest_decision_time

    def write_rescorer(path: Path) -> None:
        time, runs = Rescorer.load(project.rescorer_path).trained_until, project.get_runs().values()
        is_retrained = any(context.runner.locate_output(run) != run.path for run in runs)
        if is_retrained and project.review_path.exists():
            time = _read_latest_time(project.review_path)  # people may review during a build
            context.notify("  The new models need a new random sample to estimate their precision")
        fit_rescorer(decisions, records_path, embeddings_path, time).save(path)
        if decisions.latest_time != trained_time:
            context.notify("  They adjust the scores; --retrain also trains the networks on them")

    inputs = {"records": records_digest, "decisions": [decisions.compute_digest(), trained_time]}
    return context.runner.run_step(
        "Learning from the decisions",
        inputs | {"schema": context.config.schema},
        [project.rescorer_path],
        write_rescorer,
        is_quiet=not decisions.document_ids,
    )


def _read_latest_time(review_path: Path) -> str | None:
    return max((line.decision.time or "" for line in read_review_lines(review_path)), default=None)


def write_results(context: BuildContext, records_digest: str, rescorer_digest: str) -> None:
    """facts.csv, the results page and the report."""
    project, config, usage = context.project, context.config, _read_row_usage(context)
    records_path, embeddings_path, rescorer_path = map(
        context.runner.locate_output,
        (project.records_path, project.embeddings_path, project.rescorer_path),
    )

    def write_outputs(facts_path: Path, page_path: Path, report_path: Path) -> None:
        arguments = records_path, embeddings_path, Rescorer.load(rescorer_path), config.min_score
        page, records = ExtractionPage(), context.decisions.iter_reviewed_records(*arguments)
        records = context.show_progress(records, len(context.candidates))
        with closing(FactTable(context.table, config.schema)) as table:
            for document, record in zip(context.iter_documents(), records, strict=True):
                table.add_record(record)
                page.add_document(document.text, record)
            with write_atomically(facts_path) as stream:
                write_facts(table.iter_facts(), stream)
            with write_atomically(page_path) as stream:
                stream.write(page.render(table, title=project.path.resolve().name).encode())
            raw_records = read_json_lines(records_path)
            report = make_report(config, context.table, usage, raw_records, table.iter_facts())
            write_json(report_path, report)

    inputs = {
        "records": records_digest,
        "decisions": [context.decisions.compute_digest(), rescorer_digest],
        "min_score": config.min_score,
        "table": [context.matching_inputs["table"], context.table.get_primary_names()],
        "examples": [usage, config.training.min_examples],
        "schema": config.schema,
    }
    outputs = [project.facts_path, project.results_page_path, project.report_path]
    context.runner.run_step("Writing the results", inputs, outputs, write_outputs)


def _read_row_usage(context: BuildContext) -> RowUsage:
    path = context.runner.locate_output(context.project.row_usage_path)
    return msgspec.convert(read_json(path), RowUsage)
