"""Reading raw documents from files, directories and standard input."""

import codecs
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
from more_itertools import consume

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, detect_binary_format, open_input
from relabel_plugin.io.table import format_cell, normalize_column_name, open_table
from relabel_plugin.text.document import Document
from relabel_plugin.text.document_files import (
    JSON_SUFFIXES,
    READERS_BY_SUFFIX,
    TABLE_SUFFIXES,
    find_files,
    get_format_suffix,
)
from relabel_plugin.text.readers.plain import decode_chunks, iter_blocks

logger = logging.getLogger(__name__)

_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')
_SIGNATURES = {  # of files whose extension does not name their reader
    "pdf": re.compile(rb"%PDF-"),
    "word": re.compile(rb"PK\x03\x04"),
    "html": re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html[\s>])", re.IGNORECASE),
}
_UNSUPPORTED_SUFFIXES = (".doc", ".odt", ".rtf")
_READ_SIZE = 1 << 16


class TextBlock(NamedTuple):
    """A record of a file, an extracted document, or a block of a text file."""

    document: Document  # with the block's text
    file_name: str
    line_number: int
    offset: int | None = None  # set for a block: its start in the file, in characters
    is_fatal: bool = False  # its error prevented reading the rest of the file


def read_documents(
    paths: PathLike | Iterable[PathLike], text_column: str | None = None
) -> Iterator[Document]:
    """A text, PDF, Word or HTML file is one document; so is each JSON record and table row."""
    listing = find_files(paths)
    if listing.ignored_paths:
        logger.warning(f"Skipped {listing.describe_ignored_paths()}")
    return read_files(listing.files, text_column)


def read_files(files: list[tuple[PathLike, str]], text_column: str | None) -> Iterator[Document]:
    for path, name in files:
        blocks = []
        for text_block in read_text_blocks(path, name, text_column):
            if text_block.offset is not None:
                blocks.append(text_block.document.text)
            else:
                yield text_block.document
        if blocks:
            yield Document(name, "".join(blocks), {})


def read_text_blocks(
    path: PathLike, name: str, text_column: str | None = None
) -> Iterator[TextBlock]:
    """One file; plain text in constant memory. An error that ends the file is its last block.

    A text file gives all of its blocks or none. A pipe that fails after a block raises the error.
    """
    has_blocks = False
    try:
        for text_block in _read_file(path, name, text_column):
            has_blocks = text_block.offset is not None
            yield text_block
    except InputError as error:
        if has_blocks:
            raise
        yield TextBlock(Document(name, "", {}, str(error)), name, 1, is_fatal=True)


def _read_file(path: PathLike, name: str, text_column: str | None) -> Iterator[TextBlock]:
    suffix, binary_format = get_format_suffix(path), _detect_format(path)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{name}: cannot read {suffix} files; save it as docx or PDF")
    if suffix in TABLE_SUFFIXES or binary_format in ("xlsx", "parquet"):
        yield from _read_rows(path, name, normalize_column_name(text_column or "text"))
        return
    if binary_format == "docx" or (binary_format and suffix == ".docx"):
        yield _extract_text_block("word", Path(path).read_bytes(), name)
        return
    with nullcontext(sys.stdin.buffer) if path == "-" else open_input(path, "rb") as stream:
        head = b""
        while len(head.strip()) < 8 and (line := stream.readline(_READ_SIZE)):
            head += line
        readers = (reader for reader, signature in _SIGNATURES.items() if signature.match(head))
        if reader := next(readers, READERS_BY_SUFFIX.get(suffix)):
            yield _extract_text_block(reader, head + stream.read(), name)
        elif suffix in JSON_SUFFIXES or _JSON_START.match(head.removeprefix(codecs.BOM_UTF8)):
            yield from _read_json(head, stream, name, text_column or "text")
        else:
            if path != "-" and Path(path).is_file():
                with open_input(path, "rb") as second_stream:
                    consume(decode_chunks(_iter_chunks(second_stream), name))
            yield from _read_blocks(chain([head], _iter_chunks(stream)), name)


def _detect_format(path: PathLike) -> str | None:
    try:
        return detect_binary_format(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _extract_text_block(reader: str, content: bytes, name: str) -> TextBlock:
    try:
        module = import_module(f"relabel_plugin.text.readers.{reader}")
    except ImportError:
        raise InputError(
            f"{name}: PDF, Word and HTML need `pip install 'relabel_plugin[formats]'`"
        ) from None
    return TextBlock(module.read_document(content, name), name, 1)


def _iter_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _READ_SIZE), b"")


def _read_blocks(chunks: Iterable[bytes], name: str) -> Iterator[TextBlock]:
    offset, line_number = 0, 1
    for block in iter_blocks(decode_chunks(chunks, name)):
        yield TextBlock(Document(name, block, {}), name, line_number, offset)
        offset, line_number = offset + len(block), line_number + block.count("\n")


def _read_json(head: bytes, stream: IO[bytes], name: str, text_key: str) -> Iterator[TextBlock]:
    head = (head + stream.readline()).removeprefix(codecs.BOM_UTF8)
    lines: Iterable[Any] = chain(head.splitlines(), stream)
    if head.lstrip().startswith((b"[", b"{\n", b"{\r")):  # an array, or one indented object
        try:
            content = head + stream.read()
            is_array = content.lstrip().startswith(b"[")
            lines = msgspec.json.decode(content, type=list[msgspec.Raw]) if is_array else [content]
        except msgspec.DecodeError as error:
            raise InputError(f"{name}: not a JSON array of records ({error})") from None
    for line_number, line in enumerate(map(bytes, lines), 1):
        if line.strip():
            try:
                record = msgspec.json.decode(line, type=dict)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                yield _make_error(name, line_number, f"not a JSON object ({error})")
            else:
                yield _make_text_block(record, text_key, name, line_number)


def _read_rows(path: PathLike, name: str, column: str) -> Iterator[TextBlock]:
    description = f"the column {column} (--text-column names another)"
    table = open_table(path, lambda header: column in header, description)
    for line_number, cells in table.rows:
        try:
            if row := table.map_cells_to_columns(line_number, cells):
                row.pop("", None)  # the index column of a data frame
                yield _make_text_block({column: ""} | row, column, name, line_number)
        except InputError as error:
            yield TextBlock(
                Document(f"{name}:{line_number}", "", {}, str(error)), name, line_number
            )


def _make_text_block(
    record: dict[str, Any], text_key: str, name: str, line_number: int
) -> TextBlock:
    if not isinstance(text := record.pop(text_key, None), str):
        cause = f"the record has no string `{text_key}` (--text-column names another key)"
        return _make_error(name, line_number, cause)
    if not isinstance(document_id := record.get("id"), int):
        document_id = format_cell(document_id) or f"{name}:{line_number}"
    document = Document(document_id, text, record)
    return TextBlock(document, name, line_number)


def _make_error(name: str, line_number: int, cause: str) -> TextBlock:
    location = f"{name}:{line_number}"
    return TextBlock(Document(location, "", {}, f"{location}: {cause}"), name, line_number)
