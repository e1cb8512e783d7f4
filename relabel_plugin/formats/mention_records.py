"""The record of typing and NER: a sentence and its mentions."""

from collections.abc import Iterable
from typing import Any

import msgspec
from more_itertools import always_iterable

from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats.edits import Edit
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.io.records import Record, validate_record
from relabel_plugin.text import spans
from relabel_plugin.text.language import DEFAULT_LANGUAGE, parse_language

OUTSIDE = "O"
NON_ENTITIES_KEY = "non_entities"  # lists the spans that a correction has removed or rejected


class MentionFields(msgspec.Struct, gc=False):
    start: int
    end: int
    labels: list[str] | str | None = None
    id: str | int | None = None
    name: str | None = None
    verified: bool = False
    span_text: str | None = None  # set by a reader if the file's own copy differs from the span


class MentionRecord(msgspec.Struct, gc=False):
    mentions: list[MentionFields]
    tokens: list[str] | None = None
    text: str | None = None
    language: Any = None


SCHEMA = MentionRecord


def check_mentions(sentence: MentionRecord) -> list[MentionFields | InvalidExampleError]:
    """Each mention, with a standard span into the sentence's tokens or text, or its error."""
    tokens_or_text = spans.select_tokens_or_text(sentence.tokens, sentence.text)
    if isinstance(tokens_or_text, str):
        given = [(m.start, m.end, m.name) for m in sentence.mentions]
        _set_spans(sentence.mentions, spans.resolve_offsets(tokens_or_text, given))
    mentions: list[MentionFields | InvalidExampleError] = []
    for mention in sentence.mentions:
        try:
            spans.check_span(tokens_or_text, (mention.start, mention.end), mention.name)
            if mention.span_text is not None:
                detail = f"{[mention.start, mention.end]} should be {mention.span_text!r}"
                raise InvalidExampleError("span does not cover its text", detail)
            mentions.append(mention)
        except InvalidExampleError as error:
            mentions.append(error)
    return mentions


def parse_record(
    record: Record, default_language: str = DEFAULT_LANGUAGE
) -> tuple[list[str], list[MentionFields | InvalidExampleError]]:
    """The record's tokens, and each mention with a token span, or its error."""
    sentence = validate_record(record, MentionRecord)
    mentions = check_mentions(sentence)
    if sentence.tokens is not None:
        return sentence.tokens, mentions
    valid = [mention for mention in mentions if isinstance(mention, MentionFields)]
    language = parse_language(sentence.language, default_language)
    tokens, token_spans = spans.tokenize_text(
        sentence.text or "", [(m.start, m.end) for m in valid], language
    )
    _set_spans(valid, token_spans)
    return tokens, mentions


def standardize_spans(record: Record, convention: str) -> None:
    sentence = validate_record(record, MentionRecord)
    tokens_or_text = spans.select_tokens_or_text(sentence.tokens, sentence.text)
    given = [(m.start, m.end) for m in sentence.mentions]
    shifted = spans.shift_spans(tokens_or_text, given, convention)
    if convention == "characters" and sentence.tokens is not None:
        record["tokens"], shifted = spans.split_on_spaces(" ".join(sentence.tokens), shifted)
    for mention, span in zip(record["mentions"], shifted, strict=True):
        mention["start"], mention["end"] = span


def list_annotations(record: Record) -> list[Record]:
    """The mentions, then the verified non-entities: what an `Edit.mention_index` indexes."""
    others = value if isinstance(value := record.get(NON_ENTITIES_KEY), list) else ()
    return record["mentions"] + [x for x in others if isinstance(x, dict) and x.get("verified")]


def get_original_labels(record: Record, edit: Edit) -> tuple[str, ...]:
    annotation = {} if edit.mention_index is None else list_annotations(record)[edit.mention_index]
    return select_terminal_labels(map(str, always_iterable(annotation.get("original_labels"))))


def edit_record(record: Record, edits: Iterable[Edit]) -> None:
    """Each edited mention keeps its first labels as `original_labels`."""
    given, mention_count = list_annotations(record), len(record["mentions"])
    moves: dict[str, list[Record]] = {}  # by the key of the list that they join
    for edit in edits:
        if (index := edit.mention_index) is None:
            annotation = {"start": edit.span[0], "end": edit.span[1], "labels": [OUTSIDE]}
        else:
            annotation = given[index]
        annotation.setdefault("original_labels", annotation["labels"])
        annotation["labels"] = edit.list_labels() or annotation["labels"]
        edit.write_mark(annotation)
        if index is None or edit.is_entity != (index < mention_count):
            key = "mentions" if edit.is_entity else NON_ENTITIES_KEY
            moves.setdefault(key, []).append(annotation)
    moved_ids = {id(annotation) for group in moves.values() for annotation in group}
    for key in ("mentions", NON_ENTITIES_KEY) if moves else ():
        kept = [annotation for annotation in record.get(key, ()) if id(annotation) not in moved_ids]
        if key in moves:
            record[key] = sorted(kept + moves[key], key=lambda annotation: int(annotation["start"]))
        elif key in record:
            record[key] = kept


def _set_spans(mentions: list[MentionFields], new_spans: list[spans.Span]) -> None:
    for mention, span in zip(mentions, new_spans, strict=True):
        mention.start, mention.end = span
