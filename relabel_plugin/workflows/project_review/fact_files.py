"""The file formats of `relabel export`."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote

from relabel_plugin.errors import InputError
from relabel_plugin.inference.fact_table import FactRow
from relabel_plugin.io import parquet, workbook
from relabel_plugin.io.files import PathLike, encode_csv, open_output, write_json_lines
from relabel_plugin.kb.readers import ntriples
from relabel_plugin.text.document_files import get_format_suffix
from relabel_plugin.workflows.project_review.reader import ProjectReader

_FORMATS = ".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".nt"
_MAX_WORKBOOK_ROWS = 1_048_576
_COLUMN_TYPES = {"score": "double", "new": "bool", "verified": "bool"}
_COLUMN_TYPES |= dict.fromkeys(("documents", "sentences", "page"), "int64")
_NEGATIVE_NUMBER = re.compile(r"-(?:0|[1-9]\d*)(?:\.\d{1,6})?")
_IRI = re.compile(r'(?:https?://|urn:)[^\x00-\x20<>"{}|^`\\]+')
_RDF, _XSD = "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "http://www.w3.org/2001/XMLSchema#"
_LABEL = "<http://www.w3.org/2000/01/rdf-schema#label>"
_DATATYPES = {
    "date": {"gYear": r"\d{4}", "gYearMonth": r"\d{4}-\d\d", "date": r"\d{4}-\d\d-\d\d"},
    "number": {"integer": r"-?\d+", "decimal": r"-?\d+\.\d+"},
}


def get_output_format(path: PathLike) -> str:
    if Path(path).is_dir():
        raise InputError(f"{path} is a directory; name a file")
    suffix = get_format_suffix(path)
    if suffix not in _FORMATS or (
        suffix in (".xlsx", ".parquet") and suffix != Path(path).suffix.lower()
    ):
        raise InputError(f"{path}: the output must end in one of {', '.join(_FORMATS)}")
    return suffix


def write_fact_file(review: ProjectReader, facts: Sequence[FactRow], path: Path) -> None:
    if get_output_format(path) == ".nt":
        write_lines(path, iter_statements(review, facts))
    else:
        write_table(path, FactRow._fields, facts, _COLUMN_TYPES)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with open_output(path) as stream:
        stream.writelines(f"{line}\n".encode() for line in lines)


def write_table(
    path: Path, header: Sequence[str], rows: Sequence[Sequence[Any]], types: dict[str, str]
) -> None:
    """types: by column, its Arrow type if that is not "string"."""
    records = (dict(zip(header, row, strict=True)) for row in rows)
    match suffix := get_output_format(path):
        case ".jsonl":
            write_json_lines(path, records)
        case ".parquet":
            parquet.write_rows(
                path, records, [(name, types.get(name, "string")) for name in header]
            )
        case ".xlsx":
            if len(rows) >= _MAX_WORKBOOK_ROWS:
                raise InputError(f"{path}: a sheet cannot hold {len(rows):,} rows; write .csv")
            workbook.write_workbook([header, *rows], path)
        case _:
            cells = (map(_to_csv_cell, row) for row in [header, *rows])
            with open_output(path) as stream:
                stream.write(encode_csv(cells, "\t" if suffix == ".tsv" else ","))


def _to_csv_cell(value: Any) -> Any:
    """A negative number is no formula, so it needs no apostrophe."""
    if isinstance(value, str) and _NEGATIVE_NUMBER.fullmatch(value):
        return Decimal(value)
    return str(value).lower() if isinstance(value, bool) else value


def iter_statements(review: ProjectReader, facts: Iterable[FactRow]) -> Iterator[str]:
    """N-Triples: each fact, its entities' labels and types, and a reification with its evidence."""
    predicates, described = _find_predicates(review), set()
    for number, fact in enumerate(facts, 1):
        predicate = predicates.get(fact.relation) or _make_iri("relation", fact.relation)
        terms, descriptions = [], []
        for role in ("head", "tail"):
            name, entity_id, label = (getattr(fact, role + key) for key in ("", "_id", "_type"))
            value = review.schema.types[label].value if label in review.schema.types else None
            if value and role == "tail":
                datatypes = (k for k, v in _DATATYPES[value].items() if re.fullmatch(v, name))
                terms.append(_make_literal(name, next(datatypes, None)))
                continue
            terms.append(term := _make_iri("entity", entity_id or name))
            if not _IRI.fullmatch(entity_id):  # its owner describes it
                descriptions += [f"{term} <{_RDF}type> {_make_iri('type', label)}"] if label else []
            descriptions.append(f"{term} {_LABEL} {_make_literal(name)}")
        yield f"{terms[0]} {predicate} {terms[1]} ."
        yield from (f"{line} ." for line in descriptions if line not in described)
        described.update(descriptions)
        properties = {
            f"<{_RDF}subject>": terms[0],
            f"<{_RDF}predicate>": predicate,
            f"<{_RDF}object>": terms[1],
            "<urn:relabel:score>": _make_literal(f"{fact.score:.4f}", "decimal"),
            "<urn:relabel:verified>": _make_literal(str(bool(fact.verified)).lower(), "boolean"),
            "<urn:relabel:evidence>": _make_literal(fact.evidence),
            "<urn:relabel:document>": _make_literal(fact.document),
        }
        yield from (f"_:relabel{number} {key} {value} ." for key, value in properties.items())


def _find_predicates(review: ProjectReader) -> dict[str, str]:
    """By relation, its IRI in a table that is N-Triples."""
    predicates = {}
    for path in review.project.list_table_paths():
        if get_format_suffix(path) == ".nt":
            iris = {number: iri for number, _, iri, *_ in ntriples.read_triples(path)}
            for number, row in ntriples.read_rows(path, review.config.language):
                if isinstance(row, dict) and "relation" in row:
                    predicates[row["relation"]] = f"<{iris[number]}>"
    return predicates


def _make_iri(namespace: str, name: str) -> str:
    return f"<{name}>" if _IRI.fullmatch(name) else f"<urn:relabel:/{namespace}/{quote(name, '')}>"


def _make_literal(text: str, datatype: str | None = None) -> str:
    return json.dumps(text, ensure_ascii=False) + (f"^^<{_XSD}{datatype}>" if datatype else "")
