"""A text, with its sentences, mentions, entities and facts at character offsets."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

from relabel_plugin.text import spans
from relabel_plugin.text.language import infer_text_language, parse_language
from relabel_plugin.text.offsets import OffsetMap, Span, detect_offset_map
from relabel_plugin.text.segmentation import find_sentence_offsets

_STANDARD_OFFSETS = OffsetMap("", "standard")


@dataclass
class Mention:
    start: int
    end: int
    labels: list[str]
    metadata: dict[str, Any] = field(default_factory=dict)  # mentions with one `entity` corefer


class Fact(NamedTuple):
    head: int | str  # an index into `mentions`, or the id of an entity that has no mention
    tail: int | str
    label: str


@dataclass
class Document:
    id: str | int  # a record's `id`; for raw text without one, the file's path or PATH:LINE
    text: str
    metadata: dict[str, Any]  # a record's other keys
    error: str | None = None  # names the file, the line and the cause; `text` is then empty
    is_extracted: bool = False  # whether `text` is not the content of the file, as for a PDF
    page_starts: tuple[int, ...] = ()  # in `text`, for a PDF
    _: KW_ONLY
    mentions: list[Mention] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    token_spans: list[Span] | None = None  # if the file defines the tokens
    sentence_starts: list[int] | None = None  # likewise
    offset_map: OffsetMap = _STANDARD_OFFSETS  # how the file counts characters
    symmetric_labels: Container[str] = ()  # of the facts that hold in both directions
    entity_parts: dict[str, list[str]] = field(default_factory=dict)  # of a composite entity
    has_document_facts: bool = False  # whether the pairs in different sentences are annotated too

    def get_page_field(self, offset: int) -> dict[str, int]:
        """The number of the page that has this character, as a key for a record, if it has one."""
        return {"page": bisect_right(self.page_starts, offset)} if self.page_starts else {}

    def get_name(self, mention: Mention) -> str:
        return self.text[mention.start : mention.end]

    def get_entity(self, argument: int | str) -> int | str:
        """The id of the entity that a fact's head or tail refers to or, without one, `argument`."""
        if isinstance(argument, str):
            return argument
        return self.mentions[argument].metadata.get("entity", argument)

    def get_file_offsets(self, mention: Mention) -> Span:
        return self.offset_map.to_offset(mention.start), self.offset_map.to_offset(mention.end)

    def resolve_offsets(self, names: Sequence[str | None], known: OffsetMap | None = None) -> Self:
        """Convert the file's offsets to indices, given the text that each mention should cover."""
        given = [(m.start, m.end, name) for m, name in zip(self.mentions, names, strict=True)]
        self.offset_map = known or detect_offset_map(self.text, given)
        for mention, name in zip(self.mentions, names, strict=True):
            mention.start, mention.end = map(self.offset_map.to_index, (mention.start, mention.end))
            covered = self.get_name(mention)
            if name is not None and name != covered and not spans.has_same_letters(name, covered):
                mention.metadata["span_text"] = name
        return self

    def is_usable(self, mention: Mention) -> bool:
        is_in_range = 0 <= mention.start < mention.end <= len(self.text)
        has_text = is_in_range and not self.get_name(mention).isspace()
        return has_text and "span_text" not in mention.metadata

    def list_directed_facts(self) -> list[tuple[int, Fact]]:
        """Each fact with its index, then the reverse of each symmetric one."""
        given = set(self.facts)
        return [*enumerate(self.facts)] + [
            (index, reverse)
            for index, (head, tail, label) in enumerate(self.facts)
            if label in self.symmetric_labels and (reverse := Fact(tail, head, label)) not in given
        ]

    def tokenize(self) -> list[Span]:
        """The file's tokens, or the tokenizer's, split at the boundaries of the mentions."""
        if self.token_spans is not None:
            return self.token_spans
        boundaries = [(mention.start, mention.end) for mention in self.mentions]
        tokens, _ = spans.tokenize_with_spans(self.text, boundaries, self._get_language(), True)
        return tokens.offsets

    def find_sentence_starts(self) -> list[int]:
        """The first is 0, and none is inside a mention or a token."""
        starts = self.sentence_starts or find_sentence_offsets(self.text, self._get_language())
        return self.select_boundaries(starts)

    def select_boundaries(self, indices: Iterable[int]) -> list[int]:
        """0, then those of the ascending `indices` at which the text can be cut."""
        atoms = [(m.start, m.end) for m in self.mentions if self.is_usable(m)]
        atoms += self.token_spans or ()
        starts, ends = sorted(s for s, _ in atoms), sorted(e for _, e in atoms)
        inner = (index for index in indices if 0 < index < len(self.text))
        return [0, *(i for i in inner if bisect_left(starts, i) == bisect_right(ends, i))]

    def extract_range(self, start: int, end: int, mention_indices: Iterable[int]) -> "Document":
        """The part of the text from `start` to `end`, with these mentions and no facts."""
        mentions = [self.mentions[index] for index in mention_indices]
        mentions = [replace(m, start=m.start - start, end=m.end - start) for m in mentions]
        metadata = self.metadata | ({"offset": start} if end - start < len(self.text) else {})
        if (tokens := self.token_spans) is not None:
            tokens = tokens[slice(*find_token_span(tokens, start, end))]
            tokens = [(first - start, last - start) for first, last in tokens]
        text = self.text[start:end]
        return Document(self.id, text, metadata, mentions=mentions, token_spans=tokens)

    def _get_language(self) -> str:
        return parse_language(self.metadata.get("language"), infer_text_language(self.text))


def join_tokens(tokens: Sequence[str], text: str | None = None) -> tuple[str, list[Span]]:
    """`text` if it consists of `tokens`, else those joined by spaces; and their spans in it."""
    if text is not None and (located := spans.locate_tokens(text, tokens)) is not None:
        return text, located
    token_spans, start = [], 0
    for token in tokens:
        token_spans.append((start, start + len(token)))
        start += len(token) + 1
    return " ".join(tokens), token_spans


def find_token_span(token_spans: Sequence[Span], start: int, end: int) -> Span:
    """The range of the tokens that overlap these characters."""
    first = bisect_right(token_spans, start, key=lambda span: span[1])
    return first, bisect_left(token_spans, end, key=lambda span: span[0])
