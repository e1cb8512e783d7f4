"""The NER record: a typing record whose mentions are disjoint, and may be none."""

from typing import Any

import msgspec
import numpy as np

from relabel_plugin.corpus.arrays import select_disjoint
from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats import mention_records
from relabel_plugin.formats.mention_records import Mention
from relabel_plugin.io.records import Record, validate_record

NON_ENTITIES_KEY = "non_entities"  # lists the spans that a correction has removed


class _Holders(msgspec.Struct):
    mentions: list[dict[str, Any]]
    non_entities: list[dict[str, Any]] = []


def parse_record(
    record: Record,
) -> tuple[list[str], list[tuple[Record, Mention | InvalidExampleError]]]:
    """The tokens, and each mention or verified non-entity with its parse result.

    Of overlapping mentions, the longest is usable.
    """
    validate_record(record, _Holders)
    rejected = [holder for holder in record.get(NON_ENTITIES_KEY, ()) if holder.get("verified")]
    holders = [*record["mentions"], *rejected]
    tokens, results = mention_records.parse_record(record | {"mentions": holders})
    valid = {i: (m.start, m.end) for i, m in enumerate(results) if isinstance(m, Mention)}
    indices = [index for index in valid if index < len(record["mentions"])]
    ranges = np.array([valid[index] for index in indices], np.int64).reshape(-1, 2)
    kept = {indices[i] for i in select_disjoint(ranges, np.diff(ranges)[:, 0]).tolist()}
    spans = {valid[index] for index in kept}
    for index, span in valid.items():
        is_rejected = index >= len(record["mentions"]) and span not in spans
        if index not in kept and not is_rejected:
            results[index] = InvalidExampleError("span overlaps another mention", str(list(span)))
        spans.add(span)
    return tokens, list(zip(holders, results, strict=True))
