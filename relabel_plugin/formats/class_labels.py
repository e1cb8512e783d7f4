"""The names of the integers that a Hugging Face dataset stores for a `ClassLabel`."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from relabel_plugin.errors import InputError
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io import parquet
from relabel_plugin.io.files import PathLike, read_json, read_lines

TAG_COLUMNS = ("ner_tags", "ner", "tags", "labels", "ner_labels")
_LABEL_COLUMNS = (*TAG_COLUMNS, "relation", "label")
_METADATA_FILES = ("dataset_info.json", "dataset_infos.json", "label.json")


class ClassLabels:
    """The names of one column: from the option, the Parquet schema, or a file beside the data."""

    def __init__(self, source: Source, column: str) -> None:
        self._source, self._column = source, column

    @cached_property
    def names(self) -> Sequence[str]:
        return _find_names(self._source, self._column)

    def decode(self, value: Any) -> Any:
        """Any value without a name is returned as it is."""
        has_name = str(value).isdecimal() and int(value) < len(self.names)
        return self.names[int(value)] if has_name else value

    def encode(self, labels: Sequence[str], old: Sequence[Any], output: Output) -> list[Any]:
        """`labels` as `old` stores them; or `old`, if one of them has no integer."""
        if all(self.decode(value) == value for value in old):
            return list(labels)
        if set(labels).issubset(self.names):
            return [type(old[0])(self.names.index(label)) for label in labels]
        output.warnings["corrections of rows that need a label outside the dataset's names"] += 1
        return list(old)


def read_tag_names(option: str, column: str | None) -> list[str]:
    """`option` has commas between the names, or is a file: JSON, or a name on each line."""
    if "," in option and not os.path.isfile(option):
        return [name.strip() for name in option.split(",")]
    if not option.endswith(".json"):
        return [line.strip() for _, line in read_lines(option) if not line.isspace()]
    content, columns = read_json(option), [column] if column else _LABEL_COLUMNS
    features = (_find_class_label(content, name, option) for name in columns)
    if not (names := _parse_names(content) or next(filter(None, features), [])):
        raise InputError(f"{option}: found no tag names")
    return names


def _find_names(source: Source, column: str) -> Sequence[str]:
    is_label = column.lower() in (*_LABEL_COLUMNS, source.tag_column)
    if is_label and source.tag_names:
        return source.tag_names
    if source.container == "parquet":
        metadata = (parquet.read_schema(source.path).metadata or {}).get(b"huggingface", b"{}")
        if names := _find_class_label(json.loads(metadata), column, source.path):
            return names
    for path in filter(Path.is_file, map(Path(source.path).with_name, _METADATA_FILES)):
        content = read_json(path)
        names = _parse_names(content) if is_label else []
        if names := names or _find_class_label(content, column, source.path):
            return names
    return []


def _parse_names(content: Any) -> list[str]:
    """From a list, or a mapping of names to integers or the reverse."""
    if not isinstance(content, dict):
        return list(map(str, content)) if isinstance(content, list) else []
    by_value = {str(value): name for name, value in content.items()} | content
    names: list[Any] = [by_value.get(str(index)) for index in range(len(content))]
    return names if all(isinstance(name, str) for name in names) else []


def _find_class_label(content: Any, column: str, data_path: PathLike) -> list[str]:
    """Of configurations that differ, the one whose name is in that of the file or its directory."""
    candidates = {
        key: names
        for key, node in (content.items() if isinstance(content, dict) else ())
        for names in _iter_class_labels(node, column, key == column)
    }
    if len(set(map(tuple, candidates.values()))) > 1:
        location = "/".join(Path(data_path).absolute().parts[-2:])
        pattern = r"(?<![^\W_]){}(?![^\W_])"
        keys = [key for key in candidates if re.search(pattern.format(re.escape(key)), location)]
        if len(keys) != 1:
            raise InputError(
                f"{data_path}: the configurations {', '.join(candidates)} have different names "
                f"for `{column}`; list the right ones with --tag-names"
            )
        return candidates[keys[0]]
    return next(iter(candidates.values()), [])


def _iter_class_labels(node: Any, column: str, is_in_column: bool) -> Iterator[list[str]]:
    """The `names` of each `ClassLabel` under a key `column`."""
    if isinstance(node, dict) and is_in_column and isinstance(node.get("names"), list):
        yield node["names"]
    children = enumerate(node) if isinstance(node, list) else ()
    for key, child in node.items() if isinstance(node, dict) else children:
        yield from _iter_class_labels(child, column, is_in_column or key == column)
