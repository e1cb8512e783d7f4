"""The variants of a name: its spellings, its acronym, and the short forms of a person's name."""

# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

MAX_PERSON_WORDS = 6
MAX_NAMESAKES = 50  # with which a name is compared, so that the time is linear

_ACCENT = re.compile("[\u0300-\u036f]")
_SEPARATOR = re.compile(r"(?<![0-9])[-\s.,'’‐-–]|[-\s.,'’‐-–](?![0-9])")  # not that of 1.5
_LEGAL_FORMS = "inc", "ltd", "llc", "plc", "gmbh", "corp", "corporation"
_NAME_SUFFIXES = "'s", "’s", *_LEGAL_FORMS
_NAME_AFFIX = re.compile(
    rf"^the\s+(?=\S)|['’]s$|(?<=\w),?\s+(?:{'|'.join(_LEGAL_FORMS)})\.?$", re.IGNORECASE
)
_PERSON_WORD = re.compile(r"[^\W\d_]+(?:[-'’][^\W\d_]+)*")
_PARTICLES = set("al ap ben bin da de del della den der di dos du el ibn la le ter van von".split())
TITLES = set(
    "admiral bishop captain chancellor colonel dame doctor dr general governor judge lady lord "
    "madame mayor minister miss mr mrs ms president prof professor rev senator sir".split()
)
# Words that mark the name of a place or an organization.
_DESIGNATORS = set(
    "academy airport association avenue band bank bay central city club college company corp "
    "council county east eastern group holdings inc institute island islands labs lake ltd mount "
    "museum new north northern party records republic river road school south southern state "
    "states street systems the united university west western".split()
)


class PersonName(NamedTuple):
    """Folded words, without titles and particles."""

    given_names: tuple[str, ...]  # an initial is one letter
    surname: str

    def is_variant(self, other: "PersonName") -> bool:
        """Whether the names differ only by initials and omitted middle names."""
        short, long = sorted((self.given_names, other.given_names), key=len)
        if self.surname != other.surname or (short and not _is_same_word(short[0], long[0])):
            return False
        remaining = iter(long)
        return all(any(_is_same_word(word, each) for each in remaining) for word in short)


@lru_cache(maxsize=1 << 16)
def fold_spelling(text: str) -> str:
    """`text` without case, accents, ligatures, spaces, hyphens, periods and apostrophes."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold() if text.isalnum() else _SEPARATOR.sub("", text.casefold())


def make_name_key(name: str, is_person: bool = False) -> str:
    """Equal for spellings of one name. It also ignores `the`, `'s`, `Inc.` and the plural."""
    lowercase = name.lower()
    if lowercase.startswith("the") or lowercase.rstrip(".").endswith(_NAME_SUFFIXES):
        name = _NAME_AFFIX.sub("", name) or name
    letters = name.replace(" ", "")
    key = letters.lower() if letters.isalpha() and letters.isascii() else fold_spelling(name)
    if is_person or name[-1] != "s":  # Roberts is not Robert, and AIDS is not AID
        return key or name
    return key[:-1] if name[:-1].isupper() and len(name) > 2 else _make_singular(key)


def list_number_forms(key: str) -> tuple[str, ...]:
    """A folded name of at least two characters, in the singular and the plural."""
    stem = f"{key[:-1]}ie" if key[-1] == "y" and key[-2] not in "aeiou" else key
    return key, _make_singular(key), stem + ("es" if key[-1] in "sx" else "s")


def is_acronym(name: str) -> bool:
    """Whether only its capitals may distinguish `name` from a word, as with `MAP` and `AmB`."""
    return len(name) <= 5 and not name[1:].islower() and not name.islower() and name.isascii()


@lru_cache(maxsize=1 << 14)
def parse_person_name(name: str) -> PersonName | None:
    """`None` unless `name` has the form of one, as in `Dr. Ada M. Quill` or `Quill, Ada`."""
    surname, _, given_names = name.removesuffix("'s").removesuffix("’s").partition(", ")
    words = f"{given_names} {surname}".replace(".", " ").split()
    while len(words) > 1 and words[0].lower() in TITLES:
        words.pop(0)
    words = [word for word in words if word not in _PARTICLES]
    if not 0 < len(words) <= MAX_PERSON_WORDS or not all(map(_is_person_word, words)):
        return None
    *given, last = map(fold_spelling, words)
    # `Henry VIII` and `Quill Jr.` are complete names.
    is_suffix = not words[-1].strip("IVX") or {words[-1], given_names.rstrip(".")} & {"Jr", "Sr"}
    return None if is_suffix or len(last) < 2 else PersonName(tuple(given), last)


def has_designator(name: str) -> bool:
    return not _DESIGNATORS.isdisjoint(name.lower().replace(".", " ").split())


def is_particle(word: str) -> bool:
    return word in _PARTICLES


def find_expansion(acronym: str, words: Sequence[str]) -> int | None:
    """The index from which `words` spell out `acronym` (Schwartz and Hearst 2003).

    Its characters occur in the words in order, and its first one starts a word.
    """
    characters = [c for c in acronym.removesuffix("s").lower() if c.isalnum()]
    if not (2 <= len(acronym) <= 10 and characters and acronym != acronym.lower()):
        return None
    word_limit = min(len(acronym) + 5, 2 * len(acronym))
    for index in range(len(words) - 1, -1, -1):
        word = words[index].lower()
        word_limit -= any(map(str.isalnum, word))
        if word_limit < 0 or words[index] == acronym or word in "();:":
            return None
        for position in range(len(word) - 1, -1, -1):
            starts_word = not position or not word[position - 1].isalnum()
            if word[position] == characters[-1] and (len(characters) > 1 or starts_word):
                characters.pop()
                if not characters:
                    return index if sum(map(len, words[index:])) > len(acronym) else None
    return None


def _make_singular(key: str) -> str:
    if len(key) > 5 and key.endswith("ies"):
        return f"{key[:-3]}y"
    if len(key) > 4 and key.endswith(("sses", "xes")):
        return key[:-2]
    return key[:-1] if len(key) > 3 and key[-1] == "s" and key[-2] not in "isu" else key


def _is_person_word(word: str) -> bool:
    return not word.islower() and (word.isalpha() or bool(_PERSON_WORD.fullmatch(word)))


def _is_same_word(first: str, second: str) -> bool:
    return first == second or first == second[0] or first[0] == second
