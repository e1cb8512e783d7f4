"""A knowledge base: the names and types of entities, and the facts between them."""

import logging
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from relabel_plugin.errors import InputError, InvalidExampleError
from relabel_plugin.io.files import PathLike, detect_binary_format, open_input
from relabel_plugin.io.skipped_rows import SkippedRows
from relabel_plugin.kb.readers import ntriples, tables
from relabel_plugin.kb.readers.columns import (
    FACT_COLUMNS,
    PREFIX_BY_NAME_COLUMN,
    TYPE_COLUMNS,
    NumberedRow,
    Row,
    Schema,
)
from relabel_plugin.kb.readers.spacy_patterns import UNSUPPORTED_PATTERN
from relabel_plugin.text.document_files import get_format_suffix, list_files, list_paths
from relabel_plugin.text.language import DEFAULT_LANGUAGE

logger = logging.getLogger(__name__)

Paths = PathLike | Iterable[PathLike]
Key = TypeVar("Key")

_SUFFIXES = (*tables.LIST_SUFFIXES, ".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".nt")
_MISSING_VALUE = re.compile(
    r"[-\u2013\u2014?.]*|#?(?i:n/a)|NA|NaN|nan|None|NULL|null|\\N|#[A-Z/0]+[!?]"
)
# A spreadsheet rounds long numeric ids to the same scientific notation.
_INVALID_ID = re.compile(r"\d(?:[.,]\d+)?e\+\d+|none|nil|unknown|tbd|-1", re.IGNORECASE)
_GLOBAL_ID = re.compile(r"Q\d+|https?://.+")
_SPARQL_JSON = re.compile(r'\s*\{\s*"(?:head|results)"\s*:\s*\{')
_TRIPLE = re.compile(r"(?:<[^<>\s]+>|_:\S+)\s*<[^<>\s]+>\s*\S.*\.\s*$", re.MULTILINE)


class _EntityCells(NamedTuple):
    """An entity as one row describes it."""

    column: str
    id: str  # empty if the row has none
    names: tuple[str, ...]  # its name, then its aliases
    types: tuple[str, ...]


@dataclass
class KnowledgeBase:
    """An entity without an id is identified by its name."""

    names: dict[tuple[str, str], None] = field(default_factory=dict)  # (name or alias, entity id)
    types: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of the entities that have any
    facts: dict[tuple[str, str], tuple[str, ...]] = field(default_factory=dict)
    skipped_rows: dict[str, SkippedRows] = field(default_factory=dict)  # by file

    @classmethod
    def from_files(
        cls,
        paths: Paths,
        columns: Mapping[str, str] | None = None,
        language: str = DEFAULT_LANGUAGE,
        prefer_facts: bool = False,
    ) -> Self:
        """Read files and directories in any format, with types, facts or both.

        columns: by standard column, the header that the tables have for it.
        language: selects among the labels of an RDF resource.
        prefer_facts: a SPARQL result with two labelled variables has facts, not types.
        """
        required = (FACT_COLUMNS, TYPE_COLUMNS) if prefer_facts else (TYPE_COLUMNS, FACT_COLUMNS)
        self, schema = cls(), Schema(required, columns or {})
        entities: list[_EntityCells] = []
        facts: list[tuple[int, int, tuple[str, ...]]] = []  # with indices into `entities`
        removals: list[Row] = []
        for path, _ in list_files(paths, _SUFFIXES):
            for row in self._filter_rows(path, _read_rows(path, schema, language)):
                if row.get("action", "").lower() == "remove":
                    removals.append(row)
                elif _is_fact(row):
                    start = len(entities)
                    entities += _parse_entities(row, "head")
                    heads = range(start, len(entities))
                    entities += _parse_entities(row, "tail")
                    pairs = product(heads, range(heads.stop, len(entities)))
                    facts += ((*pair, _split_cell(row["relation"])) for pair in pairs)
                else:
                    entities += _parse_entities(row, "name")
        entity_ids = _assign_entity_ids(entities)
        for entity, entity_id in zip(entities, entity_ids, strict=True):
            for name in entity.names:
                self.names[name, entity_id] = None
            if entity.types:
                self.types[entity_id] = _merge_labels(self.types.get(entity_id, ()), entity.types)
        for head, tail, relations in facts:
            pair = entity_ids[head], entity_ids[tail]
            self.facts[pair] = _merge_labels(self.facts.get(pair, ()), relations)
        if removals:
            self._remove_rows(removals)
        return self

    @classmethod
    def from_type_table(
        cls, paths: Paths, columns: Mapping[str, str] | None = None, language: str = "en"
    ) -> Self:
        """Like `from_files`, but requires types."""
        if not (self := cls.from_files(paths := list_paths(paths), columns, language)).types:
            raise InputError(
                f"{paths[0]}: no entity has a type; expected the columns name, type, "
                "or head_type and tail_type beside the facts, or rdf:type statements"
            )
        return self

    @classmethod
    def from_fact_table(
        cls, paths: Paths, columns: Mapping[str, str] | None = None, language: str = "en"
    ) -> Self:
        """Like `from_files`, but requires facts."""
        if not (self := cls.from_files(paths := list_paths(paths), columns, language, True)).facts:
            raise InputError(f"{paths[0]}: no facts; expected the columns head, relation, tail")
        return self

    def get_primary_names(self) -> dict[str, str]:
        """By entity id, its first name in the table."""
        return {entity_id: name for name, entity_id in reversed(self.names)}

    def list_warnings(self) -> list[str]:
        """One for each file that has skipped rows."""
        return [
            f"{name}:{line_number}: {cause}: {detail}. Rows skipped: {len(skipped):,}"
            for name, skipped in self.skipped_rows.items()
            for _, line_number, cause, detail in skipped.rows[:1]
        ]

    def get_types(self, entities: Sequence[str]) -> tuple[str, ...]:
        if len(entities) == 1:
            return self.types.get(entities[0], ())
        return tuple(sorted({label for entity in entities for label in self.types.get(entity, ())}))

    def _remove_rows(self, rows: list[Row]) -> None:
        """A row names an entity by its id or, if no entity has that id, by its name in any case."""
        entity_ids, ids_by_name = {entity_id for _, entity_id in self.names}, defaultdict(set)
        for name, entity_id in self.names:
            ids_by_name[name.casefold()].add(entity_id)

        def find_ids(row: Row, column: str) -> set[str]:
            given_ids = {entity.id for entity in _parse_entities(row, column)}
            return given_ids & entity_ids or ids_by_name[row[column].casefold()]

        unmatched_count = 0
        for row in rows:
            if _is_fact(row):
                pairs = product(find_ids(row, "head"), find_ids(row, "tail"))
                unmatched_count += not _remove_labels(self.facts, pairs, row["relation"])
            else:
                unmatched_count += not _remove_labels(
                    self.types, find_ids(row, "name"), row["type"]
                )
        if unmatched_count:
            logger.warning(f"{unmatched_count:,} rows with the action `remove` match no other row")

    def _filter_rows(self, path: PathLike, rows: Iterable[NumberedRow]) -> Iterator[Row]:
        skipped_rows = self.skipped_rows[str(path)] = SkippedRows()
        for line_number, row in rows:
            if isinstance(row, InvalidExampleError):
                skipped_rows.add_row(line_number, row)
                continue
            required = FACT_COLUMNS if _is_fact(row) else TYPE_COLUMNS
            if empty := [column for column in required if not row[column].strip("| -?")]:
                error = InvalidExampleError("empty cell", f"no {empty[0]}")
                skipped_rows.add_row(line_number, error)
            else:
                skipped_rows.retained_count += 1
                yield row
        if not skipped_rows.total_count:
            raise InputError(f"{path}: the file has no types or facts")
        if set(skipped_rows.count_by_cause()) != {UNSUPPORTED_PATTERN}:
            skipped_rows.check_fraction(path)
        else:
            skipped_rows.check_fraction(path, max_fraction=1)


def _read_rows(path: PathLike, schema: Schema, language: str) -> Iterator[NumberedRow]:
    head = ""
    if Path(path).is_file() and not detect_binary_format(path):  # a pipe can be read only once
        with open_input(path) as stream:
            head = stream.read(10_000).lstrip()
        if not head:
            raise InputError(f"{path}: the file is empty")
    if get_format_suffix(path) == ".nt" or _TRIPLE.match(head):
        return ntriples.read_rows(path, language)
    if get_format_suffix(path) in (".json", ".jsonl") or re.match(r'(\[\s*)?\{\s*"', head):
        return tables.read_json_rows(path, schema, bool(_SPARQL_JSON.match(head)))
    return tables.read_table_rows(path, schema)


def _is_fact(row: Row) -> bool:
    return "head" in row and "relation" in row and "tail" in row


def _parse_entities(row: Row, column: str) -> list[_EntityCells]:
    """One for each id in the cell. `--facts` lists all the ids of an ambiguous name."""
    prefix = PREFIX_BY_NAME_COLUMN[column]
    entity_id = row.get(f"{prefix}id", "")
    if entity_id and (_MISSING_VALUE.fullmatch(entity_id) or _INVALID_ID.fullmatch(entity_id)):
        entity_id = ""
    aliases = _split_cell(row.get(f"{prefix}aliases", ""), is_optional=True)
    types = _split_cell(row.get(f"{prefix}type", ""), is_optional=bool(prefix))
    names = row[column], *aliases
    ids = _split_cell(entity_id) if "|" in entity_id and entity_id not in names else (entity_id,)
    return [_EntityCells(column, each_id, names, types) for each_id in ids or ("",)]


def _assign_entity_ids(entities: list[_EntityCells]) -> list[str]:
    """An id that evidently stands for different entities is extended with each one's name."""
    groups: defaultdict[str, list[_EntityCells]] = defaultdict(list)
    for entity in entities:
        if entity.id:
            groups[entity.id].append(entity)
    conflicts, side_mismatches, two_sided_count = set(), set(), 0
    for entity_id, group in groups.items():
        if len(group) == 1 or _GLOBAL_ID.fullmatch(entity_id):
            continue
        heads, tails = ([e for e in group if e.column == column] for column in ("head", "tail"))
        two_sided_count += bool(heads and tails)
        if entity_id.isdecimal() and heads and tails and _are_unrelated(heads, tails):
            side_mismatches.add(entity_id)
        if _has_type_conflict(group):
            conflicts.add(entity_id)
    if 2 * len(side_mismatches) >= two_sided_count:  # heads and tails are numbered separately
        conflicts |= side_mismatches
    return [
        f"{e.id}:{e.names[0]}" if e.id in conflicts else e.id or _normalize_text(e.names[0])
        for e in entities
    ]


def _are_unrelated(*groups: list[_EntityCells]) -> bool:
    """Whether the groups have no name or type in common."""
    first, second = ({value for e in group for value in (*e.names, *e.types)} for group in groups)
    return first.isdisjoint(second)


def _has_type_conflict(group: list[_EntityCells]) -> bool:
    """Whether the rows have no alias in common, and their names have no type in common."""
    types_by_name: defaultdict[str, set[str]] = defaultdict(set)
    for entity in group:
        if entity.types:
            types_by_name[entity.names[0]].update(entity.types)
    return (
        len(types_by_name) > 1
        and not set.intersection(*types_by_name.values())
        and not set.intersection(*(set(entity.names) for entity in group))
    )


def _normalize_text(text: str) -> str:
    """A plain `str` in which each accent has one spelling."""
    return unicodedata.normalize("NFC", str(text))


def _split_cell(cell: str, is_optional: bool = False) -> tuple[str, ...]:
    if not cell:
        return ()
    parts = _normalize_text(cell).split("|")
    items = (sys.intern(item) for part in parts if (item := part.strip()))
    return tuple(item for item in items if not (is_optional and _MISSING_VALUE.fullmatch(item)))


def _remove_labels(table: dict[Key, tuple[str, ...]], keys: Iterable[Key], cell: str) -> bool:
    """Returns whether any of `keys` had one of the labels in `cell`."""
    labels = set(_split_cell(cell))
    matches = [key for key in keys if not labels.isdisjoint(table.get(key, ()))]
    for key in matches:
        table[key] = tuple(label for label in table[key] if label not in labels)
        if not table[key]:
            del table[key]
    return bool(matches)


def _merge_labels(labels: tuple[str, ...], new_labels: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({*labels, *new_labels}))
