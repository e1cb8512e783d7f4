"""Looking up token sequences among the names of a knowledge base."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from relabel_plugin.text.scripts import UNSPACED_RANGES
from relabel_plugin.text.tokenization import Tokenizer

MAX_NAME_PIECES = 50  # words, numbers and punctuation marks
_MIN_UPPERCASE_LENGTH = 4  # a shorter word in capitals is probably an acronym

_PIECE = re.compile(rf"[^\W\d_{UNSPACED_RANGES}]+|\d+|[^\s_\u200c\u200d\ufe0f]")
_PUNCTUATION = str.maketrans("‘’ʼ´`“”„‐‑‒–−", "'''''\"\"\"-----")  # noqa: RUF001
# What capitals do not distinguish: the Turkish dotted and dotless i, and Greek accents.
_CAPITAL_FORMS = str.maketrans("ıάέήίόύώ", "iαεηιουω", "\u0307")  # noqa: RUF001
_OPTIONAL_MARK = re.compile("[\u05b0-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]")  # Hebrew, Arabic


class CaselessName(str):
    """A name that matches in any case."""


class NameEntry(NamedTuple):
    """The names that match the same text."""

    names: tuple[str, ...]
    entities: tuple[str, ...]


Candidates = dict[str, NameEntry]

_ANY_CASE = ""  # in `Candidates`
_NO_CANDIDATES: Candidates = {}


class NameIndex:
    """A key is a name's normalized pieces, so it does not depend on how they form tokens."""

    def __init__(
        self,
        names: Iterable[tuple[str, str]],
        tokenizer: Tokenizer,
        stop_words: set[str],
        ignore_case: bool,
    ) -> None:
        self._stop_words = stop_words
        self.case_mismatches: Counter[str] = Counter()
        caseless_keys = set()
        exact: dict[str, list[tuple[str, str]]] = {}
        for name, entity in names:
            for key in _make_name_keys(tokenizer.tokenize_name(name)):
                exact.setdefault(key, []).append((name, entity))
                if ignore_case or isinstance(name, CaselessName):
                    caseless_keys.add(_fold_case(key))
        # By case-folded key: the entries by exact key. A proper prefix of a name has none.
        self._entries: dict[str, Candidates] = {}
        for key, pairs in exact.items():
            prefix = _fold_case(key)
            if candidates := self._entries.get(prefix):
                candidates[key] = _make_entry(pairs)
            else:
                self._entries[prefix] = {key: _make_entry(pairs)}
            while (prefix := prefix.rpartition(" ")[0]) and prefix not in self._entries:
                self._entries[prefix] = _NO_CANDIDATES
        for key in caseless_keys:
            self._entries[key][_ANY_CASE] = _merge_entries(list(self._entries[key].values()))

    def is_name_start(self, token: str) -> bool:
        """Whether a name is `token` or starts with it, in any case."""
        return _make_folded_key(token) in self._entries

    def find_candidates(self, tokens: list[str]) -> list[tuple[int, int, Candidates]]:
        """The length and start of every span that is a name in any case, the longest first."""
        if not self._entries:
            return []
        keys = [t.lower() if t.isalpha() and t.isascii() else _make_folded_key(t) for t in tokens]
        keys.append("")  # ends every lookup
        spans, get_candidates = [], self._entries.get
        for start, candidates in enumerate(map(get_candidates, keys)):
            if candidates is not None:
                key, end = keys[start], start + 1
                while candidates is not None:
                    if candidates:
                        spans.append((end - start, start, candidates))
                    key = f"{key} {keys[end]}"
                    candidates = get_candidates(key)
                    end += 1
        return sorted(spans, key=itemgetter(0), reverse=True)

    def select_entry(
        self,
        candidates: Candidates,
        tokens: list[str],
        start: int,
        end: int,
        sentence_starts: Container[int],
    ) -> NameEntry | None:
        """Apply the rules of capitalization to a span that `find_candidates` returned."""
        if end - start == 1:
            key = _make_token_key(tokens[start])
            has_only_stop_words = tokens[start].lower() in self._stop_words
        else:
            key = " ".join(map(_make_token_key, words := tokens[start:end]))
            has_only_stop_words = self._stop_words.issuperset(map(str.lower, words))
        entry = candidates.get(key)
        if has_only_stop_words:
            # Only capitalization distinguishes `It` or `US` from a function word.
            if entry and end - start == 1 and key.istitle():
                starts_name = end < len(tokens) and tokens[end].istitle()
                return None if starts_name or _is_initial(tokens, start, sentence_starts) else entry
            return entry
        entry = candidates.get(_ANY_CASE, entry)
        if entry is None and key[0].isupper() and _is_initial(tokens, start, sentence_starts):
            entry = next((e for k, e in candidates.items() if k[1:] == key[1:]), None)
        if entry is None and key.isupper() and _is_written_in_capitals(key, tokens, start, end):
            entry = _merge_entries(list(candidates.values()))
        if entry is None:
            self.case_mismatches[next(iter(candidates.values())).names[0]] += 1
        return entry


def _merge_entries(entries: list[NameEntry]) -> NameEntry:
    if len(entries) == 1:
        return entries[0]
    names = dict.fromkeys(name for entry in entries for name in entry.names)
    entities = dict.fromkeys(entity for entry in entries for entity in entry.entities)
    return NameEntry(tuple(names), tuple(entities))


def _is_initial(tokens: list[str], index: int, sentence_starts: Container[int]) -> bool:
    """Whether any word would be capitalized at `index`."""
    if index in sentence_starts or tokens[index - 1] in ':"“„«':
        return True
    return index - 1 in sentence_starts and not tokens[index - 1].isalpha()


def _is_written_in_capitals(key: str, tokens: list[str], start: int, end: int) -> bool:
    """Whether the span, whose key `key` is in capitals, is a name as opposed to an acronym."""
    neighbors = tokens[max(start - 1, 0) : start] + tokens[end : end + 1]
    return sum(map(str.isalpha, key)) >= _MIN_UPPERCASE_LENGTH or any(
        len(token) > 1 and token.isupper() for token in neighbors
    )


def _fold_case(key: str) -> str:
    return key.lower() if key.isascii() else key.casefold().translate(_CAPITAL_FORMS)


def _make_entry(pairs: list[tuple[str, str]]) -> NameEntry:
    if len(pairs) == 1:
        return NameEntry(pairs[0][:1], pairs[0][1:])
    names, entities = zip(*pairs, strict=True)
    return NameEntry(tuple(dict.fromkeys(names)), tuple(dict.fromkeys(entities)))


def _make_name_keys(tokens: list[str]) -> set[str]:
    """With and without the periods that end its words: text may tokenize `St.` either way."""
    keys = list(map(_make_token_key, tokens))
    key = " ".join(keys)
    if not any(map(str.isalnum, key)) or key.count(" ") >= MAX_NAME_PIECES:
        return set()
    if "." not in "".join(tokens):
        return {key}
    with_periods = " ".join(_split_pieces(" ".join(tokens)))
    return {key, with_periods, " ".join(key for key in keys if key != ".")}


def _split_pieces(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text.translate(_PUNCTUATION))
    return _PIECE.findall(_OPTIONAL_MARK.sub("", text))


def _make_token_key(token: str) -> str:
    return token if token.isalpha() and token.isascii() else _normalize_token(token)


@lru_cache(maxsize=1 << 16)
def _normalize_token(token: str) -> str:
    return " ".join(_split_pieces(token.removesuffix("."))) or token


@lru_cache(maxsize=1 << 16)
def _make_folded_key(token: str) -> str:
    return _fold_case(_normalize_token(token))
