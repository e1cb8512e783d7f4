"""The record of typing and NER: a sentence and its mentions."""

from typing import Any

import msgspec

from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.io.records import Record, validate_record
from relabel_plugin.text import spans
from relabel_plugin.text.language import DEFAULT_LANGUAGE, parse_language


class Mention(msgspec.Struct, gc=False):
    start: int
    end: int
    labels: list[str] | str | None = None
    id: str | int | None = None
    name: str | None = None
    verified: bool = False
    span_text: str | None = None  # set by a reader if the file's own copy differs from the span


class Sentence(msgspec.Struct, gc=False):
    mentions: list[Mention]
    tokens: list[str] | None = None
    text: str | None = None
    language: Any = None


def check_mentions(sentence: Sentence) -> list[Mention | InvalidExampleError]:
    """Each mention, with a standard span into the sentence's tokens or text, or its error."""
    tokens_or_text = spans.select_tokens_or_text(sentence.tokens, sentence.text)
    if isinstance(tokens_or_text, str):
        given = [(m.start, m.end, m.name) for m in sentence.mentions]
        _set_spans(sentence.mentions, spans.resolve_offsets(tokens_or_text, given))
    mentions: list[Mention | InvalidExampleError] = []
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
) -> tuple[list[str], list[Mention | InvalidExampleError]]:
    """The record's tokens, and each mention with a token span, or its error."""
    sentence = validate_record(record, Sentence)
    mentions = check_mentions(sentence)
    if sentence.tokens is not None:
        return sentence.tokens, mentions
    valid = [mention for mention in mentions if isinstance(mention, Mention)]
    language = parse_language(sentence.language, default_language)
    tokens, token_spans = spans.tokenize_text(
        sentence.text or "", [(m.start, m.end) for m in valid], language
    )
    _set_spans(valid, token_spans)
    return tokens, mentions


def standardize_spans(record: Record, convention: str) -> None:
    sentence = validate_record(record, Sentence)
    tokens_or_text = spans.select_tokens_or_text(sentence.tokens, sentence.text)
    given = [(m.start, m.end) for m in sentence.mentions]
    shifted = spans.shift_spans(tokens_or_text, given, convention)
    if convention == "characters" and sentence.tokens is not None:
        record["tokens"], shifted = spans.split_on_spaces(" ".join(sentence.tokens), shifted)
    for mention, span in zip(record["mentions"], shifted, strict=True):
        mention["start"], mention["end"] = span


def _set_spans(mentions: list[Mention], new_spans: list[spans.Span]) -> None:
    for mention, span in zip(mentions, new_spans, strict=True):
        mention.start, mention.end = span
