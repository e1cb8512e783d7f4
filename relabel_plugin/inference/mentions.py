"""The mentions of a sentence, from a table of names, a NER model, a typing model and rules."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.linker import Linker
from relabel_plugin.kb.name_matcher import MatchedSentence
from relabel_plugin.text.spans import Span
from relabel_plugin.text.values import Value, find_dates, find_numbers

SCORE_DECIMALS = 4
UNTYPED_LABEL = "UNTYPED"  # the class of a NER model for the names that have no type

_select_terminal_types = lru_cache(maxsize=4096)(select_terminal_labels)


@dataclass(slots=True)
class TokenMention:
    start: int  # into the tokens of its sentence
    end: int
    type: str | None
    score: float
    kb_ids: tuple[str, ...] = ()  # the table's entities that have this name
    kb_types: tuple[str, ...] = ()
    kb_names: tuple[str, ...] = ()  # those that match its text or its value
    predicted_type: str | None = None  # if the NER model has found this span
    fine_type: str | None = None  # from the typing model
    fine_type_score: float | None = None
    value: Value | None = None  # of a date or a number
    entity: int = -1  # shared by the mentions of one entity in the document

    @classmethod
    def from_ids(cls, start: int, end: int, ids: tuple[str, ...], kb: KnowledgeBase) -> Self:
        types = get_terminal_types(ids, kb)
        return cls(start, end, types[0] if types else None, 1.0, ids, types)

    def get_type(self) -> str | None:
        return self.fine_type or self.type

    def get_all_types(self) -> frozenset[str]:
        return frozenset(filter(None, (self.type, self.fine_type, *self.kb_types)))


@dataclass(slots=True)
class TokenizedSentence:
    text: str  # of the whole document
    tokens: list[str]
    offsets: list[Span]  # of each token in `text`
    mentions: list[TokenMention]  # sorted and disjoint

    @classmethod
    def from_matches(cls, text: str, matched: MatchedSentence, kb: KnowledgeBase) -> Self:
        mentions = []
        for match in matched.mentions:
            mentions.append(TokenMention.from_ids(match.start, match.end, match.entity_key, kb))
            mentions[-1].kb_names = match.span.names
        return cls(text, matched.tokens, matched.offsets, mentions)

    def get_name(self, start: int, end: int) -> str:
        """The tokens of a span, with one space wherever the text separates them."""
        if end - start == 1:
            return self.tokens[start]
        return MatchedSentence(self.tokens, self.offsets, []).get_text(start, end)

    def add_mentions(self, mentions: Sequence[TokenMention]) -> None:
        """Of overlapping mentions the longer is kept, and of equally long ones the earlier."""
        if not mentions:
            return
        covered: set[int] = set()
        selected = []
        for mention in sorted([*self.mentions, *mentions], key=lambda m: m.start - m.end):
            if covered.isdisjoint(indices := range(mention.start, mention.end)):
                covered.update(indices)
                selected.append(mention)
        self.mentions = sorted(selected, key=lambda mention: mention.start)

    def split_token(self, offset: int) -> int:
        """Make a token start at the character `offset`, if one spans it. Returns its index."""
        index = bisect_right(self.offsets, offset, key=lambda span: span[1])
        if index == len(self.offsets) or (start := self.offsets[index][0]) >= offset:
            return index
        end = self.offsets[index][1]
        self.tokens[index : index + 1] = self.text[start:offset], self.text[offset:end]
        self.offsets[index : index + 1] = (start, offset), (offset, end)
        for mention in self.mentions:
            mention.start += mention.start > index
            mention.end += mention.end > index
        return index + 1

    def locate_tokens(self, start: int, end: int) -> Record:
        """The character offsets and the source text of a token span."""
        first, last = self.offsets[start][0], self.offsets[end - 1][1]
        return {"start": first, "end": last, "text": self.text[first:last]}

    def serialize_mention(self, mention: TokenMention, has_table: bool) -> Record:
        record = self.locate_tokens(mention.start, mention.end)
        record["type"], record["score"] = mention.get_type(), round(mention.score, SCORE_DECIMALS)
        if mention.fine_type_score is not None:
            record["type_score"] = round(mention.fine_type_score, SCORE_DECIMALS)
        if has_table:
            record["kb_ids"] = list(mention.kb_ids)
        record["entity"] = mention.entity
        if mention.value is not None:
            record["value"] = mention.value
        return record


def get_terminal_types(ids: Sequence[str], kb: KnowledgeBase) -> tuple[str, ...]:
    return _select_terminal_types(kb.get_types(ids))


def fold_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def add_values(sentence: TokenizedSentence, linker: Linker, adds_unlisted_numbers: bool) -> None:
    """Add dates and numbers, if the table has such a type. They replace its matches by spelling."""
    base, language = sentence.offsets[0][0], linker.language
    text = sentence.text[base : sentence.offsets[-1][1]]
    spans = []
    if "date" in linker.value_types:
        spans += [(span, linker.value_types["date"]) for span in find_dates(text, language)]
    if "number" in linker.value_types:
        numbers = find_numbers(text, language)
        numbers = (n for n in numbers if adds_unlisted_numbers or linker.link_value(n.value))
        spans += [(span, linker.value_types["number"]) for span in numbers]
    # A span is valid if it starts in a token, as opposed to markup.
    spans = [item for item in spans if _is_in_token(sentence, base + item[0].start)]
    for offset in (offset for span, _ in spans for offset in span[:2]):
        sentence.split_token(base + offset)
    values = []
    for (first, last, value), label in spans:
        start, end = (bisect_left(sentence.offsets, (base + i, 0)) for i in (first, last))
        mention = TokenMention.from_ids(start, end, linker.link_value(value), linker.knowledge_base)
        mention.type, mention.value = mention.type or label, value
        mention.kb_names = linker.list_names(mention.kb_ids)
        values.append(mention)
    matches = [m for m in sentence.mentions if not linker.value_ids.issuperset(m.kb_ids)]
    sentence.mentions = []
    # `1963` is a year unless only the table's numbers have it.
    sentence.add_mentions([*sorted(values, key=lambda mention: not mention.kb_ids), *matches])


def add_predicted_mentions(sentence: TokenizedSentence, entities: Iterable[Any]) -> None:
    """A span that the table has too keeps its ids, and its type unless it has several or none."""
    by_span, added = {(m.start, m.end): m for m in sentence.mentions}, []
    for entity in entities:
        label = None if entity.type == UNTYPED_LABEL else entity.type
        if (mention := by_span.get((entity.start, entity.end))) is None:
            added.append(mention := TokenMention(entity.start, entity.end, label, entity.score))
        elif mention.value is None and (label in mention.kb_types or not mention.kb_types):
            mention.type = label
        mention.predicted_type = entity.type
    sentence.add_mentions(added)


def add_fine_types(sentences: Sequence[TokenizedSentence], predictor: Any) -> None:
    pairs = [(s, names) for s in sentences if (names := [m for m in s.mentions if m.value is None])]
    results = predictor.predict_many(
        {"tokens": s.tokens, "mentions": [{"start": m.start, "end": m.end} for m in mentions]}
        for s, mentions in pairs
    )
    for (_, mentions), typed_mentions in zip(pairs, results, strict=True):
        for mention, typed in zip(mentions, typed_mentions, strict=True):
            mention.fine_type, mention.fine_type_score = typed.type, typed.score


def _is_in_token(sentence: TokenizedSentence, offset: int) -> bool:
    index = bisect_right(sentence.offsets, offset, key=lambda span: span[0]) - 1
    return offset < sentence.offsets[index][1]
