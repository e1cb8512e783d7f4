"""The language of a record, which selects the tokenizer of its `text`."""

import re
from collections.abc import Sequence
from typing import Any

from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.text import format_1

DEFAULT_LANGUAGE = "en"

_DETECTED_LANGUAGES = "en de fr es it pt nl sv pl tr ru ar hi zh".split()
_MIN_STOP_WORD_FRACTION = 0.25  # prose has about 0.45

_LANGUAGE_TAG = re.compile(r"([a-z]{2,3})(?:[-_]\w+)*", re.ASCII | re.IGNORECASE)
_LETTER = re.compile(r"[a-zA-Z]+|[^\W\d]")  # a Latin word counts once
_HAN_CHARACTER = re.compile("[\u3400-\u9fff]")


def parse_language(value: object, default: str = DEFAULT_LANGUAGE) -> str:
    """The code in a tag such as `de` or `de-CH`. Any other `value` is the user's own metadata."""
    match = _LANGUAGE_TAG.fullmatch(value) if isinstance(value, str) else None
    return match[1].lower() if match else default


def check_language(value: str) -> None:
    if not parse_language(value, ""):
        raise InputError(f"language must be a code such as de or zh, not {value!r}")


def infer_language(words: Sequence[str]) -> str:
    """For a corpus that declares none. Only the `zh` tokenizer splits every character."""
    is_split = format_1.is_enabled() or all(len(word) == 1 for word in words)
    return "zh" if is_split and _is_mostly_han(words) else DEFAULT_LANGUAGE


def infer_text_language(text: str) -> str:
    is_chinese = not text.isascii() and _is_mostly_han(_LETTER.findall(text[:500]))
    return "zh" if is_chinese else DEFAULT_LANGUAGE


def detect_other_language(words: Sequence[str], language: str) -> str | None:
    """A language whose stop words are far more frequent in `words` than those of `language`."""
    words = [word.lower() for word in words if word.isalpha() and not word.isupper()]

    def count_stop_words(code: str) -> int:
        return sum(map(get_stop_words(code).__contains__, words))

    min_count = max(_MIN_STOP_WORD_FRACTION * len(words), 2)
    if len(words) < 4 or (own_count := count_stop_words(language)) >= min_count:
        return None
    other = max(_DETECTED_LANGUAGES, key=count_stop_words)
    has_several = len(get_stop_words(other).intersection(words)) > 1
    return (
        other
        if has_several and count_stop_words(other) >= max(min_count, 2.5 * own_count)
        else None
    )


def get_stop_words(language: str) -> set[str]:
    return _get_language_class(language).Defaults.stop_words


def make_spacy_tokenizer(language: str) -> Any:
    """The English rules stand in where spaCy needs a word segmenter, as for Japanese and Korean."""
    language_class = _get_language_class(language)
    if language_class.default_config["nlp"]["tokenizer"]["@tokenizers"] != "spacy.Tokenizer.v1":
        language_class = _get_language_class(DEFAULT_LANGUAGE)
    return language_class().tokenizer


def _get_language_class(language: str) -> Any:
    try:
        from spacy.util import get_lang_class  # slow to import, and only raw text requires it

        return get_lang_class(language)
    except ImportError as error:
        raise MalformedRecordError(f"language {language!r}: {str(error).splitlines()[0]}") from None


def _is_mostly_han(words: Sequence[str]) -> bool:
    return 2 * sum(bool(_HAN_CHARACTER.fullmatch(word)) for word in words) > len(words)
