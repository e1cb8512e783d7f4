"""Correcting the boundaries of predicted names, which are often fragments of a title."""

from collections.abc import Container, Iterator
from dataclasses import replace

from relabel_plugin.inference.mentions import TokenizedSentence, TokenMention
from relabel_plugin.text.names import is_particle
from relabel_plugin.text.spans import Span

_MAX_TITLE_TOKENS = 12
_CLOSING_QUOTES = {'"': '"', "\u201c": "\u201d"}
_SUBJECT_ENDS = {"is", "was", "are", "were", "("}
_MINOR_WORDS = set("a an and at by for from in of on or the to with & - : ! ? ' 's n't".split())


def correct_boundaries(sentences: list[TokenizedSentence], stop_words: Container[str]) -> None:
    """Trim the predicted mentions of one document, and extend them to whole titles."""
    for index, sentence in enumerate(sentences):
        trimmed = (_trim_mention(m, sentence.tokens, stop_words) for m in sentence.mentions)
        sentence.mentions = [mention for mention in trimmed if mention.start < mention.end]
        if not sentence.mentions:
            continue
        titles = list(_find_quotations(sentence.tokens))
        if index == 0:
            titles += _find_subject(sentence.tokens)
        for start, end in titles:
            if _is_title(sentence.tokens[start:end]):
                _extend_mention(sentence, start, end)


def _trim_mention(
    mention: TokenMention, tokens: list[str], stop_words: Container[str]
) -> TokenMention:
    def is_filler(token: str) -> bool:
        return token in stop_words or token in _MINOR_WORDS or token in ',;"'

    if mention.kb_ids or mention.value is not None:
        return mention
    start, end = mention.start, mention.end
    while start < end and is_filler(tokens[start]):
        start += 1
    while start < end and is_filler(tokens[end - 1]):
        end -= 1
    if end - start == 1 and tokens[start].istitle() and tokens[start].lower() in stop_words:
        end = start
    return replace(mention, start=start, end=end)


def _find_quotations(tokens: list[str]) -> Iterator[Span]:
    start, closing_quote = 0, None
    for index, token in enumerate(tokens):
        if token == closing_quote:
            yield start, index - (tokens[index - 1] in ",.")
            closing_quote = None
        elif token in _CLOSING_QUOTES:
            start, closing_quote = index + 1, _CLOSING_QUOTES[token]


def _find_subject(tokens: list[str]) -> list[Span]:
    """What the first sentence defines, as in `Day After Day is a film`."""
    end = next((index for index, token in enumerate(tokens) if token in _SUBJECT_ENDS), 0)
    return [(int(tokens[0] == "The"), end)] if end else []


def _is_title(tokens: list[str]) -> bool:
    """Whether all but the minor words are capitalized."""
    words = [
        t for t in tokens if t not in _MINOR_WORDS and not is_particle(t) and t[0] not in "'\u2019"
    ]
    return 0 < len(tokens) <= _MAX_TITLE_TOKENS and all(
        w[0].isalnum() and not w[0].islower() for w in words
    )


def _extend_mention(sentence: TokenizedSentence, start: int, end: int) -> None:
    """The span gets the type of its longest name, if it has one."""
    names = [m for m in sentence.mentions if start <= m.start and m.end <= end and m.value is None]
    if names:
        source = max(names, key=lambda mention: (mention.end - mention.start, mention.score))
        extended = TokenMention(
            start, end, source.type, source.score, predicted_type=source.predicted_type
        )
        sentence.add_mentions([extended])
