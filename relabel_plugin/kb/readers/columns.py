"""The standard columns of a knowledge base, and finding them in a table's header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from relabel_plugin.errors import InvalidExampleError, check_choice
from relabel_plugin.io.table import normalize_column_name

Row = dict[str, str]
NumberedRow = tuple[int, Row | InvalidExampleError]

TYPE_COLUMNS = ("name", "type")
FACT_COLUMNS = ("head", "relation", "tail")
PREFIX_BY_NAME_COLUMN = {"name": "", "head": "head_", "tail": "tail_"}
COLUMNS = (
    *TYPE_COLUMNS,
    "id",
    "aliases",
    *FACT_COLUMNS,
    *(f"{side}_{key}" for side in ("head", "tail") for key in ("id", "aliases", "type")),
    "action",
)
_NAME_SUFFIX = re.compile(r"(?:Inc|Ltd|LLC|Co|Corp|Jr|Sr|plc)\.?")


@dataclass(frozen=True)
class Schema:
    """required: alternative sets of standard columns, in order of preference.

    overrides: by standard column, the header that the table has for it.
    """

    required: tuple[tuple[str, ...], ...]
    overrides: Mapping[str, str]

    def __post_init__(self) -> None:
        for column in self.overrides:
            check_choice("column", column, COLUMNS)

    def describe_header(self) -> str:
        overrides = self.overrides
        alternatives = (", ".join(overrides.get(c, c) for c in cs) for cs in self.required)
        others = [h for c, h in overrides.items() if not any(c in cs for cs in self.required)]
        suffix = f" and {', '.join(others)}" if others else ""
        return f"the columns {' or '.join(alternatives)}{suffix} (--column name=HEADER maps others)"

    def resolve_header(self, header: list[str]) -> "ColumnMap | None":
        """`None` if `header`, which is normalized, lacks a required column."""
        overrides = {c: normalize_column_name(name) for c, name in self.overrides.items()}
        if not set(overrides.values()) <= set(header):
            return None
        free = [name for name in header if name not in overrides.values()]
        sources = {c: h for c in COLUMNS for h in (c.replace("aliases", "alias"), c) if h in free}
        sources |= overrides
        # Wikidata's label service adds xLabel and xAltLabel for a variable x.
        labels = [h for h in header if h.endswith("label") and not h.endswith("altlabel")]
        variables = [h.removesuffix("label") for h in labels if not h.endswith("_label")]
        variables = [variable for variable in variables if variable]
        sources |= {c: f"{c}label" for c in variables if c in COLUMNS and c not in overrides}
        unused = [f"{v}label" for v in variables if not {v, f"{v}label"} & set(sources.values())]
        for columns in self.required:
            missing, constants = [c for c in columns if c not in sources], {}
            if missing == list(FACT_COLUMNS) and len(unused) == 2:  # a query for one property
                missing, constants = ["head", "tail"], {"relation": unused[1][: -len("label")]}
            if len(missing) in (0, len(unused)):
                sources |= dict(zip(missing, unused, strict=False))
                return ColumnMap(_add_sparql_columns(sources, header, variables), constants)
        return None


@dataclass(frozen=True)
class ColumnMap:
    sources: dict[str, str]  # by standard column
    constants: Row

    def convert_row(self, cells: Row) -> Row:
        row = {column: cells.get(source, "") for column, source in self.sources.items()}
        for column, source in self.sources.items():
            if source.endswith("altlabel"):
                name = row.get(column.rpartition("_")[0] or "name", "")
                row[column] = "|".join(_split_alternative_labels(row[column], name))
        return row | self.constants


def _split_alternative_labels(cell: str, name: str) -> list[str]:
    """Wikidata's label service joins the aliases with `, `, which an alias may also contain.

    No alias equals its entity's `name`, so a part of the cell that does is joined to the next.
    """
    parts, aliases, name_parts = cell.split(", "), [], name.split(", ")
    while parts:
        if parts[: len(name_parts)] == name_parts:
            size = len(name_parts) + 1
        else:
            size = 2 if " ".join(parts[1::-1]) == name else 1  # the surname first
        while size < len(parts) and _NAME_SUFFIX.fullmatch(parts[size]):
            size += 1
        aliases.append(", ".join(parts[:size]))
        del parts[:size]
    return aliases


def _add_sparql_columns(sources: Row, header: list[str], variables: list[str]) -> Row:
    for column, prefix in PREFIX_BY_NAME_COLUMN.items():
        variable = sources.get(column, "").removesuffix("label")
        if variable in variables and variable != sources[column]:
            for key, source in (("id", variable), ("aliases", f"{variable}altlabel")):
                if source in header:
                    sources.setdefault(prefix + key, source)
    return sources
