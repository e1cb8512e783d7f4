"""What a decision is about, and how it is found again in a changed document."""

import hashlib
import json
import re
from typing import Literal, Self

import msgspec

from relabel_plugin.errors import InputError

Span = tuple[int, int]  # in characters
Quote = tuple[str, str, str]  # the text before a span in its sentence, its own, and that after it
Kind = Literal["fact", "entity", "link", "merge", "split"]

SPAN_COUNTS = {"fact": 2, "entity": 1, "link": 1, "merge": 2, "split": 1}
_MAX_CONTEXT_LENGTH = 300
_SENTENCE_END = re.compile(r"(?<=\w{3}|.[^\w\s]{2})[.!?](?:\s+|$)|[\u3002\uff01\uff1f]|\n\s*\n")


class Subject(msgspec.Struct, frozen=True, array_like=True):
    kind: Kind
    document: str
    spans: tuple[Span, ...]
    relation: str | None = None  # of a fact

    @classmethod
    def from_id(cls, item_id: str) -> Self:
        try:
            return msgspec.json.decode(item_id, type=cls)
        except (msgspec.DecodeError, TypeError):
            raise InputError(f"{item_id!r} is not the id of an item") from None

    @property
    def id(self) -> str:
        return json.dumps(msgspec.to_builtins(self), ensure_ascii=False, separators=(",", ":"))


def compute_text_digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def find_context(text: str, span: Span) -> Span:
    """About the sentence of `span`. It needs no tokenizer, so it is the same in any release."""
    start, end = max(span[0] - _MAX_CONTEXT_LENGTH, 0), span[1] + _MAX_CONTEXT_LENGTH
    start = max(
        (match.end() for match in _SENTENCE_END.finditer(text, start, span[0])), default=start
    )
    match = _SENTENCE_END.search(text, span[1], end)
    return start, span[1] + len(text[span[1] : match.end() if match else end].rstrip())


def make_quote(text: str, span: Span) -> Quote:
    start, end = find_context(text, span)
    return text[start : span[0]], text[slice(*span)], text[span[1] : end]


def locate_quote(text: str, quote: Quote, old_span: Span) -> Span | None:
    """The occurrence that is nearest to `old_span`. Whitespace may differ."""
    prefix, name, suffix = (r"\s+".join(map(re.escape, part.split())) for part in quote)
    pattern = (rf"{prefix}\s*" if prefix else "") + rf"({name})\s*{suffix}"
    spans = (match.span(1) for match in re.finditer(pattern, text))
    return min(spans, key=lambda span: abs(span[0] - old_span[0]), default=None)
