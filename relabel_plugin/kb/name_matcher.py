"""Splitting raw text into sentences, and finding the names of a knowledge base in them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from relabel_plugin.kb.name_affixes import AffixSplitter
from relabel_plugin.kb.name_index import NameEntry, NameIndex
from relabel_plugin.text.entity_pairs import EntityMention
from relabel_plugin.text.language import DEFAULT_LANGUAGE, get_stop_words
from relabel_plugin.text.segmentation import Paragraph, iter_paragraphs, iter_sentence_ranges
from relabel_plugin.text.sentences import SentenceBoundaries
from relabel_plugin.text.spans import Span
from relabel_plugin.text.tokenization import load_tokenizer

Match = tuple[int, int, NameEntry]

# Some token boundaries are inside a word: `can|not`, `5|km`, and Latin letters in Chinese text.
_INSIDE_WORD = re.compile(r"(?<=[A-Za-z0-9])[A-Za-z0-9]")


class MatchedSentence(NamedTuple):
    tokens: list[str]
    offsets: list[Span]  # of each token, in characters of the text as it was given
    mentions: list[EntityMention]  # sorted and disjoint

    def get_offsets(self, start: int, end: int, base: int = 0) -> Span:
        """The character span of a token span. `base` is the text's offset in its document."""
        return base + self.offsets[start][0], base + self.offsets[end - 1][1]

    def get_text(self, start: int, end: int) -> str:
        """The tokens of a span, with one space wherever the text separates them."""
        offsets = self.offsets
        return self.tokens[start] + "".join(
            " " * (offsets[i][0] > offsets[i - 1][1]) + self.tokens[i]
            for i in range(start + 1, end)
        )


class NameMatcher:
    """Of overlapping matches, the longest is kept. `names` holds (name, entity id) pairs."""

    def __init__(
        self,
        names: Iterable[tuple[str, str]] = (),
        language: str = DEFAULT_LANGUAGE,
        ignore_case: bool = False,
    ) -> None:
        names, self._language, self._stop_words = list(names), language, get_stop_words(language)
        self._index = NameIndex(names, load_tokenizer(language), self._stop_words, ignore_case)
        self._affix_splitter = AffixSplitter((name for name, _ in names), self._index)

    def pop_case_mismatches(self) -> Counter[str]:
        """By name: its occurrences since the last call that only `ignore_case` would match."""
        counts, self._index.case_mismatches = self._index.case_mismatches, Counter()
        return counts

    def match_sentences(self, text: str) -> Iterator[MatchedSentence]:
        """A mention's `entity_key` is the tuple of all entity ids that have its name."""
        for paragraph in iter_paragraphs(text, self._language):
            self._affix_splitter.split_tokens(paragraph)
            yield from self._match_paragraph(paragraph)

    def _match_paragraph(self, paragraph: Paragraph) -> Iterator[MatchedSentence]:
        tokens, offsets, text, base = paragraph
        boundaries = SentenceBoundaries(text, tokens, offsets, self._stop_words)
        starts, matches = boundaries.starts, self._find_matches(text, tokens, offsets, boundaries)
        offsets = [(start + base, end + base) for start, end in offsets] if base else offsets
        for _, last, _ in matches:  # the period of `korva inc.` does not end the sentence
            if last in starts and tokens[last - 1] == "." and tokens[last][0].islower():
                starts.remove(last)
        ranges = iter_sentence_ranges(starts, [match[:2] for match in matches], len(tokens))
        matches.reverse()
        for first, last in ranges:
            sentence = MatchedSentence(tokens[first:last], offsets[first:last], [])
            while matches and matches[-1][1] <= last:
                match_start, match_end, entry = matches.pop()
                shift = len(sentence.tokens) - last  # also counts the periods that were split off
                _add_mention(sentence, match_start + shift, match_end + shift, entry)
            yield sentence

    def _find_matches(
        self, text: str, tokens: list[str], offsets: list[Span], boundaries: SentenceBoundaries
    ) -> list[Match]:
        matches, sentence_starts, item_starts = [], boundaries.starts, boundaries.item_starts
        covered: set[int] = set()
        for length, start, candidates in self._index.find_candidates(tokens):
            end = start + length
            if item_starts and not item_starts.isdisjoint(range(start + 1, end)):
                continue
            if start not in covered and end - 1 not in covered:  # earlier matches are no shorter
                entry = self._index.select_entry(candidates, tokens, start, end, sentence_starts)
                if entry and _is_whole_word(text, tokens, offsets, (start, end, entry)):
                    covered.update(range(start, end))
                    matches.append((start, end, entry))
        return sorted(matches)


def _is_whole_word(text: str, tokens: list[str], offsets: list[Span], match: Match) -> bool:
    start, end, entry = match
    if _INSIDE_WORD.match(text, offsets[start][0]) or _INSIDE_WORD.match(text, offsets[end - 1][1]):
        return False
    if end - start > 1:
        return True
    if tokens[start].isalpha():  # `Mass` is not `Mass.`
        return entry.names[0][-1] != "." or any(name[-1] != "." for name in entry.names)
    is_initial = len(tokens[start]) == 2 and tokens[start][1] == "."
    return not is_initial or tokens[start] in entry.names


def _add_mention(sentence: MatchedSentence, start: int, end: int, entry: NameEntry) -> None:
    """A final period that is not part of the name, as in `Aldric V.`, becomes its own token."""
    token, (first, last) = sentence.tokens[end - 1], sentence.offsets[end - 1]
    if token[-1] == "." and len(token) > 1 and not any(name[-1] == "." for name in entry.names):
        sentence.tokens[end - 1 : end] = token[:-1], "."
        sentence.offsets[end - 1 : end] = (first, last - 1), (last - 1, last)
    sentence.mentions.append(EntityMention(start, end, entry.entities, entry))
