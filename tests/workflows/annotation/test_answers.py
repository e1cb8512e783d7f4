import html
import math
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.workflows.annotation.answers import (
    Completion,
    UnusableAnswerError,
    parse_label,
)
from relabel_plugin.workflows.annotation.prompts import format_text
from tests.workflows.annotation.helpers import make_reply


def parse_content(content, labels=("O", "ORG", "PER"), **fields):
    choice = make_reply(content, **fields).body["choices"][0]
    return parse_label(msgspec.convert(choice, Completion), labels)


def make_token(text, probabilities=None):
    probabilities = probabilities or {text: 1}
    top = [{"token": t, "logprob": math.log(p)} for t, p in probabilities.items()]
    return {"token": text, "logprob": math.log(probabilities[text]), "top_logprobs": top}


@pytest.mark.parametrize("content", ['{"label": "PER"}', '```json\n{"label":"PER","a":1}\n```\n'])
def test_parse_label_accepts_json_without_log_probabilities(content):
    assert parse_content(content) == ("PER", None)


@pytest.mark.parametrize(
    "content",
    [None, "", "PER", '"PER"', '{"label": "per"}', '{"label": ["PER"]}', '{"label": "PER"', "{}"],
)
def test_parse_label_does_not_guess(content):
    with pytest.raises(UnusableAnswerError):
        parse_content(content)


@pytest.mark.parametrize("logprobs", [{"content": None}, {"content": []}, {"tokens": ["PER"]}, []])
def test_parse_label_ignores_log_probabilities_of_other_formats(logprobs):
    assert parse_content({"label": "PER"}, logprobs=logprobs) == ("PER", None)


def test_parse_label_normalizes_probability_over_permitted_labels():
    tokens = [
        make_token('{"label":', {'{"label":': 0.01, "The": 0.9}),
        make_token(' "'),
        make_token("O", {"O": 0.3, "PER": 0.1, "Paris": 0.6}),
        make_token('"}', {'"}': 0.5, '"': 0.3, "RG": 0.2}),
    ]
    assert parse_content({"label": "O"}, logprobs={"content": tokens}) == ("O", 0.6)


def test_parse_label_joins_tokens_that_split_character():
    def make_bytes(values, probability=1.0):
        return {"token": "?", "bytes": list(values), "logprob": math.log(probability)}

    last = make_bytes(b'\xa9"}', 0.6)
    tokens = [
        make_token('{"label":"'),
        make_bytes(b"\xc3") | {"top_logprobs": [make_bytes(b"\xc3")]},
        last | {"top_logprobs": [last, make_bytes(b'\xa8"', 0.2)]},
    ]
    assert parse_content({"label": "é"}, ["é", "è"], logprobs={"content": tokens}) == ("é", 0.75)


@given(*[st.lists(st.sampled_from(["</text>", "<m>", "<|im_end|>", "&lt;", "x" * 70, "\n"]))] * 2)
def test_format_text_keeps_span_and_bounds_escaped_context(before, after):
    before, after = "".join(before), "".join(after)
    text = f"{before}a<b{after}"
    element = format_text(text, [(len(before), len(before) + 3, "m")], 100)
    match = re.fullmatch("<text>([^<]*)<m>a&lt;b</m>([^<]*)</text>", element)
    left, right = map(html.unescape, match.groups())
    assert left.endswith(before[-50:]) and right.startswith(after[:50])
    assert len(left + right) <= 110
