"""Dates and numbers in text, and their values."""

# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Literal, NamedTuple

Value = str | int | float  # a date is a string in ISO 8601
ValueKind = Literal["date", "number"]

_MIN_VALUE_FRACTION = 0.6  # of the names of a type
_MONTH_NAMES = {  # `/` separates the forms of one month
    "en": "January/Jan February/Feb March/Mar April/Apr May June/Jun July/Jul August/Aug "
    "September/Sept/Sep October/Oct November/Nov December/Dec",
    "de": "Januar/Jänner Februar März April Mai Juni Juli August September Oktober/Okt November "
    "Dezember/Dez",
    "es": "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre "
    "diciembre",
    "fr": "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "it": "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre "
    "dicembre",
    "nl": "januari februari maart april mei juni juli augustus september oktober november december",
    "pt": "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro "
    "dezembro",
}
_DECIMAL_POINT_LANGUAGES = {"en", "zh", "ja", "ko", "he", "hi", "th", "ar", "ha"}
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "bn": 9, "trillion": 12}
_NUMBER_WORDS = "two three four five six seven eight nine ten eleven twelve".split()

_START = r"(?<![0-9A-Za-z])(?<![0-9][.,])"
_END = r"(?![0-9A-Za-z]|[.,][0-9])"
_YEAR = r"(?P<year>1[0-9]{3}|20[0-9]{2})"
_ANY_YEAR = r"(?P<year>[0-9]{3,4})"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th|er|\.)?"
_SPACE = r"\s{1,4}"
_DATE_PATTERNS = (  # of those that match at one position, the first is used
    rf"{_ANY_YEAR}(?P<separator>[-/.])(?P<month>[01]?[0-9])(?P=separator)(?P<day>[0-3]?[0-9])"
    r"(?:[T ]00:00(?::00(?:\.0+)?)?Z?|(?=T[0-9])T[0-9:.]+Z?)?",
    r"(?P<year>[0-9]{4})年(?:(?P<month>[01]?[0-9])月(?:(?P<day>[0-3]?[0-9])日)?)?",
    rf"(?P<day>[0-3]?[0-9])(?P<separator>[-/.])(?P<month>[0-3]?[0-9])(?P=separator){_YEAR}",
    rf"{_DAY}[-\s]{{1,4}}(?:(?:of|de){_SPACE})?MONTH,?[-\s]{{1,4}}(?:de{_SPACE})?{_ANY_YEAR}",
    rf"MONTH{_SPACE}{_DAY}(?:\s?,\s{{0,4}}|{_SPACE}){_ANY_YEAR}",
    rf"MONTH,?{_SPACE}(?:(?:of|de){_SPACE})?{_YEAR}",
    rf"{_DAY}{_SPACE}(?:(?:of|de){_SPACE})?MONTH",
    rf"MONTH{_SPACE}(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?",
    r"(?P<decade>1[0-9]{2}|20[0-9])0['’]?s",
    r"(?P<century>[12]?[0-9])(?:st|nd|rd|th)[-\s][Cc]entury",
    rf"{_YEAR}(?!\s?%)",
)
_YEAR_AND_MONTH = re.compile(r"[0-9]{4}-(?:0[1-9]|1[0-2])")  # in text, 2004-05 is a season


class ValueSpan(NamedTuple):
    start: int
    end: int
    value: Value


def find_dates(text: str, language: str) -> Iterator[ValueSpan]:
    """Disjoint spans. A decade is `197X`, and a day without a year `XXXX-03-13` (ISO 8601-2)."""
    anchor, patterns, month_numbers = _compile_date_patterns(language)
    position = 0
    while candidate := anchor.search(text, position):
        position = candidate.end()
        for pattern in patterns:
            if match := pattern.match(text, candidate.start()):
                position = match.end()
                if value := _format_date(match.groupdict(), month_numbers, language):
                    yield ValueSpan(*match.span(), value)
                break


def find_numbers(text: str, language: str) -> Iterator[ValueSpan]:
    """A span includes a currency symbol, a scale such as `million`, and a percent sign."""
    separator = "." if language in _DECIMAL_POINT_LANGUAGES else ","
    for match in _compile_number_pattern(separator, language == "en").finditer(text):
        digits, fraction, scale = match.group("digits", "fraction", "scale")
        if digits.isalpha():
            digits = str(_NUMBER_WORDS.index(digits.lower()) + 2)
        number = Decimal(f"{re.sub('[^0-9]', '', digits)}.{fraction or 0}")
        number = number.scaleb(_SCALES[scale.lower()] if scale else 0)
        number = -number if match["sign"] else number
        yield ValueSpan(*match.span(), int(number) if number == int(number) else float(number))


def parse_value(name: str, kind: ValueKind, language: str) -> Value | None:
    """The value of a table's cell, if the whole cell is one."""
    name = unicodedata.normalize("NFKC", name).strip()
    if kind == "date" and _YEAR_AND_MONTH.fullmatch(name):
        return name
    if kind == "number" and re.fullmatch(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})", name):
        language = "en"  # as a program writes it
    span = next((find_dates if kind == "date" else find_numbers)(name, language), None)
    if span is None or (name[: span.start] + name[span.end :]).strip("+-– "):
        return None
    return span.value


def infer_value_kind(names: Iterable[str], language: str = "en") -> ValueKind | None:
    """Whether the names of one type are dates or numbers. Years alone count as dates."""
    names = list(names)
    numeric_names = [name for name in names if re.search("[0-9]", name)]
    if not names or len(numeric_names) < _MIN_VALUE_FRACTION * len(names):
        return None
    kinds: tuple[ValueKind, ...] = ("date", "number")
    counts = {k: sum(parse_value(n, k, language) is not None for n in numeric_names) for k in kinds}
    kind = max(kinds, key=counts.__getitem__)
    return kind if counts[kind] >= _MIN_VALUE_FRACTION * len(names) else None


def list_coarser_dates(value: Value | None) -> list[str]:
    """The month and the year that contain a date."""
    if not isinstance(value, str) or "X" in value:
        return []
    return [value[:length] for length in (7, 4) if length < len(value)]


def _format_date(
    parts: dict[str, str | None], month_numbers: dict[str, int], language: str
) -> str | None:
    """`None` for a day that does not exist."""
    if decade := parts.get("decade"):
        return f"{decade}X"
    if century := parts.get("century"):
        return f"{int(century) - 1:02}XX" if int(century) else None
    year, month_text, day_text = map(parts.get, ("year", "month", "day"))
    if month_text is None:
        return year
    month = month_numbers.get(month_text.casefold()) or int(month_text)
    day = int(day_text or 1)
    if parts.get("separator") and next(iter(parts)) == "day":
        is_month_first = language == "en" and parts["separator"] != "." and day <= 12  # 3/4/1963
        day, month = (month, day) if is_month_first or month > 12 else (day, month)
    try:
        value = date(int(year or 2000), month, day).isoformat()
    except ValueError:
        return None
    return (value if year else f"XXXX{value[4:]}")[: 10 if day_text else 7]


@cache
def _compile_date_patterns(
    language: str,
) -> tuple[re.Pattern[str], list[re.Pattern[str]], dict[str, int]]:
    """A pattern for where a date may start, the patterns of dates, and each month's number."""
    numbers = {
        form: number
        for code in ("en", language)
        for number, forms in enumerate(_MONTH_NAMES.get(code, "").split(), 1)
        for form in forms.split("/")
    }
    forms = {case(form) for form in numbers for case in (str, str.title, str.upper)}
    months = "|".join(sorted(forms, key=lambda form: (-len(form), form)))
    initials = "".join(sorted({form[0] for form in forms}))
    anchor = re.compile(rf"(?=[0-9{initials}]){_START}(?:[0-9]+|(?:{months})(?=\W{{1,5}}[0-9od]))")
    month = rf"(?P<month>{months})(?:\.(?=,?\s+[0-9]))?"
    patterns = [re.compile(pattern.replace("MONTH", month) + _END) for pattern in _DATE_PATTERNS]
    return anchor, patterns, {form.casefold(): number for form, number in numbers.items()}


@cache
def _compile_number_pattern(decimal_separator: str, has_words: bool) -> re.Pattern[str]:
    group_separators = ("," if decimal_separator == "." else ". ") + "\xa0\u202f\u2009'"
    words = f"|(?ai:{'|'.join(_NUMBER_WORDS)})(?!-)" if has_words else ""
    scales = "|".join(_SCALES) if has_words else "(?!)"
    return re.compile(
        rf"(?:(?<![^\s(])(?P<sign>[-−]))?[$€£¥₹]?{_START}(?<![A-Za-z]-)"
        rf"(?P<digits>[0-9]{{1,3}}(?:[{group_separators}][0-9]{{3}}){{1,9}}|[0-9]{{1,30}}{words})"
        rf"(?:[{decimal_separator}](?P<fraction>[0-9]{{1,30}}))?"
        rf"(?:\s?(?P<scale>(?ai:{scales})))?{_END}(?:\s?%)?"
    )
