"""Column files: a token and its tag on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.edits import Edits
from relabel_plugin.formats.mention_documents import iter_tokenized
from relabel_plugin.formats.mention_records import OUTSIDE
from relabel_plugin.formats.output import Output, make_line_writer
from relabel_plugin.formats.source import Source
from relabel_plugin.formats.tags import (
    TagScheme,
    decode_tags,
    has_prefixed_tag,
    is_prefixed_or_outside,
    is_valid_tag,
    split_tag,
)
from relabel_plugin.io.records import Parsed, Record, quote_tsv_cell, split_tsv_line

_DOCUMENT_START = "-DOCSTART-"
_CHUNK_TYPES = frozenset("NP VP PP ADJP ADVP SBAR PRT CONJP INTJ LST UCP NC VC PC".split())
_TAG_HEADER = re.compile(r"(ner[-_ ]?)?(tags?|labels?|ner)", re.IGNORECASE)
_TOKEN_NUMBER = re.compile(r"\d[\d.eE+-]*")  # also CoNLL-U's 1-2, and a spreadsheet's 1.0
_TAG_FEATURE = re.compile(r"(?:^|\|)(?:name|ner|ne)=([^|\t ]+)", re.IGNORECASE)  # CoNLL-U's MISC


@dataclass
class _Columns:
    count: int
    token: int
    tag: int
    has_prefixes: bool


@dataclass
class _Sentence:
    lines: dict[int, str] = field(default_factory=dict)  # by line number
    tokens: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    document: int | None = None
    error: tuple[int, MalformedRecordError] | None = None


def _split_row(line: str) -> list[str]:
    """By tabs if the line has any. Only an ASCII space delimits; U+3000 may be a token."""
    line = line.rstrip(" \t\n")
    if " " not in line and '"' not in line:  # the common case, which is faster
        return line.split("\t")
    if "\t" in line:
        return [cell.strip(" ") or cell for cell in split_tsv_line(line)]
    if match := re.fullmatch(r"(\S+) (-X-) (_) ([BI]-.+)", line):
        return list(match.groups())  # Label Studio's export, in which a label may have spaces
    cells = [cell for cell in line.split(" ") if cell]
    return [" ", *cells] if len(cells) == 1 and line[0] == " " else cells


def _get_tag(cell: str) -> str:
    return match[1] if "=" in cell and (match := _TAG_FEATURE.search(cell)) else cell


def _detect_columns(source: Source) -> _Columns | None:
    lines = [line for line in source.sample_lines if not line.startswith(("#", _DOCUMENT_START))]
    rows = list(map(_split_row, lines or source.sample_lines))
    if not rows or (count := Counter(map(len, rows)).most_common(1)[0][0]) < 2:
        return None
    rows = [row for row in rows if len(row) == count]
    rows = rows[1:] if len(rows) > 1 and any(map(_TAG_HEADER.fullmatch, rows[0][1:])) else rows
    columns = [list(map(_get_tag, cells)) for cells in zip(*rows, strict=True)]
    for index, cells in enumerate(columns):  # in a column without prefixes, 0 is a number
        if has_prefixed_tag(cells):
            columns[index] = [OUTSIDE if cell == "0" else cell for cell in cells]
    types = {  # of each column of prefixed tags
        index: {split_tag(cell)[1] for cell in cells if cell != OUTSIDE and split_tag(cell)[0]}
        for index, cells in enumerate(columns)
        if sum(map(is_prefixed_or_outside, cells)) > 0.9 * len(rows)
    }
    candidates = [i for i, names in types.items() if 2 * len(names & _CHUNK_TYPES) <= len(names)]
    if (given := source.tag_column) is not None:
        if not (given.isdecimal() and 1 <= int(given) <= count):
            raise InputError(f"{source.path}: tag_column must be from 1 to {count}, not {given!r}")
        tag = int(given) - 1
    elif candidates := [i for i in candidates if i or types[i] - {""}] or [i for i in types if i]:
        tag = candidates[-1]  # but of the levels of nested entities, the outermost
        while tag > 1 and tag - 1 in candidates and (types[tag] & types[tag - 1] or not types[tag]):
            tag -= 1
    else:
        tag = max(range(1, count), key=lambda index: (columns[index].count(OUTSIDE), index))
        if not any(map(is_prefixed_or_outside, columns[tag])):
            return None
    others = [index for index in range(count) if index != tag]
    is_numbered = len(others) > 1 and all(map(_TOKEN_NUMBER.fullmatch, columns[others[0]]))
    has_prefixes = bool(types.get(tag)) or has_prefixed_tag(columns[tag])
    return _Columns(count, others[is_numbered], tag, has_prefixes)


def _detect(source: Source) -> bool:
    return not source.has_objects() and _detect_columns(source) is not None


def _iter_sentences(source: Source) -> Iterator[_Sentence]:
    if (columns := _detect_columns(source)) is None:
        raise InputError(f"{source.path}: found no column of tags; set tag_column")
    last_column = max(columns.tag, columns.token)  # any later ones are optional
    sentence, document, is_first_row = _Sentence(), None, True
    for line_number, line in source.read_lines():
        is_document_start = line.startswith((_DOCUMENT_START, "# newdoc"))
        if is_document_start or line.isspace():
            if sentence.lines:
                yield sentence
            if is_document_start:
                document = (0 if is_first_row else 1) if document is None else document + 1
            sentence = _Sentence(document=document)
            continue
        cells = _split_row(line)
        is_complete = len(cells) == columns.count or len(cells) > last_column < columns.count - 1
        tag = _get_tag(cells[columns.tag]) if is_complete else ""
        is_tag = is_prefixed_or_outside(tag) or (tag == "0" and len(cells) == columns.count)
        if line[0] == "#" and not is_tag and (columns.has_prefixes or not tag or "\t" not in line):
            source.unread["comment lines"] += 1
            continue
        is_header, is_first_row = is_first_row and _TAG_HEADER.fullmatch(tag), False
        if is_header:
            continue
        sentence.lines[line_number] = line
        if is_valid_tag(tag, columns.has_prefixes):
            sentence.tokens.append(cells[columns.token])
            sentence.tags.append(tag)
        elif sentence.error is None:
            message = f"expected {columns.count} columns, found {len(cells)}"
            message = f"{tag!r} is not a tag such as O, B-PER or I-PER" if tag else message
            sentence.error = line_number, MalformedRecordError(message)
    if sentence.lines:
        yield sentence
    source.unread["columns other than the token and the tag"] = columns.count - 2


def _read(source: Source) -> Parsed[Record]:
    for sentence in _iter_sentences(source):
        record: Record = {"tokens": sentence.tokens, "mentions": decode_tags(sentence.tags)}
        if sentence.document is not None:
            record["document"] = sentence.document
        yield sentence.error or (next(iter(sentence.lines)), record)


@make_line_writer
def _write(records: Iterable[Record], output: Output) -> Iterator[str]:
    scheme, document = TagScheme(), None
    for tokens, mentions, metadata in iter_tokenized(records, output):
        output.count_lost_keys(metadata, stored=("document",))
        output.warnings["sentences without tokens"] += not tokens
        if metadata.get("document", document) != document:
            document = metadata["document"]
            yield f"{_DOCUMENT_START}\t{OUTSIDE}\n"
        tags = scheme.encode(mentions, len(tokens), output)
        for token, tag in zip(tokens, tags, strict=True):
            cell = re.sub(rf"[\t\r\n]|^ | $|^$|^(?={_DOCUMENT_START}|# newdoc)", "_", token)
            output.warnings["tokens with whitespace, written with `_`"] += cell != token
            yield f"{quote_tsv_cell(cell)}\t{tag}"
        yield ""


def _rewrite(source: Source, edits: Edits, output: Output) -> None:
    scheme = TagScheme.from_sentences(sentence.tags for sentence in _iter_sentences(source))
    columns, new_lines = _detect_columns(source), {}
    assert columns is not None
    for sentence in _iter_sentences(source):
        if own := edits.get(min(sentence.lines)):
            tags = zip(sentence.tags, scheme.edit_tags(sentence.tags, own, output), strict=True)
            for (number, line), (old, new) in zip(sentence.lines.items(), tags, strict=True):
                if old != new:
                    new_lines[number] = _replace_cell(line.rstrip("\n"), columns.tag, old, new)
    output.rewrite_lines(source, new_lines)


def _replace_cell(line: str, column: int, old: str, new: str) -> str:
    pattern = r"(?:^|(?<=\t))[^\t]*" if "\t" in line.rstrip(" \t") else r"[^ \t]+"
    cells = list(re.finditer(pattern, line))
    cell = cells[min(column, len(cells) - 1)]
    feature = _TAG_FEATURE.search(cell[0])
    start = line.index(old, cell.start() + (feature.start(1) if feature else 0))
    return line[:start] + new + line[start + len(old) :]


FORMAT = RecordFormat(_detect, _read, _write, _rewrite)
