"""The parts of a project's documents that a language model reads in one request."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from relabel_plugin.runs.review_file import read_review_lines
from relabel_plugin.workflows.annotation.prompts import ITEM_LENGTH, compute_digest


class Passage(NamedTuple):
    document: str
    start: int
    end: int


def iter_passages(texts: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Passage]]:
    """With their digests. `texts` have their document ids, and are cut at a line break if any."""
    for document, text in texts:
        start = 0
        while start < len(text):
            end = min(start + ITEM_LENGTH, len(text))
            if end < len(text):
                cuts = (text.rfind(x, (start + end) // 2, end) + 1 for x in ("\n", ". ", " "))
                end = next(filter(None, cuts), end)
            if text[start:end].strip():
                yield compute_digest(text[start:end]), Passage(document, start, end)
            start = end


def compute_read_fraction(path: Path, texts: Iterable[tuple[str, str]]) -> float:
    """The probability that a fact in the training `texts` is in a passage that `path` lists.

    Training has every read passage with a fact, so the others count too. Without `path` it is 1.
    """
    if not (read := {x.line.id for x in read_review_lines(path)} if path.exists() else set()):
        return 1.0
    return len(read) / (len(read) + sum(digest not in read for digest, _ in iter_passages(texts)))
