"""The entity mentions of sentences, from a table of names, a NER model and a typing model."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from relabel_plugin.corpus.arrays import select_disjoint
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.name_matcher import MatchedSentence
from relabel_plugin.text.spans import Span
from relabel_plugin.text.values import Value

SCORE_DECIMALS = 4

_select_terminal_types = lru_cache(maxsize=4096)(select_terminal_labels)


@dataclass(slots=True)
class TokenMention:
    start: int  # into the tokens of its sentence
    end: int
    type: str | None
    score: float
    kb_ids: tuple[str, ...] = ()  # the table's entities that have this name
    kb_types: tuple[str, ...] = ()
    fine_type: str | None = None  # from the typing model
    fine_type_score: float | None = None
    value: Value | None = None  # of a date or a number
    entity: int = -1  # shared by the mentions of one entity in the document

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
    def from_matches(
        cls, text: str, matched: MatchedSentence, kb: KnowledgeBase
    ) -> "TokenizedSentence":
        mentions = []
        for start, end, ids, *_ in matched.mentions:
            types = _select_terminal_types(kb.get_types(ids))
            mentions.append(TokenMention(start, end, types[0] if types else None, 1.0, ids, types))
        return cls(text, matched.tokens, matched.offsets, mentions)

    def locate_tokens(self, start: int, end: int) -> Record:
        """The character offsets and the source text of a token span."""
        first, last = self.offsets[start][0], self.offsets[end - 1][1]
        return {"start": first, "end": last, "text": self.text[first:last]}

    def get_entity_key(self, mention: TokenMention) -> str:
        """Equal for mentions of one entity: the table's ids or, without any, the folded name."""
        if mention.kb_ids:
            return "id:" + "|".join(sorted(mention.kb_ids))
        return "name:" + fold_name(" ".join(self.tokens[mention.start : mention.end]))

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


def fold_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def add_predicted_mentions(sentences: Sequence[TokenizedSentence], predictor: Any) -> None:
    results = predictor.predict_tokens([sentence.tokens for sentence in sentences])
    for sentence, entities in zip(sentences, results, strict=True):
        predicted = [TokenMention(e.start, e.end, e.type, e.score) for e in entities]
        sentence.mentions = merge_mentions(sentence.mentions, predicted)


def merge_mentions(
    matched: list[TokenMention], predicted: list[TokenMention]
) -> list[TokenMention]:
    """Of overlapping mentions, the longer is kept. A span that both found keeps the table's ids."""
    by_span = {(mention.start, mention.end): mention for mention in matched}
    for mention in predicted:
        match = by_span.setdefault((mention.start, mention.end), mention)
        if mention.type in match.kb_types or not match.kb_types:
            match.type = mention.type
    mentions, ranges = list(by_span.values()), np.array(list(by_span), np.int64).reshape(-1, 2)
    selected = [mentions[index] for index in select_disjoint(ranges, np.diff(ranges)[:, 0])]
    return sorted(selected, key=lambda mention: mention.start)


def add_fine_types(sentences: Sequence[TokenizedSentence], predictor: Any) -> None:
    sentences = [sentence for sentence in sentences if sentence.mentions]
    results = predictor.predict_many(
        {"tokens": s.tokens, "mentions": [{"start": m.start, "end": m.end} for m in s.mentions]}
        for s in sentences
    )
    for sentence, typed_mentions in zip(sentences, results, strict=True):
        for mention, typed in zip(sentence.mentions, typed_mentions, strict=True):
            mention.fine_type, mention.fine_type_score = typed.type, typed.score
