"""Hugging Face datasets for token classification, as JSON lines or Parquet."""

from collections.abc import Iterable

from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.formats.base import RecordFormat
from relabel_plugin.formats.class_labels import TAG_COLUMNS, ClassLabels
from relabel_plugin.formats.edits import Edit, Edits
from relabel_plugin.formats.mention_documents import RECORD_KEYS, iter_tokenized
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.formats.tags import TagScheme, decode_tags, has_prefixed_tag, is_valid_tag
from relabel_plugin.io.records import Parsed, Record, omit_keys

_TOKEN_COLUMNS = ("tokens", "words")


class _Dataset:
    def __init__(self, source: Source) -> None:
        if (columns := _find_columns(source)) is None:
            expected = source.tag_column or "ner_tags"
            raise InputError(f"{source.path}: expected the columns `tokens` and `{expected}`")
        self.token_column, self.tag_column = columns
        tag_lists = (row.get(self.tag_column) for row in source.sample_objects)
        sample = [tag for tags in tag_lists if isinstance(tags, list) for tag in tags]
        self.labels = ClassLabels(source, self.tag_column)
        if any(isinstance(tag, int) for tag in sample) and not self.labels.names:
            raise InputError(
                f"{source.path}: `{self.tag_column}` holds integers; give their names with "
                "--tag-names O,B-PER,..., or put the dataset's dataset_info.json beside the file"
            )
        names = (str(self.labels.decode(tag)) for tag in sample)
        self._has_prefixes = has_prefixed_tag(names)

    def get_tags(self, row: Record) -> list[str]:
        tokens, tags = row.get(self.token_column), row.get(self.tag_column)
        if not (isinstance(tokens, list) and isinstance(tags, list) and len(tokens) == len(tags)):
            raise MalformedRecordError(
                f"`{self.token_column}` and `{self.tag_column}` must be lists of equal length"
            )
        names = list(map(self.labels.decode, tags))
        for tag, name in zip(tags, names, strict=True):
            if not (name and isinstance(name, str)):
                raise MalformedRecordError(f"the tag {tag!r} has no name")
            if not is_valid_tag(name, self._has_prefixes):
                raise MalformedRecordError(f"{name!r} is not a tag such as O, B-PER or I-PER")
        return names

    def make_records(self, row: Record) -> list[Record]:
        mentions = decode_tags(self.get_tags(row))
        metadata = omit_keys(row, (RECORD_KEYS - {"text"}) | {self.token_column, self.tag_column})
        return [metadata | {"tokens": row[self.token_column], "mentions": mentions}]


def _find_columns(source: Source) -> tuple[str, str] | None:
    tag_columns = [source.tag_column] if source.tag_column else TAG_COLUMNS
    pairs = ((tokens, tags) for tokens in _TOKEN_COLUMNS for tags in tag_columns)
    return next((pair for pair in pairs if source.sample_keys.issuperset(pair)), None)


def _read(source: Source) -> Parsed[Record]:
    return source.parse_objects(_Dataset(source).make_records)


def _write(records: Iterable[Record], output: Output) -> None:
    """The tags are strings. Integers would differ between the files of one dataset."""
    scheme = TagScheme()
    rows = (
        metadata | {"tokens": tokens, "ner_tags": scheme.encode(mentions, len(tokens), output)}
        for tokens, mentions, metadata in iter_tokenized(records, output)
    )
    output.write_objects(rows)


def _rewrite(source: Source, edits: Edits, output: Output) -> None:
    dataset = _Dataset(source)
    rows = (row for _, row in source.read_objects() if isinstance(row, dict))
    scheme = TagScheme.from_sentences(map(dataset.get_tags, rows))

    def edit_row(row: Record, edits: list[Edit], output: Output) -> None:
        tags = scheme.edit_tags(dataset.get_tags(row), edits, output)
        row[dataset.tag_column] = dataset.labels.encode(tags, row[dataset.tag_column], output)

    output.rewrite_objects(source, edits, edit_row)


def _detect(source: Source) -> bool:
    """Prodigy's `tokens` are objects."""
    columns = _find_columns(source)
    token_lists = (row.get(columns[0]) for row in source.sample_objects) if columns else ()
    return any(
        tokens and isinstance(tokens, list) and isinstance(tokens[0], str) for tokens in token_lists
    )


FORMAT = RecordFormat(_detect, _read, _write, _rewrite)
