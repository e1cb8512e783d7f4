"""The steps that apply the models to every document, and write what the user reads."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
import numpy as np

from relabel_plugin.inference.extractor import make_record
from relabel_plugin.inference.fact_table import FactTable, write_facts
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
from relabel_plugin.text.document import Document
from relabel_plugin.workflows.extraction_page import ExtractionPage
from relabel_plugin.workflows.project.context import BuildContext
from relabel_plugin.workflows.project.report import make_report
from relabel_plugin.workflows.project.row_usage import RowUsage
from relabel_plugin.workflows.project.steps import compute_file_digest

_READ_SIZE = 1 << 20


def extract_records(context: BuildContext) -> str:
    """Returns the digest of the records. Only documents that the cache lacks are processed."""
    project, inputs = context.project, context.get_relation_inputs()

    def extract_batch(batch: list[Document]) -> Iterator[tuple[Record, int, bytes]]:
        entities = [mentions for _, mentions in context.iter_entities(batch)]
        context.load_model("facts", project.facts_run)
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


def write_results(context: BuildContext, records_digest: str) -> None:
    """facts.csv, the results page and the report."""
    project, config, locate_output = context.project, context.config, context.runner.locate_output
    records_path, usage_path = map(locate_output, (project.records_path, project.row_usage_path))

    def write_outputs(facts_path: Path, page_path: Path, report_path: Path) -> None:
        page = ExtractionPage()
        with closing(FactTable(context.table, config.schema)) as table:
            for document, record in zip(
                context.iter_documents(), read_json_lines(records_path), strict=True
            ):
                record["relations"] = [
                    r for r in record["relations"] if r["score"] >= config.min_score
                ]
                table.add_record(record)
                page.add_document(document.text, record)
            with write_atomically(facts_path) as stream:
                write_facts(table.iter_facts(), stream)
            with write_atomically(page_path) as stream:
                stream.write(page.render(table, title=project.path.resolve().name).encode())
            usage = msgspec.convert(read_json(usage_path), RowUsage)
            records = read_json_lines(records_path)
            write_json(
                report_path, make_report(config, context.table, usage, records, table.iter_facts())
            )

    inputs = {
        "records": records_digest,
        "min_score": config.min_score,
        "table": [context.matching_inputs["table"], context.table.get_primary_names()],
        "examples": [compute_file_digest([usage_path]), config.training.min_examples],
        "schema": config.schema,
    }
    outputs = [project.facts_path, project.results_page_path, project.report_path]
    context.runner.run_step("Writing the results", inputs, outputs, write_outputs)
