"""Finding an entity's name in one sentence, for a record that gives no span."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

from relabel_plugin.text.offsets import Span
from relabel_plugin.text.scripts import UNSPACED_RANGES

_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED_RANGES}]")
_WORD_CHARACTER = re.compile(rf"[^\W{UNSPACED_RANGES}]|[\u0300-\u036f]")  # with combining accents
_NAME_PIECE = re.compile(rf"(?:{_WORD_CHARACTER.pattern})+|\S")


def find_name_spans(
    tokens_or_text: Sequence[str], name: str, prefer_exact_case: bool = True
) -> list[tuple[int, int]]:
    """The occurrences of `name` as whole tokens or whole words, in any Unicode normal form.

    With `prefer_exact_case`, those in another case count only if there is no other.
    """
    find_spans = _find_in_text if isinstance(tokens_or_text, str) else _find_in_tokens
    exact = prefer_exact_case and find_spans(tokens_or_text, name, False)  # type: ignore[arg-type]
    return exact or find_spans(tokens_or_text, name, True)  # type: ignore[arg-type]


def select_last_pair(heads: Sequence[Span], tails: Sequence[Span]) -> tuple[Span, Span]:
    """The last occurrences, as in the NYT10 paper's code; disjoint if possible."""
    pairs = product(reversed(heads), reversed(tails))
    disjoint = (p for p in pairs if p[0][1] <= p[1][0] or p[1][1] <= p[0][0])
    return next(disjoint, (heads[-1], tails[-1]))


def _find_in_tokens(tokens: Sequence[str], name: str, ignore_case: bool) -> list[tuple[int, int]]:
    tokens = list(map(str.lower, tokens) if ignore_case else tokens)
    name = name.lower() if ignore_case else name
    if not name.isascii():
        name, *tokens = (unicodedata.normalize("NFC", text) for text in (name, *tokens))
    name_tokens, spans, start = name.split(), [], -1
    for _ in range(tokens.count(name_tokens[0]) if name_tokens else 0):
        start = tokens.index(name_tokens[0], start + 1)
        if tokens[start : start + len(name_tokens)] == name_tokens:
            spans.append((start, start + len(name_tokens)))
    return spans


def _find_in_text(text: str, name: str, ignore_case: bool) -> list[tuple[int, int]]:
    pattern, spans, position = _compile_name(name, ignore_case), [], 0
    while name.strip() and (match := pattern.search(text, position)):
        start, end = match.span()
        if _is_boundary(text[start], text[start - 1 : start]) and _is_boundary(
            text[end - 1], text[end : end + 1]
        ):
            spans.append((start, end))
            position = end
        else:
            position = start + 1
    return spans


def _is_boundary(inner: str, outer: str) -> bool:
    return not _WORD_CHARACTER.match(outer) or bool(_UNSPACED_CHARACTER.match(inner))


@lru_cache(maxsize=4096)
def _compile_name(name: str, ignore_case: bool) -> re.Pattern[str]:
    """A tokenizer may have put spaces around punctuation, and between unspaced characters."""
    forms = dict.fromkeys([name, *(unicodedata.normalize(f, name) for f in ("NFC", "NFD"))])
    alternatives = (
        r"\s+".join(r"\s*".join(map(re.escape, _NAME_PIECE.findall(w))) for w in form.split())
        for form in forms
    )
    return re.compile("|".join(alternatives), re.IGNORECASE if ignore_case else 0)
