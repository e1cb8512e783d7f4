"""Reading a language model's answer. An unusable one is never repaired."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Annotated, Any, TypeVar

import msgspec

Answer = TypeVar("Answer")
_Byte = Annotated[int, msgspec.Meta(ge=0, le=255)]

_CODE_FENCE = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)


class UnusableAnswerError(Exception):
    """The message is the cause by which such answers are counted. It has no text of the answer."""


class Token(msgspec.Struct):
    token: str
    logprob: float | None = None
    utf8: list[_Byte] | None = msgspec.field(name="bytes", default=None)
    top_logprobs: "list[Token] | None" = None

    def encode(self) -> bytes:
        """`token` is lossy where it has part of a character."""
        return self.token.encode() if self.utf8 is None else bytes(self.utf8)


class _Logprobs(msgspec.Struct):
    content: list[Token]


class _Message(msgspec.Struct):
    content: str | None = None


class Completion(msgspec.Struct):
    """An element of `choices` in the response."""

    message: _Message
    finish_reason: str | None = None
    logprobs: Any = None  # validated apart, because the answer is usable without them


class _LabelAnswer(msgspec.Struct):
    label: str


def parse_answer(completion: Completion, answer_class: type[Answer]) -> Answer:
    if completion.finish_reason == "length":
        raise UnusableAnswerError("cut off at max_tokens")
    if not (content := completion.message.content):
        raise UnusableAnswerError("empty or refused")
    match = _CODE_FENCE.fullmatch(content)
    try:
        return msgspec.json.decode(match[1] if match else content, type=answer_class)
    except msgspec.DecodeError:
        raise UnusableAnswerError("not the requested JSON") from None


def parse_label(completion: Completion, labels: Collection[str]) -> tuple[str, float | None]:
    """The label and, if the server gave log probabilities, its probability among `labels`."""
    label = parse_answer(completion, _LabelAnswer).label
    if label not in labels:
        raise UnusableAnswerError("not a permitted label")
    try:
        tokens = msgspec.convert(completion.logprobs, _Logprobs).content
    except msgspec.ValidationError:
        return label, None
    return label, _compute_label_probability(tokens, label, labels)


def _compute_label_probability(
    tokens: Sequence[Token], label: str, labels: Collection[str]
) -> float | None:
    """Servers report probabilities before the schema's constraint, so each token is normalized."""
    content, encoded = b"".join(token.encode() for token in tokens), msgspec.json.encode(label)
    if (start := content.rfind(encoded)) < 0:
        return None
    chosen = content[:start] + encoded
    permitted = [content[:start] + msgspec.json.encode(x) for x in labels]

    def sum_probabilities(prefix: bytes, token: Token, targets: Sequence[bytes]) -> float:
        logprobs = {prefix + t.encode(): t.logprob for t in [*(token.top_logprobs or ()), token]}
        return sum(
            math.exp(min(logprob, 0))
            for text, logprob in logprobs.items()
            if logprob is not None
            and text != prefix
            and any(text.startswith(x) or x.startswith(text) for x in targets)
        )

    probability, prefix = 1.0, b""
    for token in tokens:
        if len(prefix) < len(chosen) and len(prefix + token.encode()) > start + 1:
            if not (token.top_logprobs and (total := sum_probabilities(prefix, token, permitted))):
                return None
            probability *= sum_probabilities(prefix, token, [chosen]) / total
        prefix += token.encode()
    return round(probability, 4)
