"""Writing a file, or copying one so that only its corrected lines or objects differ."""

import json
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.formats.source import Source
from relabel_plugin.io import parquet
from relabel_plugin.io.files import open_input, open_output, write_json_lines
from relabel_plugin.io.records import Record, is_json_array, parse_json
from relabel_plugin.text.document import Mention

UNTYPED_LABEL = "ENTITY"

Change = TypeVar("Change")


@dataclass
class Output:
    path: Path
    # By description, what the format could not store, or stored in an altered form.
    warnings: Counter[str] = field(default_factory=Counter)

    def count_lost_keys(self, *records: Record, stored: Container[str] = ()) -> None:
        self.warnings.update(
            f"values of `{key}`" for r in records for key in r if key not in stored
        )

    def select_label(self, mention: Mention) -> str:
        """For a format with one label for a span. Of several, the first most specific is kept."""
        first, *others = select_terminal_labels(mention.labels) or [UNTYPED_LABEL]
        self.warnings["further labels of a mention"] += len(others)
        return first

    def remove_overlaps(self, mentions: Iterable[Mention]) -> list[Mention]:
        """In text order. Of overlapping mentions the first is kept; of nested ones, the outer."""
        selected: list[Mention] = []
        for mention in sorted(mentions, key=lambda m: (m.start, -m.end)):
            if selected and mention.start < selected[-1].end:
                self.warnings["overlapping mentions"] += 1
            else:
                selected.append(mention)
        return selected

    def remove_line_breaks(self, text: str) -> str:
        line = re.sub(r"[\r\n]", " ", text)
        self.warnings["texts whose line breaks became spaces"] += line != text
        return line

    def join_words(self, words: Iterable[str]) -> str:
        """For a cell in which whitespace delimits the words."""
        pairs = [(word, re.sub(r"\s|^$", "_", word)) for word in words]
        self.warnings["words with whitespace, written with `_`"] += sum(a != b for a, b in pairs)
        return " ".join(new for _, new in pairs)

    def write_objects(self, objects: Iterable[Record], as_array: bool = False) -> None:
        """As Parquet if `path` is named so, else as JSON."""
        if self.path.suffix == ".parquet":
            parquet.write_rows(self.path, objects)
        elif as_array:
            with open_output(self.path) as stream:
                stream.write(b"[")
                for index, item in enumerate(objects):
                    stream.write((b",\n" if index else b"\n") + msgspec.json.encode(item))
                stream.write(b"\n]\n")
        else:
            write_json_lines(self.path, objects)

    def rewrite_lines(
        self,
        source: Source,
        changes: Mapping[int, Any],
        apply_change: Callable[[str, Any], str] = lambda line, new_line: new_line,
    ) -> None:
        """An empty result deletes the line. Line endings and a byte-order mark are preserved."""
        last_ending = "\n"
        with open_input(source.path, verbatim=True) as lines, open_output(self.path) as stream:
            for line_number, line in enumerate(lines, 1):
                content = line.rstrip("\r\n")
                last_ending = (ending := line[len(content) :]) or last_ending
                if line_number in changes:
                    text = apply_change(content.removeprefix("\ufeff"), changes[line_number])
                    line = "\ufeff" if content.startswith("\ufeff") else ""
                    line += text and text.replace("\n", last_ending) + ending
                stream.write(line.encode())

    def rewrite_column(self, source: Source, column: int, cells: Mapping[int, str]) -> None:
        """Replace these cells of a tab-separated file."""

        def replace_cell(line: str, cell: str) -> str:
            old_cells = line.split("\t")
            return "\t".join([*old_cells[:column], cell, *old_cells[column + 1 :]])

        self.rewrite_lines(source, cells, replace_cell)

    def rewrite_objects(
        self,
        source: Source,
        changes: Mapping[int, Change],
        apply_change: Callable[[Record, Change, "Output"], None],
        keeps_schema: bool = True,
    ) -> None:
        """`apply_change` modifies an object in place. `keeps_schema` concerns Parquet."""

        def update_text(text: str, change: Change) -> str:
            return _update_json(text.strip(), lambda item: apply_change(item, change, self))

        if source.container == "parquet":
            rows = list(parquet.read_rows(source.path))
            for number, change in changes.items():
                apply_change(rows[number - 1], change, self)
            schema = parquet.read_schema(source.path) if keeps_schema else None
            parquet.write_rows(self.path, rows, schema)
        elif is_json_array(source.path):
            self._rewrite_array(source, changes, update_text)
        else:
            self.rewrite_lines(source, changes, update_text)

    def _rewrite_array(self, source: Source, changes: Mapping, update_text: Callable) -> None:
        with open_input(source.path, verbatim=True) as stream:
            content, position = stream.read(), 0
        items = msgspec.json.decode(content.removeprefix("\ufeff"), type=list[msgspec.Raw])
        with open_output(self.path) as stream:
            for number, item in enumerate((str(raw, "utf-8") for raw in items), 1):
                start = content.index(item, position)
                text = update_text(item, changes[number]) if number in changes else item
                stream.write((content[position:start] + text).encode())
                position = start + len(item)
            stream.write(content[position:].encode())


def make_line_writer(encode: Callable[[Any, Output], Iterable[str]]) -> Callable[..., None]:
    """A `FileFormat.write`, from a function with the same parameters that yields the lines."""

    def write(items: Iterable[Any], output: Output) -> None:
        with open_output(output.path) as stream:
            stream.writelines(f"{line}\n".encode() for line in encode(items, output))

    return write


def _update_json(text: str, update: Callable[[Record], object]) -> str:
    """The updated object, with the spacing and escaping of `text`."""
    original, updated = parse_json(text), parse_json(text)
    update(updated)
    if updated == original:
        return text
    indent, line_break = None, "\n"
    if "\n" in text and (breaks := re.findall(r"\r?\n[ \t]*", text)):
        indent, line_break = breaks[0].removeprefix(breaks[-1]).lstrip("\r\n"), breaks[-1]

    def encode(value: Record, separators: tuple[str, str], escapes_slash: bool) -> str:
        is_ascii = text.isascii() and "\\u" in text
        encoded = json.dumps(value, ensure_ascii=is_ascii, indent=indent, separators=separators)
        return (encoded.replace("/", "\\/") if escapes_slash else encoded).replace("\n", line_break)

    styles = product([(",", ":"), (", ", ": "), (",", ": ")], [False, True])
    default = ((",", ": " if indent else ":"), False)
    return encode(updated, *next((s for s in styles if encode(original, *s) == text), default))
