"""A project's input paths, and its own copies of the table and the documents."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, encode_json_line, read_json_lines, write_atomically
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.text.document import Document
from relabel_plugin.text.document_files import (
    FileListing,
    check_unreadable_count,
    find_files,
    list_paths,
)
from relabel_plugin.text.sources import read_files
from relabel_plugin.workflows.project.steps import compute_digest

_MAX_PRINTED_ERRORS = 5


def make_entries(paths: PathLike | Iterable[PathLike], project: ProjectDirectory) -> list[str]:
    """The paths as project.toml has them: relative to it, unless they share only the root."""
    root, entries = project.path.resolve(), []
    for given_path in list_paths(paths):
        path = Path(given_path)
        if not (path.is_file() or path.is_dir()):
            cause = "No such file or directory"
            if path.exists() or given_path == "-":
                cause = "later builds read it again, so it must be a file or a directory"
            raise InputError(f"{given_path}: {cause}")
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        is_near = path.parts[:2] == root.parts[:2]
        entries.append(Path(os.path.relpath(path, root) if is_near else path).as_posix())
    return entries


def resolve_entries(entries: Iterable[str], location: PathLike) -> list[Path]:
    root = Path(location).resolve()
    return [Path(os.path.normpath(root / os.path.expanduser(entry))) for entry in entries]


def copy_table(paths: Sequence[PathLike], directory: Path) -> None:
    """A file keeps its name, from which a name list takes its type."""
    directory.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(paths, 1):
        target = directory / f"{number:0{len(str(len(paths)))}}" / Path(path).name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)


def list_document_files(
    paths: Sequence[Path], table_paths: Sequence[PathLike], project: ProjectDirectory
) -> FileListing:
    """A file is named relative to its own entry, so other entries do not change its id."""
    files: dict[Path, tuple[PathLike, str]] = {}
    ignored_paths, names = [], set()
    for path in paths:
        listing = find_files(path, excluded=table_paths)
        has_project = project.path.resolve().is_relative_to(path.resolve())
        ignored_paths += [each for each in listing.ignored_paths if not project.owns_path(each)]
        for file, name in listing.files:
            if Path(file) not in files and not (has_project and project.owns_path(file)):
                name = name if path.is_dir() else Path(name).name
                if name in names:
                    name = f"{(path if path.is_dir() else path.parent).name}/{name}"
                files[Path(file)] = file, name
                names.add(name)
    return FileListing(list(files.values()), ignored_paths)


def write_documents(
    listing: FileListing, text_column: str | None, notify: Callable[[str], None], path: Path
) -> None:
    """Ids become unique: an exact duplicate is dropped, and another text gets a suffix."""
    counts, errors = Counter[str](), list[str]()
    digests_by_id: dict[str, str] = {}
    documents = read_files(listing.files, text_column)
    with write_atomically(path) as stream:
        for document in tqdm(documents, unit=" documents", leave=False, disable=None):
            counts["documents"] += 1
            if document.error is not None:
                counts["errors"] += 1
                errors += [document.error] * (len(errors) < _MAX_PRINTED_ERRORS)
                continue
            document_id, digest = document.id, compute_digest(document.text)
            if digests_by_id.get(str(document_id), digest) != digest:
                document_id = f"{document_id}#{digest[:8]}"
                counts["renamed"] += 1
            if str(document_id) not in digests_by_id:
                digests_by_id[str(document_id)] = digest
                counts["characters"] += len(document.text.strip())
                pages = {"page_starts": document.page_starts} if document.page_starts else {}
                stream.write(encode_json_line({"id": document_id, "text": document.text} | pages))
        check_unreadable_count(counts["errors"], counts["documents"], errors[0] if errors else None)
        if not counts["characters"]:
            raise InputError("the documents have no text")
    if listing.ignored_paths:
        notify(f"  Skipped {listing.describe_ignored_paths()}")
    for error in errors:
        notify(f"  Skipped {error}")
    if counts["errors"] > len(errors):
        notify(f"  Skipped {counts['errors'] - len(errors):,} more unreadable documents")
    if counts["renamed"]:
        notify(f"  {counts['renamed']:,} documents have the id of another, and get a suffix")


def read_stored_documents(path: Path) -> Iterator[Document]:
    for line in read_json_lines(path):
        yield Document(line["id"], line["text"], {}, page_starts=tuple(line.get("page_starts", ())))
