"""A project's table with the exported facts added, and the false ones removed."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain, product
from pathlib import Path

from relabel_plugin.errors import InputError
from relabel_plugin.inference.fact_table import FactRow
from relabel_plugin.io.files import detect_binary_format, read_lines
from relabel_plugin.io.records import (
    Record,
    iter_valid_records,
    parse_json_lines,
    read_lines_or_items,
)
from relabel_plugin.io.table import (
    MissingHeaderError,
    format_cell,
    normalize_column_name,
    open_tables,
    unescape_cell,
)
from relabel_plugin.kb.readers import ntriples
from relabel_plugin.kb.readers.columns import FACT_COLUMNS, Row, Schema
from relabel_plugin.text.document_files import get_format_suffix
from relabel_plugin.workflows.project_review.fact_files import (
    get_output_format,
    iter_statements,
    write_lines,
    write_table,
)
from relabel_plugin.workflows.project_review.reader import ProjectReader

Triples = set[tuple[str, str, str]]


def write_updated_table(review: ProjectReader, facts: Sequence[FactRow], output: Path) -> int:
    """Files of the table without facts are not written. Returns the number of removed facts."""
    paths, false_facts = review.project.list_table_paths(), _find_false_facts(review)
    is_rdf = get_output_format(output) == ".nt"
    if any((get_format_suffix(path) == ".nt") != is_rdf for path in paths):
        raise InputError(f"{output}: the updated table is N-Triples only if all its files are")
    removed_count, rows, lines, columns = 0, list[Record](), list[str](), None
    header: dict[str, None] = {}
    for path in paths if is_rdf else ():
        numbers = {
            number
            for number, row in ntriples.read_rows(path, review.config.language)
            if isinstance(row, dict) and _find_false_relations(row, false_facts)
        }
        lines += (line.rstrip("\n") for number, line in read_lines(path) if number not in numbers)
        removed_count += len(numbers)
    if is_rdf:
        write_lines(output, chain(lines, iter_statements(review, facts)))
        return removed_count
    schema = Schema((FACT_COLUMNS,), review.config.columns)
    for names, records in chain.from_iterable(_read_records(path, schema) for path in paths):
        names_by_key = {normalize_column_name(name): name for name in names}
        if (column_map := schema.resolve_header(list(names_by_key))) is None:
            continue
        sources = {column: names_by_key[key] for column, key in column_map.sources.items()}
        header, columns = header | dict.fromkeys(names), columns or sources
        for record in records:
            row = {
                c: " ".join(format_cell(record.get(name)).split()) for c, name in sources.items()
            }
            row |= column_map.constants
            removed = _find_false_relations(row, false_facts)
            removed_count += len(removed)
            if not removed:
                rows.append(record)
            elif kept := [
                x for x in map(str.strip, row["relation"].split("|")) if x not in removed
            ]:
                rows.append(record | {sources["relation"]: "|".join(kept)})
    if columns is None:
        raise InputError(f"found no table with {schema.describe_header()} to update")
    for fact in map(FactRow._asdict, facts):
        fact |= {f"{x}_id": "" for x in ("head", "tail") if fact[f"{x}_id"] == fact[x]}
        rows.append({name: fact.get(column) for column, name in columns.items()})
    convert = (lambda cell: cell) if get_output_format(output) == ".jsonl" else format_cell
    write_table(output, list(header), [[convert(row.get(x)) for x in header] for row in rows], {})
    return removed_count


def _find_false_facts(review: ProjectReader) -> Triples:
    """By ids. A document that does not state a fact leaves it true, and one that does, wins."""
    false_facts, confirmed = Triples(), Triples()
    for item in review.list_decided_items():
        if item["kind"] == "fact":
            triples = set(product(item["head_ids"], [item["relation"]], item["tail_ids"]))
            if review.state.vocabulary.is_symmetric(item["relation"]):
                triples |= {triple[::-1] for triple in triples}
            if item["decision"] == item["relation"]:
                confirmed |= triples
            elif item["decision_record"].get("is_false"):
                false_facts |= triples
    return false_facts - confirmed


def _find_false_relations(row: Row, false_facts: Triples) -> set[str]:
    def list_ids(role: str) -> list[str]:
        """Those that `KnowledgeBase` may have given to the entity."""
        name, entity_id = unicodedata.normalize("NFC", row[role]), row.get(f"{role}_id")
        return [*entity_id.split("|"), f"{entity_id}:{name}"] if entity_id else [name]

    if not false_facts or "relation" not in row:
        return set()
    triples = product(
        list_ids("head"), map(str.strip, row["relation"].split("|")), list_ids("tail")
    )
    return {relation for _, relation, _ in false_facts.intersection(triples)}


def _read_records(path: Path, schema: Schema) -> Iterator[tuple[list[str], list[Record]]]:
    """For each sheet: its header as given, and its rows."""
    if get_format_suffix(path) in (".json", ".jsonl") and not detect_binary_format(path):
        lines = iter_valid_records(path, parse_json_lines(read_lines_or_items(path)))
        records = [record for _, record in lines]
        yield list({key: None for record in records for key in record}), records
        return
    try:
        tables = open_tables(path, lambda header: bool(schema.resolve_header(header)), "facts")
    except MissingHeaderError:
        return
    for table in tables:
        names = [name.lstrip("\ufeff") for name in table.given_header]
        if len(set(filter(None, names))) < len(list(filter(None, names))):
            raise InputError(f"{path}: two columns have the same header; rename one")
        names = [name or f"column {number}" for number, name in enumerate(names, 1)]
        rows = (map(unescape_cell, cells) for _, cells in table.rows if any(cells))
        yield names, [dict(zip(names, cells, strict=False)) for cells in rows]
