"""Token boundaries that only the names of a knowledge base reveal."""

# ruff: noqa: RUF001

import re
from bisect import bisect_left
from collections.abc import Iterable

from relabel_plugin.kb.name_index import NameIndex
from relabel_plugin.text.markup import SOFT_HYPHEN
from relabel_plugin.text.segmentation import Paragraph
from relabel_plugin.text.tokenization import Token

_HYPHENATED_PAIR = re.compile(r"([^\W\d_]+)[-\u2010](?=([^\W\d_]+))")
_JOINED_WORD = re.compile(rf"(\w+){SOFT_HYPHEN}{{2,}}(\w+)")
_JOINED_LINE_BREAK = re.compile(f"{SOFT_HYPHEN}{SOFT_HYPHEN}+")
_ARABIC_OR_HEBREW_WORD = re.compile("[\u05d0-\u06ff]+")
_JOINED_OR_PREFIXED_WORD = re.compile(f"[{SOFT_HYPHEN}\u05d0-\u06ff]+")
# Conjunctions and prepositions that Arabic and Hebrew write as part of the next word.
_PROCLITICS = re.compile("[وف]?[بلك]?|ו?(?:כ?ש)?[בכלמ]?ה?")
_MAX_PROCLITIC_LENGTH, _MIN_STEM_LENGTH = 4, 3


class AffixSplitter:
    """Splits proclitics from a name, and restores a name's own hyphen at the end of a line."""

    def __init__(self, names: Iterable[str], index: NameIndex) -> None:
        text, self._index = "\n".join(names), index
        has_proclitics = _ARABIC_OR_HEBREW_WORD.search(text)
        self._candidate = _JOINED_OR_PREFIXED_WORD if has_proclitics else _JOINED_LINE_BREAK
        hyphenated = (word for word in text.lower().split() if "-" in word or "\u2010" in word)
        self._hyphenated_pairs = {p for w in hyphenated for p in _HYPHENATED_PAIR.findall(w)}

    def split_tokens(self, paragraph: Paragraph) -> None:
        tokens, offsets, block, _ = paragraph
        matches = self._candidate.finditer(block, offsets[0][0], offsets[-1][1])
        indices = {bisect_left(offsets, (match.start() + 1, 0)) - 1 for match in matches}
        for index in sorted(indices, reverse=True):
            start, end = offsets[index]
            parts = self._split_token(tokens[index], block[start:end], start)
            tokens[index : index + 1] = [part[0] for part in parts]
            offsets[index : index + 1] = [part[1:] for part in parts]

    def _split_token(self, token: str, source: str, start: int) -> list[Token]:
        end = start + len(source)
        if token != source:
            match = _JOINED_WORD.fullmatch(source)
            pair = match and (match[1].lower(), match[2].lower())
            if match and pair in self._hyphenated_pairs and not self._index.is_name_start(token):
                hyphen, tail = start + match.end(1), start + match.start(2)
                return [(match[1], start, hyphen), ("-", hyphen, hyphen + 1), (match[2], tail, end)]
        elif not self._index.is_name_start(token):
            for length in range(1, min(_MAX_PROCLITIC_LENGTH, len(token) - _MIN_STEM_LENGTH) + 1):
                prefix, stem = token[:length], token[length:]
                # The Arabic article loses its first letter after the preposition `li`.
                stems = [stem, "ا" + stem] if prefix[-1] == stem[0] == "ل" else [stem]
                name = next(filter(self._index.is_name_start, stems), None)
                if name and _PROCLITICS.fullmatch(prefix):
                    return [(prefix, start, start + length), (name, start + length, end)]
        return [(token, start, end)]
