"""Restoring the ordinary spelling of a sentence, on which a model has been trained."""

import re
import unicodedata
from collections.abc import Callable

from relabel_plugin.text.language import get_stop_words

SubwordEncoder = Callable[[str], list[int]]  # a frequent subword has a low id

_LIGATURE = re.compile("[\ufb00-\ufb06]")
_INFLECTED_WORD = re.compile(r"\w{3,}(?:ed|ing|tion|ment|ous)s?")
_MIN_CAPITAL_WORDS, _MIN_CAPITAL_FRACTION = 3, 0.8


def restore_spelling(tokens: list[str], language: str, encode: SubwordEncoder | None) -> list[str]:
    """Expand ligatures and, in a sentence in capitals, give each word its usual case."""
    text = " ".join(tokens)
    if not text.isascii() and _LIGATURE.search(text):
        tokens = [_LIGATURE.sub(lambda m: unicodedata.normalize("NFKC", m[0]), t) for t in tokens]
    capital_count = sum(map(str.isupper, tokens))
    if capital_count < _MIN_CAPITAL_WORDS:
        return tokens
    if capital_count < _MIN_CAPITAL_FRACTION * sum(t.lower() != t.upper() for t in tokens):
        return tokens
    first, *rest = (_choose_case(t, language, encode) if t.isupper() else t for t in tokens)
    return [first[:1].upper() + first[1:], *rest]


def _choose_case(word: str, language: str, encode: SubwordEncoder | None) -> str:
    """The form that a cased vocabulary ranks highest. A word that it lacks is probably a name."""
    lower = word.lower()
    if not word.isalpha() or len(word) == 1:  # an initial or a code
        return lower if lower in ("a", "'s") else word
    if encode is not None and encode(lower) != encode(word):
        forms = [(ids, f) for f in (lower, word.title(), word) if len(ids := encode(f)) == 1]
        if forms:
            return min(forms)[1]
    is_common = lower in get_stop_words(language) or _INFLECTED_WORD.fullmatch(lower)
    return lower if is_common else word.title()
