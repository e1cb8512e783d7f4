"""This package's own records, as JSON lines, a JSON array or Parquet."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from relabel_plugin.formats import rewriting
from relabel_plugin.formats.base import FileFormat, Losses, parse_items
from relabel_plugin.formats.relation_records import expand_bag_record
from relabel_plugin.formats.source import Source
from relabel_plugin.io import parquet
from relabel_plugin.io.records import Record


def _write(records: Iterable[Record], output: Path, losses: Losses) -> None:
    rewriting.write_objects(output, records)


def _rewrite(source: Source, output: Path, update: Callable[[Record], None]) -> None:
    if source.container != "parquet":
        return rewriting.rewrite_objects(source, output, update)
    rows = list(parquet.read_rows(source.path))
    for row in rows:
        update(row)
    return parquet.write_rows(output, rows)  # a correction adds keys, and so changes the schema


def _fill_null_tokens(item: Record) -> list[Record]:
    """Some published files have null among their tokens. Spans count it as a token."""
    if isinstance(tokens := item.get("tokens"), list) and None in tokens:
        return [item | {"tokens": ["null" if token is None else token for token in tokens]}]
    return [item]


def _rewrite_mentions(source: Source, records: Iterator[Record], output: Path, _: Losses) -> None:
    def update(item: Record) -> None:
        [old] = _fill_null_tokens(item)
        _copy_changes(item, old, old | next(records))

    _rewrite(source, output, update)


def _rewrite_relations(source: Source, records: Iterator[Record], output: Path, _: Losses) -> None:
    def update(item: Record) -> None:
        old = expand_bag_record(item)
        new = [next(records) for _ in old]
        if old[0] is item:
            _copy_changes(item, dict(item), new[0])
            return
        # A bag stays on its line. A change that all its sentences share goes to the bag.
        changes = [_compute_changes(*pair) for pair in zip(old, new, strict=True)]
        for key in {key: None for change in changes for key in change}:
            is_shared = all(
                change.get(key, _SAME) == changes[0].get(key, _SAME) for change in changes
            )
            if is_shared and not any(key in sentence for sentence in item["sentences"]):
                _set_key(item, key, changes[0][key])
                continue
            for sentence, change in zip(item["sentences"], changes, strict=True):
                if key in change:
                    _set_key(sentence, key, change[key])

    _rewrite(source, output, update)


_SAME, _REMOVED = object(), object()


def _compute_changes(old: Record, new: Record) -> Record:
    changes = {key: value for key, value in new.items() if old.get(key, _REMOVED) != value}
    return changes | dict.fromkeys(old.keys() - new.keys(), _REMOVED)


def _copy_changes(target: Record, old: Record, new: Record) -> None:
    for key, value in _compute_changes(old, new).items():
        _set_key(target, key, value)


def _set_key(target: Record, key: str, value: object) -> None:
    if value is _REMOVED:
        target.pop(key, None)
    else:
        target[key] = value


MENTION_FORMAT = FileFormat(
    lambda source: any(isinstance(item.get("mentions"), list) for item in source.sample_objects),
    lambda source: parse_items(source.read_objects(), _fill_null_tokens),
    _write,
    _rewrite_mentions,
)
RELATION_FORMAT = FileFormat(
    lambda source: "h" in source.sample_keys,
    lambda source: parse_items(source.read_objects(), expand_bag_record),
    _write,
    _rewrite_relations,
)
