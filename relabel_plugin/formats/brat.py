"""brat's standoff format: a directory of .txt files, each with its annotations in an .ann file."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from relabel_plugin.errors import InputError
from relabel_plugin.formats.base import DocumentFormat
from relabel_plugin.formats.edits import DocumentEdits
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.files import open_input, write_atomically
from relabel_plugin.io.records import Parsed
from relabel_plugin.text import format_1
from relabel_plugin.text.document import Document, Fact, Mention

_ENTITY_LINE = re.compile(r"(T\S*)\t(\S+) ((?:\d+ \d+;)*\d+ \d+) *(?:\t(.*))?")
_RELATION_LINE = re.compile(r"R\S*\t(\S+) (\S+?):(\S+) (\S+?):(\S+)\s*")
_LINE_ENDING = re.compile(r"(\r\n|\r|\n)")
_REFERENCE = re.compile(r"(?<=[ :])[TRE]\w+")
_EQUIVALENCE_LINE = re.compile(r"(\*\S*\t\S+) ([^\t]+)(.*)")
_SYMMETRIC_TYPE = re.compile(r"^[ \t]*([^\s#]+)[ \t].*<REL-TYPE>:symmetric", re.MULTILINE)
_LINE_FRAGMENT = re.compile(r"[^\n-\r\x1c-\x1e\x85\u2028\u2029]+")  # brat uses `str.splitlines`


def _parse_file(path: Path, name: str, unread: Counter[str]) -> Document:
    document = Document(name, _read_text(path.with_suffix(".txt")), {"id": name})
    names: list[str | None] = []
    indices, relations = {}, []
    equivalents: dict[str, set[str]] = {}
    for index, line in enumerate(_LINE_ENDING.split(_read_text(path).removeprefix("\ufeff"))[::2]):
        if match := _ENTITY_LINE.fullmatch(line):
            offsets = list(map(int, re.findall(r"\d+", match[3])))
            indices[match[1]] = len(names)
            names.append(match[4] if len(offsets) == 2 else None)
            gaps = zip(offsets[1::2], offsets[2::2], strict=False)
            has_gap = any(document.text[start:end].strip() for start, end in gaps)
            unread["gaps of discontinuous mentions"] += has_gap
            document.mentions.append(Mention(min(offsets), max(offsets), [match[2]]))
        elif match := _RELATION_LINE.fullmatch(line):
            is_reversed = (match[2], match[4]) == ("Arg2", "Arg1")
            relations.append(match.group(5, 3, 1) if is_reversed else match.group(3, 5, 1))
        elif match := _EQUIVALENCE_LINE.fullmatch(line):
            members = {m for own in match[2].split() for m in equivalents.get(own, [own])}
            equivalents |= dict.fromkeys(members, members)
        elif re.match(r"[EAMN#]\S*\t", line):
            unread["events, attributes, normalizations and notes"] += 1
        elif line.strip():
            raise InputError(f"{path}:{index + 1}: not a line of brat's standoff format")
    document.facts = [
        Fact(indices.get(head, head), indices.get(tail, tail), label)
        for head, tail, label in relations
    ]
    for own in () if format_1.is_enabled() else equivalents.keys() & indices.keys():
        document.mentions[indices[own]].metadata["entity"] = min(equivalents[own])
    # brat uses the nearest configuration, in the document's directory or above it.
    configurations = (directory / "annotation.conf" for directory in path.resolve().parents)
    if relations and (configuration := next(filter(Path.is_file, configurations), None)):
        document.symmetric_labels = _SYMMETRIC_TYPE.findall(_read_text(configuration))
    return document.resolve_offsets(names)


def _apply_edits(content: str, edits: DocumentEdits, output: Output) -> bytes:
    """`content` is that of the .ann file."""
    prefix, document = "\ufeff" if content.startswith("\ufeff") else "", edits.document
    parts = _LINE_ENDING.split(content.removeprefix(prefix))
    lines: list[str | None] = [*parts[::2]]  # `None` once it is removed
    ids, endings = [line.partition("\t")[0] for line in parts[::2]], [*parts[1::2], ""]
    mention_lines, relation_lines = (
        [index for index, line in enumerate(parts[::2]) if pattern.fullmatch(line)]
        for pattern in (_ENTITY_LINE, _RELATION_LINE)
    )
    for index, mention in edits.mentions.items():
        own, old = mention_lines[index], document.mentions[index]
        if mention is None:
            lines[own] = None
        elif (mention.start, mention.end) == (old.start, old.end):
            lines[own] = _replace_type(lines[own], output.select_label(mention), output)
        else:
            lines[own] = _encode_mention(ids[own], mention, document, output)
    for index, label in edits.facts.items():
        own = relation_lines[index]
        lines[own] = label and _replace_type(lines[own], label, output)
    _remove_dangling_lines(lines, ids, output)
    numbers = count(max(map(int, re.findall(r"\d+", " ".join(ids))), default=0) + 1)
    added, mention_ids = [], [ids[index] for index in mention_lines]
    for mention in edits.new_mentions:
        mention_ids.append(f"T{next(numbers)}")
        added.append(_encode_mention(mention_ids[-1], mention, document, output))
    for head, tail, label in edits.new_facts:
        arguments = f"Arg1:{mention_ids[int(head)]} Arg2:{mention_ids[int(tail)]}"
        added.append(f"R{next(numbers)}\t{_make_type(label, output)} {arguments}")
    pairs = zip(lines, endings, strict=True)
    content = "".join(line + ending for line, ending in pairs if line is not None)
    ending = endings[0] or "\n"
    separator = ending if added and content[-1:] not in ("", "\r", "\n") else ""
    return (prefix + content + separator + "".join(x + ending for x in added)).encode()


def _remove_dangling_lines(lines: list[str | None], ids: list[str], output: Output) -> None:
    """brat rejects a file in which a line refers to an annotation that does not exist."""
    removed = {own for own, line in zip(ids, lines, strict=True) if line is None}
    while removed:
        targets, removed = removed, set()
        for index, line in enumerate(lines):
            arguments = (line or "").partition("\t")[2].partition("\t")[0]
            if not targets.intersection(references := _REFERENCE.findall(arguments)):
                continue
            members = [member for member in references if member not in targets]
            if (match := _EQUIVALENCE_LINE.fullmatch(str(line))) and len(members) > 1:
                lines[index] = " ".join([match[1], *members]) + match[3]
            else:
                lines[index] = None
                removed.add(ids[index])
                output.warnings["annotations that refer to a removed one"] += 1


def _make_type(label: str, output: Output) -> str:
    name = "_".join(label.split())
    output.warnings["labels with whitespace, written with `_`"] += name != label
    return name


def _replace_type(line: str | None, label: str, output: Output) -> str:
    annotation_id, _, rest = str(line).partition("\t")
    return f"{annotation_id}\t{_make_type(label, output)} {rest.partition(' ')[2]}"


def _encode_mention(own_id: str, mention: Mention, document: Document, output: Output) -> str:
    """A mention that crosses a line break has a fragment on each line."""
    fragments = list(_LINE_FRAGMENT.finditer(document.text, mention.start, mention.end))
    to_offset, label = (
        document.offset_map.to_offset,
        _make_type(output.select_label(mention), output),
    )
    offsets = ";".join(f"{to_offset(f.start())} {to_offset(f.end())}" for f in fragments)
    return f"{own_id}\t{label} {offsets}\t{' '.join(f[0] for f in fragments)}"


def _read_text(path: Path) -> str:
    with open_input(path, verbatim=True) as stream:  # offsets count every character
        return stream.read()


def _list_files(source: Source) -> dict[str, Path]:
    """The .ann files by document name."""
    path = Path(source.path)
    if source.container != "directory":
        return {path.stem: path.with_suffix(".ann")}
    files = sorted(file for file in path.rglob("*.ann") if not file.name.startswith("."))
    return {file.relative_to(path).with_suffix("").as_posix(): file for file in files}


def _detect(source: Source) -> bool:
    return Path(source.path).suffix == ".ann" or (
        source.container == "directory" and bool(_list_files(source))
    )


def _read(source: Source) -> Parsed[Document]:
    """A document's number stands for a line number."""
    texts = Path(source.path).rglob("*.txt")
    unannotated_count = sum(not path.with_suffix(".ann").exists() for path in texts)
    source.omitted[".txt files that have no .ann file"] += unannotated_count
    for number, (name, path) in enumerate(_list_files(source).items(), 1):
        yield number, _parse_file(path, name, source.unread)


@contextmanager
def _stage_directory(output: Path) -> Iterator[Path]:
    """Files reach `output` when all are complete. No other file in it is removed."""
    with tempfile.TemporaryDirectory() as name:
        yield (directory := Path(name))
        if output.is_file():
            raise InputError(f"{output} is a file, and brat's format is a directory")
        for path in output.rglob("*.ann"):
            if not (directory / path.relative_to(output)).exists():
                raise InputError(f"{path} is not part of this corpus; choose another output")
        output.mkdir(parents=True, exist_ok=True)
        for path in (path for path in directory.rglob("*") if path.is_file()):
            with write_atomically(output / path.relative_to(directory)) as stream:
                stream.write(path.read_bytes())


def _write(documents: Iterable[Document], output: Output) -> None:
    with _stage_directory(output.path) as directory:
        for number, document in enumerate(documents, 1):
            is_valid = re.fullmatch(r"\w[\w.-]{0,50}", name := str(document.id))
            is_named = is_valid and not (directory / f"{name}.ann").exists()
            name = name if is_named else f"document {number:07}"
            output.count_lost_keys(document.metadata, stored=["id"] if is_named else [])
            output.count_lost_keys(*(mention.metadata for mention in document.mentions))
            content = _apply_edits("", DocumentEdits.from_annotations(document), output)
            (directory / f"{name}.ann").write_bytes(content)
            (directory / f"{name}.txt").write_bytes(document.text.encode())


def _rewrite(source: Source, edits: Mapping[int, DocumentEdits], output: Output) -> None:
    def edit_file(number: int, path: Path) -> bytes:
        content = _read_text(path)
        return _apply_edits(content, edits[number], output) if number in edits else content.encode()

    files, target = _list_files(source), output.path
    if source.container != "directory" and target.suffix == ".ann":
        [path] = files.values()
        text, text_target = path.with_suffix(".txt").read_bytes(), target.with_suffix(".txt")
        if text_target.exists() and text_target.read_bytes() != text:
            raise InputError(f"{text_target} exists and has another text; choose another output")
        with write_atomically(target) as stream, write_atomically(text_target) as text_stream:
            stream.write(edit_file(1, path))
            text_stream.write(text)
        return
    if target.resolve().is_relative_to(Path(source.path).resolve()):
        raise InputError(f"{target} is inside the corpus {source.path}; choose another output")
    with _stage_directory(target) as directory:
        for path in Path(source.path).rglob("*.conf"):  # brat's configuration
            _copy_file(path, directory / path.relative_to(source.path))
        for number, (name, path) in enumerate(files.items(), 1):
            _copy_file(path.with_suffix(".txt"), directory / f"{name}.txt")
            (directory / f"{name}.ann").write_bytes(edit_file(number, path))


def _copy_file(path: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, destination)


FORMAT = DocumentFormat(_detect, _read, _write, _rewrite)
