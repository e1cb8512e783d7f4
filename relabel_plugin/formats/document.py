"""A text with annotations at character offsets: what the document formats read and write."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import Losses
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, omit_keys
from relabel_plugin.text import format_1, spans
from relabel_plugin.text.language import infer_text_language, parse_language
from relabel_plugin.text.offsets import OffsetMap, detect_offset_map
from relabel_plugin.text.segmentation import find_sentence_offsets
from relabel_plugin.text.spans import Span

RECORD_KEYS = frozenset(
    "text tokens token mentions non_entities sentences h t relation verified".split()
)


@dataclass
class Annotation:
    start: int
    end: int
    labels: list[str]
    extra: Record = field(default_factory=dict)  # mentions with the same `entity` corefer

    def get_label(self, losses: Losses) -> str:
        """For a format with one label for a span. Of several, the first most specific is kept."""
        labels = select_terminal_labels(self.labels)
        losses["further labels of a mention"] += max(len(labels) - 1, 0)
        return labels[0] if labels else UNTYPED_LABEL


UNTYPED_LABEL = "ENTITY"


class Relation(NamedTuple):
    head: int | str  # an index into `mentions`, or the id of an entity that has no mention
    tail: int | str
    label: str


@dataclass
class Document:
    text: str
    mentions: list[Annotation]
    relations: list[Relation] = field(default_factory=list)
    metadata: Record = field(default_factory=dict)
    token_spans: list[Span] | None = None  # if the format defines the tokens
    sentence_starts: list[int] | None = None  # likewise
    offsets: OffsetMap = field(default_factory=lambda: OffsetMap("", "standard"))  # of the file
    symmetric_labels: Container[str] = ()  # of the relations that hold in both directions
    entity_parts: dict[str, list[str]] = field(default_factory=dict)  # of a composite `entity`
    has_document_facts: bool = False  # whether the pairs in different sentences are annotated too

    def resolve_offsets(
        self, names: Sequence[str | None], offsets: OffsetMap | None = None
    ) -> Self:
        """Convert the file's offsets to indices, given the text that each mention should cover."""
        given = [(m.start, m.end, name) for m, name in zip(self.mentions, names, strict=True)]
        self.offsets = offsets or detect_offset_map(self.text, given)
        for mention, name in zip(self.mentions, names, strict=True):
            mention.start, mention.end = map(self.offsets.to_index, (mention.start, mention.end))
            covered = self.text[mention.start : mention.end]
            if name is not None and name != covered and not spans.has_same_letters(name, covered):
                mention.extra["span_text"] = name
        return self

    def list_directed_relations(self) -> list[tuple[int, Relation]]:
        """Each relation with its index, then the reverse of each symmetric one."""
        given = set(self.relations)
        return [*enumerate(self.relations)] + [
            (index, reverse)
            for index, (head, tail, label) in enumerate(self.relations)
            if label in self.symmetric_labels
            and (reverse := Relation(tail, head, label)) not in given
        ]

    def is_usable(self, mention: Annotation) -> bool:
        is_in_range = 0 <= mention.start < mention.end <= len(self.text)
        has_text = is_in_range and not self.get_name(mention).isspace()
        return has_text and "span_text" not in mention.extra

    def get_name(self, mention: Annotation) -> str:
        return self.text[mention.start : mention.end]

    def tokenize(self) -> list[Span]:
        """The format's tokens, or the tokenizer's, split at the boundaries of the mentions."""
        if self.token_spans is not None:
            return self.token_spans
        boundaries = [(mention.start, mention.end) for mention in self.mentions]
        language = self._get_language()
        return spans.tokenize_with_spans(self.text, boundaries, language, True)[0].offsets

    def _get_language(self) -> str:
        return parse_language(self.metadata.get("language"), infer_text_language(self.text))

    def find_sentence_starts(self) -> list[int]:
        """The first is 0, and none is inside a mention or a token."""
        starts = self.sentence_starts or find_sentence_offsets(self.text, self._get_language())
        return [0, *self.select_boundaries(starts)]

    def find_passage_boundaries(self) -> list[int]:
        """Where a long text may be cut into records. Stored reviews quote those, so it is fixed."""
        starts = self.sentence_starts or format_1.find_sentence_offsets(self.text)
        return [0, *self.select_boundaries(starts)]

    def select_boundaries(self, indices: Iterable[int]) -> list[int]:
        """Those of the ascending `indices` at which the text can be cut."""
        atoms = [(m.start, m.end) for m in self.mentions if self.is_usable(m)]
        atoms += self.token_spans or ()
        starts, ends = sorted(s for s, _ in atoms), sorted(e for _, e in atoms)
        inner = (index for index in indices if 0 < index < len(self.text))
        return [index for index in inner if bisect_left(starts, index) == bisect_right(ends, index)]

    def extract_passage(self, start: int, end: int, mention_indices: Iterable[int]) -> "Document":
        mentions = [self.mentions[index] for index in mention_indices]
        mentions = [replace(m, start=m.start - start, end=m.end - start) for m in mentions]
        metadata = self.metadata | ({"offset": start} if end - start < len(self.text) else {})
        if (tokens := self.token_spans) is not None:
            tokens = tokens[slice(*find_token_span(tokens, start, end))]
            tokens = [(first - start, last - start) for first, last in tokens]
        return Document(self.text[start:end], mentions, [], metadata, tokens)

    def make_record(self) -> Record:
        record: Record = omit_keys(self.metadata, RECORD_KEYS) | {"text": self.text}
        if (tokens := self.token_spans) is not None:
            record["tokens"] = [self.text[start:end] for start, end in tokens]
            if " ".join(record["tokens"]) == self.text:
                del record["text"]
        record["mentions"] = []
        for m in self.mentions:
            start, end = find_token_span(tokens, m.start, m.end) if tokens else (m.start, m.end)
            record["mentions"].append({"start": start, "end": end, "labels": m.labels, **m.extra})
        return record


@dataclass
class Edits:
    """The corrections to `document`. The keys index its lists, and `None` removes an item."""

    document: Document
    mentions: dict[int, Annotation | None] = field(default_factory=dict)
    new_mentions: list[Annotation] = field(default_factory=list)
    relations: dict[int, str | None] = field(default_factory=dict)
    new_relations: list[Relation] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.mentions or self.new_mentions or self.relations or self.new_relations)


ParsedDocument = tuple[int, Document | MalformedRecordError]
EditSupplier = Callable[[Document], Edits]


@dataclass(frozen=True)
class DocumentFormat:
    """A format that every task can use through an adapter.

    write: takes documents whose mentions are all usable.
    rewrite: calls the `EditSupplier` on each document that `read` yields, in order.
    """

    detect: Callable[[Source], bool]
    read: Callable[[Source], Iterator[ParsedDocument]]
    write: Callable[[Iterable[Document], Path, Losses], None] | None
    rewrite: Callable[[Source, EditSupplier, Path, Losses], None] | None


def make_initial_edits(document: Document) -> Edits:
    """The edits that add all annotations to the bare text."""
    return Edits(document, new_mentions=document.mentions, new_relations=document.relations)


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
