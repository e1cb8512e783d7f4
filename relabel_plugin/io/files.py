"""Reading text files, and writing files atomically."""

import csv
import errno
import io
import json
import lzma
import os
import re
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec
from isal.igzip_lib import IsalError
from xopen import xopen

from relabel_plugin.errors import InputError

PathLike = str | os.PathLike[str]

MAX_LINE_LENGTH = 50_000_000

BINARY_FORMATS = {
    "parquet": "a Parquet file",
    "xlsx": "an Excel workbook (xlsx)",
    "docx": "a Word document (docx)",
    "xls": "an Excel 97 workbook (xls); save it as xlsx",
    "docbin": "a spaCy DocBin",
    "arrow": "an Arrow file; export the dataset with to_parquet",
    "zip": "a zip archive; extract the file from it",
}
_SIGNATURES = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "zip",
    b"\xd0\xcf\x11\xe0": "xls",
    b"\x78\x9c": "docbin",  # zlib
    b"\xff\xff\xff\xff": "arrow",
    b"ARROW1\x00": "arrow",
}
_ZIP_MEMBERS = {"xl/workbook.xml": "xlsx", "word/document.xml": "docx"}
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE)


def detect_binary_format(path: PathLike) -> str | None:
    """A key of `BINARY_FORMATS`. Only a regular file is examined, because a pipe is read once."""
    if not Path(path).is_file():
        return None
    with open(path, "rb") as stream:
        head = stream.read(8)
    name = next((name for start, name in _SIGNATURES.items() if head.startswith(start)), None)
    if name == "zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        return next((kind for member, kind in _ZIP_MEMBERS.items() if member in members), name)
    return name


@contextmanager
def open_input(path: PathLike, mode: str = "rt", verbatim: bool = False) -> Iterator[IO[Any]]:
    """Open a file that may be compressed. Errors in opening or reading it raise `InputError`.

    verbatim: keep a byte-order mark, and do not translate line endings.
    """
    options = {"encoding": "utf-8", "newline": ""} if verbatim else {"encoding": "utf-8-sig"}
    try:
        if name := detect_binary_format(path):
            raise InputError(f"{path}: expected text, but this is {BINARY_FORMATS[name]}")
        with xopen(path, mode, threads=0, **options) as stream:  # type: ignore[call-overload]
            yield stream
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        if error.errno in _WRITE_ERRORS:  # raised by the caller's output
            raise
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (EOFError, zlib.error, lzma.LZMAError, IsalError):  # type: ignore[misc]
        raise InputError(f"{path}: the compressed file is corrupt or truncated") from None


def read_lines(path: PathLike, allow_json_array: bool = False) -> Iterator[tuple[int, str]]:
    """The 1-based number of each line, and the line with its terminator.

    allow_json_array: a first line that starts an array may exceed `MAX_LINE_LENGTH`.
    """
    with open_input(path) as stream:
        lines = iter(partial(stream.readline, MAX_LINE_LENGTH + 1), "")
        for line_number, line in enumerate(lines, 1):
            if len(line) <= MAX_LINE_LENGTH:
                pass
            elif allow_json_array and line_number == 1 and line.startswith("["):
                line += "" if line.endswith("\n") else stream.readline()
            else:
                raise InputError(
                    f"{path}:{line_number}: the line is longer than {MAX_LINE_LENGTH:,} characters"
                )
            yield line_number, line


def read_json(path: PathLike) -> Any:
    try:
        with open_input(path) as stream:
            return json.load(stream)  # msgspec rejects the NaN that AllenNLP may write
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not valid JSON ({error})") from None


def read_json_lines(path: PathLike) -> Iterator[Any]:
    """The records of a file that this package wrote."""
    return (msgspec.json.decode(line) for _, line in read_lines(path))


def check_output_path(output: PathLike, inputs: Iterable[PathLike], force: bool) -> None:
    if Path(output).exists():
        if any(Path(path).exists() and Path(output).samefile(path) for path in inputs):
            raise InputError(f"{output} is also an input; choose another output")
        if not force:
            raise InputError(f"{output} exists; choose another output, or add --force")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[IO[bytes]]:
    """A stream whose content replaces the file at `path`, durably, when it is complete.

    A symbolic link and the file's mode are kept. A pipe or a device is written directly.
    """
    try:
        if _is_stream(Path(path)):
            with open(path, "ab") as stream:
                yield stream
        else:
            yield from _replace_file(Path(os.path.realpath(path)))
    except OSError as error:
        is_unnamed = error.errno in _WRITE_ERRORS and error.filename is None
        if is_unnamed or ".partial." in str(error.filename):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def _is_stream(path: Path) -> bool:
    """`/dev/stdout` is one even if the shell has redirected it to a file."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", str(path))
    return bool(is_descriptor) or (path.exists() and not path.is_file())


def _replace_file(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial.{path.name[:50]}.{secrets.token_hex(4)}")
    try:
        with temporary_path.open("wb") as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary_path)
            with _sync_descriptor(os.dup(stream.fileno())), stream:  # the caller may close `stream`
                yield stream
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    # Windows and some network file systems cannot sync a directory.
    with suppress(OSError), _sync_descriptor(os.open(path.parent, os.O_RDONLY)):
        pass


@contextmanager
def _sync_descriptor(descriptor: int) -> Iterator[None]:
    try:
        yield
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Like `write_atomically`. The extension of `path` selects the compression, if any."""
    if (suffix := Path(path).suffix.lower()) in (".zip", ".zst"):
        raise InputError(f"{path}: cannot write {suffix} files; use .gz, .bz2 or .xz")
    compression: Any = suffix[1:] if suffix in (".gz", ".bz2", ".xz") else None
    with write_atomically(path) as file, xopen(file, "wb", threads=0, format=compression) as stream:
        yield stream


def write_json(path: PathLike, content: Any) -> None:
    with write_atomically(path) as stream:
        stream.write(msgspec.json.format(encode_json_line(content)) + b"\n")


def write_json_lines(path: PathLike, records: Iterable[Any]) -> None:
    with open_output(path) as stream:
        stream.writelines(map(encode_json_line, records))


def encode_csv(rows: Iterable[Iterable[Any]], delimiter: str = ",") -> bytes:
    """For spreadsheets: with a byte-order mark, and an apostrophe before any formula."""
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows(
        [re.sub(r"^(?=\s*[=+\-@])", "'", cell) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )
    return stream.getvalue().encode("utf-8-sig")


def encode_json_line(content: Any) -> bytes:
    return msgspec.json.encode(content) + b"\n"
