"""The sentences that support a predicted fact."""

from typing import NamedTuple

import numpy as np

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.io.records import Record
from relabel_plugin.tasks.facts.corpus import PairCorpus
from relabel_plugin.tasks.facts.modality import is_asserted

_MAX_SENTENCE_COUNT = 3
_MIN_RELATIVE_WEIGHT = 0.5  # of a further occurrence, to that of the first


class Occurrences(NamedTuple):
    """The pairs of mentions of one example."""

    window_index: int
    ranges: list[list[list[int]]]  # for the head and the tail of each: see `WindowMention`
    weights: list[float]  # descending
    is_denied: bool  # whether sentences have both entities, and none of those is an assertion

    @classmethod
    def from_mentions(
        cls, corpus: PairCorpus, example_index: int, mentions: IntArray, weights: np.ndarray
    ) -> "Occurrences":
        window = int(corpus.entity_windows[corpus.pairs[example_index, 0]])
        order = np.argsort(-weights, kind="stable")
        ranges = corpus.mention_characters[mentions[order]].tolist()
        prefixes = [
            corpus.get_text(window, head[2], max(head[0], tail[0]))
            for head, tail in ranges
            if head[2] == tail[2]
        ]
        is_denied = bool(prefixes) and not any(map(is_asserted, prefixes))
        return cls(window, ranges, weights[order].tolist(), is_denied)

    def serialize_evidence(self, corpus: PairCorpus) -> list[Record]:
        """Those of the first occurrence, in reading order, then those of other strong ones."""
        sentences: dict[int, Record] = {}  # by start
        for (head, tail), weight in zip(self.ranges, self.weights, strict=True):
            starts = {head[2], tail[2]}
            if weight < _MIN_RELATIVE_WEIGHT * self.weights[0]:
                break
            if len(sentences.keys() | starts) > _MAX_SENTENCE_COUNT:
                continue
            for start in sorted(starts - sentences.keys()):
                end = max(mention[3] for mention in (head, tail) if mention[2] == start)
                sentences[start] = {
                    "start": start,
                    "end": end,
                    "text": corpus.get_text(self.window_index, start, end),
                    "weight": round(weight, 4),
                    "head_span": head[:2] if head[2] == start else None,
                    "tail_span": tail[:2] if tail[2] == start else None,
                }
        return list(sentences.values())
