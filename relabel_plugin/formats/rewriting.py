"""Writing lines and objects, and copying a file so that only its corrected ones differ."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path

import msgspec
from more_itertools import peekable

from relabel_plugin.formats.base import Losses
from relabel_plugin.formats.source import Source
from relabel_plugin.io import parquet
from relabel_plugin.io.files import PathLike, open_input, open_output, write_json_lines
from relabel_plugin.io.records import Record, is_json_array, parse_json, split_tsv_line

Replacement = tuple[int, str | None]  # a line number, and its new text or `None` to delete it


def join_words(words: Iterable[str], losses: Losses) -> str:
    """For a cell in which whitespace delimits the words."""
    pairs = [(word, re.sub(r"\s|^$", "_", word)) for word in words]
    losses["words with whitespace, written with `_`"] += sum(old != new for old, new in pairs)
    return " ".join(new for _, new in pairs)


def write_lines(output: Path, lines: Iterable[str]) -> None:
    with open_output(output) as stream:
        stream.writelines(f"{line}\n".encode() for line in lines)


def write_objects(output: Path, objects: Iterable[Record], as_array: bool = False) -> None:
    """As Parquet if `output` is named so, else as JSON."""
    if output.suffix == ".parquet":
        parquet.write_rows(output, objects)
    elif as_array:
        with open_output(output) as stream:
            stream.write(b"[")
            for index, item in enumerate(objects):
                stream.write((b",\n" if index else b"\n") + msgspec.json.encode(item))
            stream.write(b"\n]\n")
    else:
        write_json_lines(output, objects)


def rewrite_lines(path: PathLike, output: Path, replacements: Iterable[Replacement]) -> None:
    """`replacements` is in line order. Line endings and a byte-order mark are preserved."""
    pending, last_ending = peekable(replacements), "\n"
    with open_input(path, "rt", verbatim=True) as lines, open_output(output) as stream:
        for line_number, line in enumerate(lines, 1):
            ending = line[len(line.rstrip("\r\n")) :]
            last_ending = ending or last_ending
            if pending.peek((0,))[0] == line_number:
                text = next(pending)[1]
                line = "\ufeff" if line_number == 1 and line.startswith("\ufeff") else ""
                line += "" if text is None else text.replace("\n", last_ending) + ending
            stream.write(line.encode())


def rewrite_column(
    source: Source, output: Path, column: int, correct_cell: Callable[[str], str | None]
) -> None:
    """`correct_cell` is called on each tab-separated row's cell. `None` leaves it as it is."""

    def iter_replacements() -> Iterator[Replacement]:
        for line_number, line in source.read_lines():
            if not line.isspace() and (new := correct_cell(split_tsv_line(line)[column])):
                cells = line.rstrip("\n").split("\t")
                yield line_number, "\t".join([*cells[:column], new, *cells[column + 1 :]])

    rewrite_lines(source.path, output, iter_replacements())


def rewrite_objects(source: Source, output: Path, update: Callable[[Record], object]) -> None:
    """`update` is called on each object in order, and modifies it in place."""
    if source.container == "parquet":
        rows = list(parquet.read_rows(source.path))
        for row in rows:
            update(row)
        parquet.write_rows(output, rows, parquet.read_schema(source.path))
    elif is_json_array(source.path):
        _rewrite_array(source, output, update)
    else:
        rewrite_lines(source.path, output, _iter_updated_lines(source, update))


def _iter_updated_lines(
    source: Source, update: Callable[[Record], object]
) -> Iterator[Replacement]:
    for line_number, line in source.read_lines():
        if not line.isspace() and (text := _update_json(line.strip(), update)):
            yield line_number, text


def _rewrite_array(source: Source, output: Path, update: Callable[[Record], object]) -> None:
    with open_input(source.path, "rt", verbatim=True) as stream:
        content = stream.read()
    items = msgspec.json.decode(content.removeprefix("\ufeff"), type=list[msgspec.Raw])
    position = 0
    with open_output(output) as stream:
        for item in (str(raw, "utf-8") for raw in items):
            start = content.index(item, position)
            stream.write((content[position:start] + (_update_json(item, update) or item)).encode())
            position = start + len(item)
        stream.write(content[position:].encode())


def _update_json(text: str, update: Callable[[Record], object]) -> str | None:
    """The updated object with the spacing and escaping of `text`, or `None` if it is unchanged."""
    original, updated = parse_json(text), parse_json(text)
    update(updated)
    if updated == original:
        return None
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
