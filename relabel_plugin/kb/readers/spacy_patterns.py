"""The pattern files of spaCy's EntityRuler, as far as their patterns enumerate names."""

from collections.abc import Iterable, Iterator
from itertools import product
from math import prod
from typing import Any

from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.io.records import Record
from relabel_plugin.io.table import format_cell
from relabel_plugin.kb.name_index import CaselessName
from relabel_plugin.kb.readers.columns import NumberedRow

UNSUPPORTED_PATTERN = "unsupported pattern"

_MAX_NAMES_PER_PATTERN = 10_000


def read_rows(records: Iterable[tuple[int, Record]]) -> Iterator[NumberedRow]:
    for line_number, record in records:
        row = {"type": format_cell(record.get("label")), "id": format_cell(record.get("id"))}
        try:
            for name in _expand_pattern(record.get("pattern")):
                yield line_number, row | {"name": name, "id": row["id"] or str(name)}
        except InvalidExampleError as error:
            yield line_number, error


def _expand_pattern(pattern: Any) -> list[str]:
    if not isinstance(pattern, list):
        return [" ".join(format_cell(pattern).split())]
    tokens = [{k.upper(): v for k, v in t.items()} if isinstance(t, dict) else {} for t in pattern]
    choices = list(map(_list_token_texts, tokens))
    if prod(map(len, choices)) > _MAX_NAMES_PER_PATTERN:
        detail = f"the pattern matches over {_MAX_NAMES_PER_PATTERN:,} names"
        raise InvalidExampleError(UNSUPPORTED_PATTERN, detail)
    name_class = CaselessName if any("LOWER" in token for token in tokens) else str
    return [name_class(" ".join(filter(None, words))) for words in product(*choices) if any(words)]


def _list_token_texts(token: Record) -> list[str]:
    keys = list(token.keys() - {"OP"})
    if keys in (["ORTH"], ["TEXT"], ["LOWER"]) and token.get("OP", "?") == "?":
        value = token[keys[0]]
        texts = value["IN"] if isinstance(value, dict) and list(value) == ["IN"] else [value]
        if isinstance(texts, list) and all(isinstance(text, str) for text in texts):
            return [*texts, ""] if "OP" in token else texts
    raise InvalidExampleError(UNSUPPORTED_PATTERN, f"the token pattern {token} is not a literal")
