"""Mention records on their way to a file: validation, and what a correction changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from more_itertools import always_iterable

from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats.base import Losses, count_lost_keys
from relabel_plugin.formats.document import (
    RECORD_KEYS,
    Annotation,
    Document,
    find_token_span,
    join_tokens,
)
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.formats.mention_records import Sentence, check_mentions
from relabel_plugin.io.records import Record, omit_keys, validate_record


def make_annotation(mention: Record) -> Annotation:
    """In the units of its record."""
    labels = list(always_iterable(mention.get("labels")))
    extra = omit_keys(mention, ("start", "end", "labels"))
    return Annotation(int(mention["start"]), int(mention["end"]), labels, extra)


def make_document(record: Record, losses: Losses) -> Document:
    """Mentions with an unusable span or no label are counted and omitted."""
    sentence = validate_record(record, Sentence)
    document = Document(sentence.text or "", [], metadata=omit_keys(record, RECORD_KEYS))
    count_lost_non_entities(losses, record)
    if sentence.tokens is not None:
        document.text, document.token_spans = join_tokens(sentence.tokens, sentence.text)
    for given, mention in zip(record["mentions"], check_mentions(sentence), strict=True):
        if isinstance(mention, InvalidExampleError):
            losses[f"unusable mentions ({mention.cause})"] += 1
        elif not mention.labels:
            losses["unusable mentions (no label)"] += 1
        else:
            annotation = make_annotation(given | {"start": mention.start, "end": mention.end})
            document.mentions.append(to_character_offsets(annotation, document))
    return document


def count_lost_non_entities(losses: Losses, record: Record) -> None:
    """NER's record of the spans that a correction has removed or rejected."""
    if isinstance(spans := record.get("non_entities"), list):
        losses["`non_entities` marks"] += len(spans)


def to_character_offsets(mention: Annotation, document: Document, base: int = 0) -> Annotation:
    """`mention` is in the units of the record of `document`, which starts at `base`."""
    start, end = mention.start, mention.end
    if document.token_spans is not None:
        start, end = document.token_spans[start][0], document.token_spans[end - 1][1]
    return Annotation(base + start, base + end, mention.labels, mention.extra)


def iter_tokenized(
    records: Iterable[Record], losses: Losses
) -> Iterator[tuple[list[str], list[Annotation], Record]]:
    """For a format of tokens: each record's tokens, its mentions by token, and its other keys."""
    for record in records:
        document = make_document(record, losses)
        token_spans = document.tokenize()
        tokens = [document.text[start:end] for start, end in token_spans]
        losses["texts whose spacing is not kept"] += " ".join(tokens) != document.text
        for mention in document.mentions:
            count_lost_keys(losses, mention.extra)
            mention.start, mention.end = find_token_span(token_spans, mention.start, mention.end)
        yield tokens, document.mentions, document.metadata


def select_disjoint(mentions: Iterable[Annotation], losses: Losses) -> list[Annotation]:
    """In text order. Of overlapping mentions the first is kept, and of nested ones the outer."""
    selected: list[Annotation] = []
    for mention in sorted(mentions, key=lambda m: (m.start, -m.end)):
        if selected and mention.start < selected[-1].end:
            losses["overlapping mentions"] += 1
        else:
            selected.append(mention)
    return selected


def get_mention_key(mention: Annotation) -> tuple[int, int, frozenset[str]]:
    return mention.start, mention.end, frozenset(select_terminal_labels(mention.labels))


def diff_mentions(
    old: Sequence[Annotation], new: Sequence[Annotation]
) -> tuple[dict[int, Annotation | None], list[Annotation]]:
    """By index into `old`, what is retyped, resized or removed (`None`); and what is added."""
    indices_by_key = defaultdict(list)
    for index in reversed(range(len(old))):
        indices_by_key[get_mention_key(old[index])].append(index)
    added = []
    for mention in new:
        if indices := indices_by_key.get(get_mention_key(mention)):
            indices.pop()
        else:
            added.append(mention)
    changes: dict[int, Annotation | None] = dict.fromkeys(
        sorted(index for indices in indices_by_key.values() for index in indices)
    )
    for is_match in (_has_same_span, _overlaps):
        for index in [index for index, change in changes.items() if change is None]:
            if match := next((m for m in added if is_match(old[index], m)), None):
                changes[index] = added.pop(added.index(match))
    return changes, added


def _has_same_span(first: Annotation, second: Annotation) -> bool:
    return (first.start, first.end) == (second.start, second.end)


def _overlaps(first: Annotation, second: Annotation) -> bool:
    return first.start < second.end and second.start < first.end
