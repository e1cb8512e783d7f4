"""A `DocumentFormat` as a format of mention records. A long document becomes several records."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from relabel_plugin.formats.base import (
    FileFormat,
    Losses,
    count_lost_marks,
    parse_items,
)
from relabel_plugin.formats.document import Document, DocumentFormat, Edits
from relabel_plugin.formats.mentions import (
    count_lost_non_entities,
    diff_mentions,
    make_annotation,
    make_document,
    to_character_offsets,
)
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import ParsedLine, Record

MAX_PASSAGE_LENGTH = 1000  # in characters; each example of a review repeats its passage


def make_mention_format(documents: DocumentFormat) -> FileFormat:
    def read(source: Source) -> Iterator[ParsedLine]:
        def make_records(document: Document) -> Iterator[Record]:
            source.unread["relations"] += len(document.relations)
            return (passage.make_record() for passage, _, _ in _split_document(document))

        return parse_items(documents.read(source), make_records)

    def write(records: Iterable[Record], output: Path, losses: Losses) -> None:
        assert documents.write
        documents.write((make_document(record, losses) for record in records), output, losses)

    def rewrite(source: Source, records: Iterator[Record], output: Path, losses: Losses) -> None:
        assert documents.rewrite
        documents.rewrite(source, partial(_compute_edits, records, losses), output, losses)

    writers = write if documents.write else None, rewrite if documents.rewrite else None
    return FileFormat(documents.detect, read, *writers, documents)


def _split_document(document: Document) -> Iterator[tuple[Document, int, list[int]]]:
    """Each passage, its offset, and the indices of its mentions."""
    starts = _choose_passage_starts(document)
    groups: list[list[int]] = [[] for _ in starts]
    for index, mention in enumerate(document.mentions):
        groups[max(bisect_right(starts, mention.start) - 1, 0)].append(index)
    for (start, end), indices in zip(pairwise([*starts, len(document.text)]), groups, strict=True):
        yield document.extract_passage(start, end, indices), start, indices


def _choose_passage_starts(document: Document) -> list[int]:
    """As many sentences as fit. A sentence that is too long is cut between words."""
    starts, text = [0], document.text
    if len(text) > MAX_PASSAGE_LENGTH:
        sentences = document.find_passage_boundaries()
        words = [0, *document.select_boundaries(m.end() for m in re.finditer(r"\s+", text))]
        while (limit := starts[-1] + MAX_PASSAGE_LENGTH) < len(text):
            positions = [(cuts, bisect_right(cuts, limit)) for cuts in (sentences, words)]
            before = [cuts[index - 1] for cuts, index in positions]
            after = [cuts[index] for cuts, index in positions if index < len(cuts)]
            if not (candidates := [i for i in (*before, *sorted(after)) if i > starts[-1]]):
                break
            starts.append(candidates[0])
    return starts


def _compute_edits(records: Iterator[Record], losses: Losses, document: Document) -> Edits:
    edits = Edits(document)
    for passage, offset, indices in _split_document(document):
        count_lost_non_entities(losses, record := next(records))
        old, new = passage.make_record()["mentions"], record["mentions"]
        count_lost_marks(losses, new)
        changes, added = diff_mentions(*([*map(make_annotation, m)] for m in (old, new)))
        for index, mention in changes.items():
            edits.mentions[indices[index]] = mention and to_character_offsets(
                mention, passage, offset
            )
        edits.new_mentions += [to_character_offsets(m, passage, offset) for m in added]
    removed = {
        index
        for index, mention in edits.mentions.items()
        if mention is None and "entity" not in document.mentions[index].extra
    }
    for index, relation in enumerate(document.relations):
        if relation.head in removed or relation.tail in removed:
            edits.relations[index] = None
            losses["relations of removed mentions"] += 1
    return edits
