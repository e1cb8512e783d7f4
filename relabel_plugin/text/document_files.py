"""Finding the documents in the paths that a user gives."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", "")
# The module of `text.readers` that extracts the text.
READERS_BY_SUFFIX = {".pdf": "pdf", ".docx": "word"} | dict.fromkeys(
    (".html", ".htm", ".xhtml"), "html"
)
_DOCUMENT_SUFFIXES = (*TEXT_SUFFIXES, *READERS_BY_SUFFIX, *JSON_SUFFIXES, *TABLE_SUFFIXES)

_HIDDEN_NAME = re.compile(r"\.|~\$|__(?:MACOSX|pycache__)$")
_MAX_UNREADABLE_FRACTION, _MIN_UNREADABLE_COUNT = 0.1, 5


class FileListing(NamedTuple):
    files: list[tuple[PathLike, str]]  # each with its name in output
    ignored_paths: list[Path]  # the other visible members of the directories

    def describe_ignored_paths(self) -> str:
        counts = Counter(get_format_suffix(path) or "directory link" for path in self.ignored_paths)
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in counts.most_common(8))
        return f"{counts.total():,} files of other types, such as {self.ignored_paths[0]}: {kinds}"


def list_paths(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def get_format_suffix(path: PathLike) -> str:
    """The lower-case extension, apart from that of any compression."""
    return Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", Path(path).name.lower())).suffix


def list_files(
    paths: PathLike | Iterable[PathLike], suffixes: tuple[str, ...] = _DOCUMENT_SUFFIXES
) -> list[tuple[PathLike, str]]:
    return find_files(paths, suffixes).files


def find_files(
    paths: PathLike | Iterable[PathLike],
    suffixes: tuple[str, ...] = _DOCUMENT_SUFFIXES,
    excluded: Iterable[PathLike] = (),
) -> FileListing:
    """A directory gives its visible files that have one of `suffixes` and are not `excluded`.

    A file's name is the path as given or, if the only path is a directory, relative to that.
    """
    files: dict[str, PathLike] = {}
    ignored_paths: list[Path] = []
    excluded = set(map(os.path.realpath, excluded))
    for path in (paths := list_paths(paths)):
        if not os.path.isdir(path):
            if path != "-" and not os.path.exists(path):
                raise InputError(f"{path}: No such file or directory")
            files[os.fspath(path)] = path
            continue
        members: list[Path] = []
        for member in _walk_directory(path):
            if not (excluded and os.path.realpath(member) in excluded):
                is_readable = get_format_suffix(member) in suffixes and not member.is_dir()
                (members if is_readable else ignored_paths).append(member)
        if not members:
            expected = ", ".join(filter(None, suffixes))
            raise InputError(f"{path}: the directory has no file with the extension {expected}")
        files |= {(p.relative_to(path) if len(paths) == 1 else p).as_posix(): p for p in members}
    named = [(path, name.encode(errors="replace").decode()) for name, path in files.items()]
    return FileListing(named, ignored_paths)


def check_output_location(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise `InputError` if a directory of `inputs` would list `output` among its documents."""
    for directory in filter(os.path.isdir, inputs):
        path, root = Path(output).resolve(), Path(directory).resolve()
        if (
            root in path.parents
            and get_format_suffix(path) in _DOCUMENT_SUFFIXES
            and not any(map(_HIDDEN_NAME.match, path.relative_to(root).parts))
        ):
            raise InputError(
                f"{output} is in the input {directory}, so the next run would read it; "
                "choose an output outside of it"
            )


def check_unreadable_count(error_count: int, document_count: int, first_error: str | None) -> None:
    """Raise `InputError` if most documents are unreadable, or over a tenth and more than a few."""
    is_frequent = error_count > _MAX_UNREADABLE_FRACTION * document_count
    if 2 * error_count > document_count or (is_frequent and error_count >= _MIN_UNREADABLE_COUNT):
        raise InputError(
            f"{first_error}. {error_count:,} of {document_count:,} documents could not be read"
        )


def _walk_directory(directory: PathLike) -> Iterator[Path]:
    """The visible files, and the links to directories, which are not followed."""
    for parent, directories, names in os.walk(directory, onerror=_raise_walk_error):
        directories[:] = sorted(name for name in directories if not _HIDDEN_NAME.match(name))
        links = [name for name in directories if Path(parent, name).is_symlink()]
        yield from (Path(parent, n) for n in sorted(names + links) if not _HIDDEN_NAME.match(n))


def _raise_walk_error(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")
