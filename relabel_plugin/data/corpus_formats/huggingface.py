"""Hugging Face datasets for token classification, as JSON lines or Parquet."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from relabel_plugin.data.corpus_formats import parquet, rewriting
from relabel_plugin.data.corpus_formats.base import FileFormat, Losses, parse_items
from relabel_plugin.data.corpus_formats.document import RECORD_KEYS
from relabel_plugin.data.corpus_formats.mentions import iter_tokenized
from relabel_plugin.data.corpus_formats.source import Source
from relabel_plugin.data.corpus_formats.tags import OUTSIDE, TagScheme, decode_tags
from relabel_plugin.data.files import read_json, read_lines
from relabel_plugin.data.formats import ParsedLine, Record, omit_keys
from relabel_plugin.errors import InputError, MalformedRecordError

_TOKEN_COLUMNS = ("tokens", "words")
_TAG_COLUMNS = ("ner_tags", "ner", "tags", "labels", "ner_labels")
_METADATA_FILES = ("dataset_info.json", "dataset_infos.json", "label.json")


class _Dataset:
    def __init__(self, source: Source) -> None:
        if (columns := _find_columns(source)) is None:
            expected = source.tag_column or "ner_tags"
            raise InputError(f"{source.path}: expected the columns `tokens` and `{expected}`")
        self.token_column, self.tag_column = columns
        self.has_integer_tags = any(
            isinstance(tag, int)
            for row in source.sample_objects
            if isinstance(tags := row.get(self.tag_column), list)
            for tag in tags
        )
        self.names = _find_tag_names(source, self.tag_column) if self.has_integer_tags else []
        if self.has_integer_tags and not self.names:
            raise InputError(
                f"{source.path}: `{self.tag_column}` holds integers; give their names with "
                "--tag-names O,B-PER,..., or put the dataset's dataset_info.json beside the file"
            )
        self._name_by_value = dict(enumerate(self.names))

    def get_tags(self, row: Record) -> list[str]:
        tokens, tags = row.get(self.token_column), row.get(self.tag_column)
        if not (isinstance(tokens, list) and isinstance(tags, list) and len(tokens) == len(tags)):
            raise MalformedRecordError(
                f"`{self.token_column}` and `{self.tag_column}` must be lists of equal length"
            )
        names = [self._name_by_value.get(tag) if isinstance(tag, int) else tag for tag in tags]
        for tag, name in zip(tags, names, strict=True):
            if not (name and isinstance(name, str)):
                raise MalformedRecordError(f"the tag {tag!r} has no name")
        return names  # type: ignore[return-value]

    def make_records(self, row: Record) -> list[Record]:
        mentions = decode_tags(self.get_tags(row))
        metadata = omit_keys(row, (RECORD_KEYS - {"text"}) | {self.token_column, self.tag_column})
        return [metadata | {"tokens": row[self.token_column], "mentions": mentions}]


def _find_columns(source: Source) -> tuple[str, str] | None:
    keys, tag_columns = (
        source.sample_keys,
        [source.tag_column] if source.tag_column else _TAG_COLUMNS,
    )
    pairs = ((tokens, tags) for tokens in _TOKEN_COLUMNS for tags in tag_columns)
    return next((pair for pair in pairs if keys.issuperset(pair)), None)


def _find_tag_names(source: Source, column: str) -> Sequence[str]:
    """From the option, the Parquet schema, or a metadata file beside the data."""
    if source.tag_names:
        return source.tag_names
    if source.container == "parquet":
        metadata = (parquet.read_schema(source.path).metadata or {}).get(b"huggingface", b"{}")
        if names := _find_class_label(json.loads(metadata), column):
            return names
    for path in (Path(source.path).with_name(name) for name in _METADATA_FILES):
        if path.is_file() and (names := _parse_tag_names(read_json(path), column)):
            return names
    return []


def read_tag_names(option: str, column: str | None) -> list[str]:
    """`option` has commas between the names, or is a file: JSON, or a name on each line."""
    if "," in option and not os.path.isfile(option):
        return [name.strip() for name in option.split(",")]
    if not option.endswith(".json"):
        return [line.strip() for _, line in read_lines(option) if not line.isspace()]
    if not (names := _parse_tag_names(read_json(option), column)):
        raise InputError(f"{option}: found no tag names")
    return names


def _parse_tag_names(content: Any, column: str | None) -> list[str]:
    """From a list, a mapping of names to integers or the reverse, or a dataset's features."""
    if isinstance(content, list):
        return list(map(str, content))
    if not isinstance(content, dict):
        return []
    by_value = {str(value): name for name, value in content.items()} | content
    names = [by_value.get(str(index)) for index in range(len(content))]
    if all(isinstance(name, str) for name in names):
        return names  # type: ignore[return-value]
    columns = [column] if column else _TAG_COLUMNS
    return next(filter(None, (_find_class_label(content, c) for c in columns)), [])


def _find_class_label(node: Any, column: str, is_in_column: bool = False) -> list[str]:
    """The `names` of the first `ClassLabel` under a key `column`."""
    if isinstance(node, dict) and is_in_column and isinstance(node.get("names"), list):
        return node["names"]
    children = enumerate(node) if isinstance(node, list) else ()
    for key, child in node.items() if isinstance(node, dict) else children:
        if names := _find_class_label(child, column, is_in_column or key == column):
            return names
    return []


def _read(source: Source) -> Iterator[ParsedLine]:
    return parse_items(source.read_objects(), _Dataset(source).make_records)


def _write(records: Iterable[Record], output: Path, losses: Losses) -> None:
    """JSON lines have the tags' names. Parquet has integers, and the names in its schema."""
    scheme = TagScheme()
    rows = (
        metadata | {"tokens": tokens, "ner_tags": scheme.encode(mentions, len(tokens), losses)}
        for tokens, mentions, metadata in iter_tokenized(records, losses)
    )
    if output.suffix != ".parquet":
        return rewriting.write_objects(output, rows)
    table = list(rows)
    types = sorted({tag[2:] for row in table for tag in row["ner_tags"]} - {""})
    names = [OUTSIDE, *(f"{prefix}-{name}" for name in types for prefix in "BI")]
    values = {name: value for value, name in enumerate(names)}
    for row in table:
        row["ner_tags"] = [values[tag] for tag in row["ner_tags"]]
    feature = {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "Sequence"}
    info = json.dumps({"info": {"features": {"ner_tags": feature}}})
    return parquet.write_rows(output, table, metadata={"huggingface": info})


def _rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
    dataset = _Dataset(source)
    rows = (row for _, row in source.read_objects() if isinstance(row, dict))
    scheme = TagScheme.from_sentences(map(dataset.get_tags, rows))
    values = {name: value for value, name in enumerate(dataset.names)}

    def update(row: Record) -> None:
        old = dataset.get_tags(row)
        if (tags := scheme.correct_tags(old, next(records), losses)) == old:
            return
        if not dataset.has_integer_tags:
            row[dataset.tag_column] = tags
        elif values.keys() >= set(tags):
            row[dataset.tag_column] = [values[tag] for tag in tags]
        else:
            losses["corrections of rows that need a tag outside the tag names"] += 1

    rewriting.rewrite_objects(source, output, update)


def _detect(source: Source) -> bool:
    """Prodigy's `tokens` are objects."""
    columns = _find_columns(source)
    token_lists = (row.get(columns[0]) for row in source.sample_objects) if columns else ()
    return any(
        tokens and isinstance(tokens, list) and isinstance(tokens[0], str) for tokens in token_lists
    )


FORMAT = FileFormat(_detect, _read, _write, _rewrite)
