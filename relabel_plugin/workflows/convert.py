"""`relabel convert`, and writing a corrected corpus in its own format."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from more_itertools import consume, peekable

from relabel_plugin.corpus.parser import CorpusParser
from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.formats.edits import Edit, Edits
from relabel_plugin.formats.mention_records import NON_ENTITIES_KEY
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.files import PathLike, check_output_path
from relabel_plugin.io.records import Parsed, Record, iter_valid_records, validate_record
from relabel_plugin.tasks.task import get_task
from relabel_plugin.text.document import Document, Fact


@dataclass(frozen=True)
class ConvertResult:
    output: Path
    input_format: str
    output_format: str
    losses: dict[str, int]  # by description, what the output lacks or has in an altered form


def convert(
    task: str,
    file: PathLike,
    *,
    to: str,
    output: PathLike,
    force: bool = False,
    **reader_options: Any,
) -> ConvertResult:
    """Write the examples of `file` in the format `to`.

    reader_options: the fields of `CorpusParser`.
    """
    check_output_path(output, [file], force)
    parser = get_task(task).load_parser_class()(**reader_options)
    to = parser.FORMATS.check_writable_name(to)
    source, target = parser.open_source(file), Output(Path(output))
    name = parser.select_format_name(source)
    reader, writer = (parser.FORMATS.formats[key].documents for key in (name, to))
    is_same_container = (source.container == "parquet") == (target.path.suffix == ".parquet")
    is_copy = to == name != "records" and is_same_container and parser.language is None
    if is_copy and Path(file).exists() and not Path(file).is_fifo():
        consume(_require_examples(source, parser.parse_source(source, log_omissions=False)))
        return write_corrected_corpus(parser, file, {}, target.path, to)
    if reader and writer and parser.spans == "standard":  # a text stays whole, with its facts
        lines = _require_examples(source, reader.read(source))
        writer.write((_select_usable(d, parser.language, target) for _, d in lines), target)
    else:
        _write_records(parser, source, {}, target, to)
    warnings = target.warnings + source.omitted + source.unread
    return ConvertResult(target.path, name, to, dict(warnings.most_common()))


def write_corrected_corpus(
    parser: CorpusParser, path: PathLike, edits: Edits, output: Path, to: str | None
) -> ConvertResult:
    """By default in the format of `path`, as a copy that differs only where it is edited."""
    source, target = parser.open_source(path), Output(output)
    name = parser.select_format_name(source)
    file_format = parser.FORMATS.formats[name]
    # Corrected spans are standard, so they cannot go back among those of another convention.
    if to in (None, name) and parser.spans == "standard":
        edits = edits if file_format.stores_marks else _remove_marks(edits, target)
        file_format.rewrite(source, edits, target)
        to = name
    else:
        to = parser.FORMATS.check_writable_name(to or "records")
        _write_records(parser, source, edits, target, to)
    return ConvertResult(output, name, to, dict((+target.warnings).most_common()))


def _remove_marks(edits: Edits, output: Output) -> dict[int, list[Edit]]:
    """Only the edits that change a label remain."""
    marks = (e.mark if e.is_entity else NON_ENTITIES_KEY for own in edits.values() for e in own)
    output.warnings.update(f"`{mark}` marks" for mark in marks if mark)
    changes = {number: [e for e in own if e.is_change] for number, own in edits.items()}
    return {number: own for number, own in changes.items() if own}


def _write_records(
    parser: CorpusParser, source: Source, edits: Edits, output: Output, to: str
) -> None:
    line_number, write = 0, parser.FORMATS.formats[to].write

    def iter_records() -> Iterator[Record]:
        nonlocal line_number
        lines = _require_examples(source, parser.parse_source(source, log_omissions=False))
        for line_number, group in groupby(lines, itemgetter(0)):
            for index, (_, record) in enumerate(group):
                validate_record(record, parser.RECORDS.SCHEMA)
                own_edits = (e for e in edits.get(line_number, ()) if e.record_index == index)
                parser.RECORDS.edit_record(record, own_edits)
                yield record

    assert write
    try:
        write(iter_records(), output)
    except MalformedRecordError as error:
        raise InputError(f"{source.path}:{line_number}: {error}") from None


def _require_examples(source: Source, lines: Parsed[Any]) -> Iterator[tuple[int, Any]]:
    if not (remaining := peekable(iter_valid_records(source.path, lines))):
        causes = ["the file contains no examples", source.describe_omissions()]
        raise InputError(f"{source.path}: {'; '.join(filter(None, causes))}")
    yield from remaining


def _select_usable(document: Document, language: str | None, output: Output) -> Document:
    """With only its usable mentions, and with its facts in each direction in which they hold."""
    kept = [i for i, mention in enumerate(document.mentions) if document.is_usable(mention)]
    indices: dict[int | str, int] = {old: new for new, old in enumerate(kept)}
    directed = [fact for _, fact in document.list_directed_facts()]
    facts = [Fact(indices[h], indices[t], x) for h, t, x in directed if {h, t} <= indices.keys()]
    output.warnings["unusable mentions"] += len(document.mentions) - len(kept)
    output.warnings["relations without usable mentions"] += len(directed) - len(facts)
    metadata = ({"language": language} if language else {}) | document.metadata
    return replace(
        document.extract_range(0, len(document.text), kept), metadata=metadata, facts=facts
    )
