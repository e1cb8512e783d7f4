# ruff: noqa: RUF001

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relabel_plugin.text.values import find_dates, find_numbers, infer_value_kind, parse_value


def list_values(find, text, language="en"):
    return [(text[start:end], value) for start, end, value in find(text, language)]


@pytest.mark.parametrize(
    ("name", "language", "expected"),
    [
        ("13th of March, 1963", "en", "1963-03-13"),
        ("Sept. 3, 1963", "en", "1963-09-03"),
        ("13-MAR-1963", "en", "1963-03-13"),
        ("1963-03-13T00:00:00Z", "en", "1963-03-13"),
        ("1963-03-13 00:00:00", "en", "1963-03-13"),
        ("3/4/1963", "en", "1963-03-04"),
        ("13/4/1963", "en", "1963-04-13"),
        ("3/4/1963", "fr", "1963-04-03"),
        ("3.4.1963", "en", "1963-04-03"),
        ("13. März 1963", "de", "1963-03-13"),
        ("13 de marzo de 1963", "es", "1963-03-13"),
        ("1963年3月13日", "zh", "1963-03-13"),
        ("March 1963", "en", "1963-03"),
        ("1963-03", "en", "1963-03"),
        ("15 November 621", "en", "0621-11-15"),
        ("29 February", "en", "XXXX-02-29"),
        ("1970s", "en", "197X"),
        ("18th century", "en", "17XX"),
        ("30 February 1963", "en", None),
        ("1963 World Cup", "en", None),
    ],
)
def test_parse_value_reads_date(name, language, expected):
    assert parse_value(name, "date", language) == expected


@settings(max_examples=60, derandomize=True)
@given(
    st.dates().filter(lambda day: day.year >= 1000),
    st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%B %d, %Y", "%d %b %Y", "%B\n%d %Y"]),
)
def test_find_dates_inverts_strftime(day, template):
    name = day.strftime(template)
    assert list_values(find_dates, f"Ada (born {name}) left.") == [(name, day.isoformat())]


def test_find_dates_skips_codes_and_quantities():
    text = "In May, 1990–1995, model X2000 had 1,963 parts, 12000 users and 1500.5 kg; it may 2."
    assert list_values(find_dates, text) == [("May, 1990", "1990-05"), ("1995", "1995")]


def test_find_numbers_reads_separators_scales_and_signs():
    text = "1,200 paid $5.25 million, or -3.5% of twelve; IL-6, B12, 1.2.3 and 4-5."
    assert list_values(find_numbers, text) == [
        ("1,200", 1200),
        ("$5.25 million", 5_250_000),
        ("-3.5%", -3.5),
        ("twelve", 12),
        ("4", 4),
        ("5", 5),
    ]
    assert list_values(find_numbers, "1.200,5 Euro", "de") == [("1.200,5", 1200.5)]


@settings(max_examples=100, derandomize=True)
@given(st.text("0123456789 ,.-/:TſMay\nİ$", max_size=24), st.sampled_from(["en", "de"]))
def test_find_values_returns_disjoint_spans_in_any_text(text, language):
    for find in (find_dates, find_numbers):
        offsets = [offset for span in find(text, language) for offset in span[:2]]
        assert offsets == sorted(offsets)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["1963-03-13", "1963", "May 2001", "unknown"], "date"),
        (["1963", "2001"], "date"),
        (["1200", "5000000"], "number"),
        (["1984", "Emma", "Dune"], None),
        ([], None),
    ],
)
def test_infer_value_kind_follows_majority(names, expected):
    assert infer_value_kind(names) == expected
