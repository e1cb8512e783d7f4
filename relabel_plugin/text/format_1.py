"""How releases up to 0.2 read a corpus file: its tokens, its sentences and its examples.

A checkpoint indexes its corpus by token and by example, so a run of those releases is recovered
with these rules. A reader whose examples have changed since then tests `is_enabled`.
A review quotes the records of a long annotated document, so their cuts always follow these rules.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

_SENTENCE_END = re.compile(r"""[.!?]["'\u201d)\]]*\s+(?![\sa-z])|\n\s*|[\u3002\uff01\uff1f]\s*""")

# The versions of the rules, which runs store. `READERS_0_2` reads files as 0.2 did, for the sake of
# a review. The first two are those of a checkpoint, and also keep overlapping decisions.
RELEASE_0_1, RELEASE_0_2, CURRENT, READERS_0_2 = range(4)

_version = ContextVar("text_rules_version", default=CURRENT)


@contextmanager
def use_rules(version: int) -> Iterator[None]:
    token = _version.set(version)
    try:
        yield
    finally:
        _version.reset(token)


def get_version() -> int:
    return _version.get()


def is_enabled() -> bool:
    return get_version() != CURRENT


def is_released_checkpoint() -> bool:
    return get_version() < CURRENT


def is_release_0_1() -> bool:
    return get_version() == RELEASE_0_1


def find_token_offsets(text: str, language: str) -> list[tuple[int, int]]:
    tokens = _load_spacy_tokenizer("en" if is_release_0_1() else language)(text)
    return [(token.idx, token.idx + len(token)) for token in tokens if not token.is_space]


def find_sentence_offsets(text: str) -> list[int]:
    return [match.end() for match in _SENTENCE_END.finditer(text)]


@cache
def _load_spacy_tokenizer(language: str) -> Any:
    import spacy  # slow to import

    return spacy.blank(language).tokenizer
