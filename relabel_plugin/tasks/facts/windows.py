"""Cutting a document into overlapping windows, each of which an encoder reads at once."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from relabel_plugin.formats.fact_records import DocumentRecord
from relabel_plugin.text.document import find_token_span
from relabel_plugin.text.segmentation import iter_sentences


class WindowMention(NamedTuple):
    start: int  # in tokens
    end: int
    entity_index: int  # in the document
    sentence_index: int  # in the document
    characters: tuple[int, int, int, int]  # the range of the mention, then that of its sentence


class Window(NamedTuple):
    tokens: list[str]
    start: int  # in characters
    end: int
    mentions: list[WindowMention]  # in order; their tokens count from the start of the window
    repeated_count: int  # of the leading mentions, which the previous window also has


def iter_windows(
    document: DocumentRecord, language: str, max_tokens: int, max_mentions: int
) -> Iterator[Window]:
    """A window has whole sentences, and repeats about a third of the previous one."""
    tokens, offsets, bounds = [], [], [0]
    for sentence_tokens, sentence_offsets in iter_sentences(document.text, language):
        tokens += sentence_tokens
        offsets += sentence_offsets
        bounds.append(len(tokens))
    mentions = []
    for entity_index, entity in enumerate(document.entities):
        for span in set(entity.mentions):
            start, end = find_token_span(offsets, *span)
            if start < end:  # else it has only whitespace or markup
                index = bisect_right(bounds, start) - 1
                sentence_end = bounds[bisect_left(bounds, end)]
                characters = *span, offsets[bounds[index]][0], offsets[sentence_end - 1][1]
                mentions.append(WindowMention(start, end, entity_index, index, characters))
    mentions.sort()
    starts = [mention.start for mention in mentions]
    mention_bounds = [bisect_left(starts, bound) for bound in bounds]

    first = previous_last = 0  # indices into `bounds`
    while previous_last < len(bounds) - 1:
        last = min(
            bisect_right(bounds, bounds[first] + max_tokens),
            bisect_right(mention_bounds, mention_bounds[first] + max_mentions),
        )
        last = max(last - 1, previous_last + 1)
        own, base = mentions[mention_bounds[first] : mention_bounds[last]], bounds[first]
        end = max([bounds[last], *(mention.end for mention in own)])
        yield Window(
            tokens[base:end],
            offsets[base][0],
            max([offsets[end - 1][1], *(mention.characters[3] for mention in own)]),
            [
                mention._replace(start=mention.start - base, end=mention.end - base)
                for mention in own
            ],
            mention_bounds[previous_last] - mention_bounds[first],
        )
        overlap_start = bisect_left(bounds, bounds[last] - max_tokens // 3)
        mention_start = bisect_left(mention_bounds, mention_bounds[last] - max_mentions // 3)
        first, previous_last = min(max(overlap_start, mention_start, first + 1), last), last
