"""`relabel convert`, and writing a corrected corpus in its own format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from more_itertools import peekable

from relabel_plugin.corpus.parser import CorpusParser
from relabel_plugin.errors import InputError, MalformedRecordError, check_choice
from relabel_plugin.formats.base import FileFormat, Item, Losses
from relabel_plugin.formats.document import Document, Relation
from relabel_plugin.formats.source import Source
from relabel_plugin.io.files import PathLike, check_output_path
from relabel_plugin.io.records import Record, iter_valid_records
from relabel_plugin.tasks.task import get_task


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
    to = _check_output_format(parser, to)
    source, losses = parser.open_source(file), Losses()
    name = parser.select_format_name(source)
    origin, target = parser.FORMATS.formats[name], parser.FORMATS.formats[to]
    is_same_container = (source.container == "parquet") == (Path(output).suffix == ".parquet")
    is_copy = to == name != "records" and is_same_container and parser.language is None
    if is_copy and Path(file).exists() and not Path(file).is_fifo():
        lines = iter_valid_records(file, parser.parse_source(source, log_omissions=False))
        records = iter([record for _, record in _require_examples(source, lines)])
        return write_corrected_corpus(parser, file, records, Path(output), to)
    if origin.documents and target.documents and parser.spans == "standard":
        documents = _iter_whole_documents(origin, source, parser.language, losses)
        target.documents.write(documents, Path(output), losses)
    else:
        lines = iter_valid_records(file, parser.parse_source(source, log_omissions=False))
        _write_records(parser, target, source, lines, Path(output), losses)
    losses += source.omitted + source.unread
    return ConvertResult(Path(output), name, to, dict(losses.most_common()))


def write_corrected_corpus(
    parser: CorpusParser, path: PathLike, records: Iterator[Record], output: Path, to: str | None
) -> ConvertResult:
    """`records` has one corrected record for each that `parser` reads from `path`."""
    source, losses = parser.open_source(path), Losses()
    name = parser.select_format_name(source)
    rewrite = parser.FORMATS.formats[name].rewrite
    # Corrected spans are standard, so they cannot go back among those of another convention.
    if rewrite and to in (None, name) and parser.spans == "standard":
        rewrite(source, records, output, losses)
        return ConvertResult(output, name, name, dict((+losses).most_common()))
    to = _check_output_format(parser, to or "records")
    _write_records(
        parser, parser.FORMATS.formats[to], source, enumerate(records, 1), output, losses
    )
    return ConvertResult(output, name, to, dict((+losses).most_common()))


def _check_output_format(parser: CorpusParser, name: str) -> str:
    formats = parser.FORMATS
    return check_choice("format", formats.aliases.get(name, name), formats.list_writable_names())


def _write_records(
    parser: CorpusParser,
    target: FileFormat,
    source: Source,
    lines: Iterable[tuple[int, Record]],
    output: Path,
    losses: Losses,
) -> None:
    line_number = 0

    def iter_records() -> Iterator[Record]:
        nonlocal line_number
        for line_number, record in _require_examples(source, lines):  # noqa: B007  (read below)
            parser.validate_record(record)
            yield record

    assert target.write
    try:
        target.write(iter_records(), output, losses)
    except MalformedRecordError as error:
        raise InputError(f"{source.path}:{line_number}: {error}") from None


def _require_examples(source: Source, items: Iterable[Item]) -> Iterator[Item]:
    if not (remaining := peekable(items)):
        causes = ["the file contains no examples", source.describe_omissions()]
        raise InputError(f"{source.path}: {'; '.join(filter(None, causes))}")
    yield from remaining


def _iter_whole_documents(
    origin: FileFormat, source: Source, language: str | None, losses: Losses
) -> Iterator[Document]:
    """Between two document formats, a text stays whole and keeps both mentions and relations."""
    document: Any
    documents = iter_valid_records(source.path, origin.documents.read(source))
    for _, document in _require_examples(source, documents):
        kept = [i for i, mention in enumerate(document.mentions) if document.is_usable(mention)]
        indices = {old: new for new, old in enumerate(kept)}
        directed = document.list_directed_relations()
        relations = [
            Relation(indices[head], indices[tail], label)
            for _, (head, tail, label) in directed
            if head in indices and tail in indices
        ]
        losses["unusable mentions"] += len(document.mentions) - len(kept)
        losses["relations without usable mentions"] += len(directed) - len(relations)
        metadata = ({"language": language} if language else {}) | document.metadata
        mentions = [document.mentions[index] for index in kept]
        yield Document(document.text, mentions, relations, metadata, document.token_spans)
