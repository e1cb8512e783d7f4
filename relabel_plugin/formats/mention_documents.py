"""Between documents and mention records. A long document becomes several records."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from more_itertools import always_iterable

from relabel_plugin.errors import InvalidExampleError
from relabel_plugin.formats.edits import DocumentEdits, Edit
from relabel_plugin.formats.mention_records import NON_ENTITIES_KEY, MentionRecord, check_mentions
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, omit_keys, validate_record
from relabel_plugin.text import format_1
from relabel_plugin.text.document import Document, Mention, find_token_span, join_tokens
from relabel_plugin.text.offsets import Span

MAX_RECORD_LENGTH = 1000  # in characters; each example of a review repeats its record's text
RECORD_KEYS = frozenset(
    "text tokens token mentions non_entities sentences h t relation verified".split()
)


def iter_records(document: Document, source: Source) -> Iterator[Record]:
    source.unread["relations"] += len(document.facts)
    return (make_record(part) for part, _, _ in _split_document(document))


def make_record(document: Document) -> Record:
    record: Record = omit_keys(document.metadata, RECORD_KEYS) | {"text": document.text}
    if (tokens := document.token_spans) is not None:
        record["tokens"] = [document.text[start:end] for start, end in tokens]
        if " ".join(record["tokens"]) == document.text:
            del record["text"]
    record["mentions"] = []
    for m in document.mentions:
        start, end = find_token_span(tokens, m.start, m.end) if tokens else (m.start, m.end)
        record["mentions"].append({"start": start, "end": end, "labels": m.labels, **m.metadata})
    return record


def iter_documents(records: Iterable[Record], output: Output) -> Iterator[Document]:
    """Mentions with an unusable span or no label are counted and omitted."""
    for record in records:
        fields = validate_record(record, MentionRecord)
        document = Document(record.get("id", ""), fields.text or "", omit_keys(record, RECORD_KEYS))
        if isinstance(non_entities := record.get(NON_ENTITIES_KEY), list):
            output.warnings[f"`{NON_ENTITIES_KEY}` marks"] += len(non_entities)
        if fields.tokens is not None:
            document.text, document.token_spans = join_tokens(fields.tokens, fields.text)
        for given, mention in zip(record["mentions"], check_mentions(fields), strict=True):
            if isinstance(mention, InvalidExampleError):
                output.warnings[f"unusable mentions ({mention.cause})"] += 1
            elif not (labels := list(always_iterable(mention.labels or None))):
                output.warnings["unusable mentions (no label)"] += 1
            else:
                span = to_character_span(document, (mention.start, mention.end))
                metadata = omit_keys(given, ("start", "end", "labels"))
                document.mentions.append(Mention(*span, labels, metadata))
        yield document


def iter_tokenized(
    records: Iterable[Record], output: Output
) -> Iterator[tuple[list[str], list[Mention], Record]]:
    """For a format of tokens: each record's tokens, its mentions by token, and its other keys."""
    for document in iter_documents(records, output):
        token_spans = document.tokenize()
        tokens = [document.text[start:end] for start, end in token_spans]
        output.warnings["texts whose spacing is not kept"] += " ".join(tokens) != document.text
        for mention in document.mentions:
            output.count_lost_keys(mention.metadata)
            mention.start, mention.end = find_token_span(token_spans, mention.start, mention.end)
        yield tokens, document.mentions, document.metadata


def to_character_span(document: Document, span: Span) -> Span:
    """`span` is in the units of the document's record: tokens if it has any, else characters."""
    tokens = document.token_spans
    return span if tokens is None else (tokens[span[0]][0], tokens[span[1] - 1][1])


def resolve_edits(document: Document, edits: list[Edit], output: Output) -> DocumentEdits:
    """A new mention takes the id and the facts of a removed one that it overlaps."""
    parts, resolved = list(_split_document(document)), DocumentEdits(document)
    for edit in edits:
        part, offset, indices = parts[edit.record_index]
        if edit.mention_index is None:
            start, end = to_character_span(part, edit.span)
            resolved.new_mentions.append(Mention(offset + start, offset + end, edit.list_labels()))
        else:
            old = document.mentions[index := indices[edit.mention_index]]
            new = Mention(old.start, old.end, edit.list_labels())
            resolved.mentions[index] = new if edit.is_entity else None
    removed = set()
    for index in sorted(index for index, new in resolved.mentions.items() if new is None):
        old, added = document.mentions[index], resolved.new_mentions
        if overlaps := [i for i, m in enumerate(added) if m.start < old.end and old.start < m.end]:
            resolved.mentions[index] = added.pop(overlaps[0])
        elif "entity" not in old.metadata:
            removed.add(index)
    for index, fact in enumerate(document.facts):
        if fact.head in removed or fact.tail in removed:
            resolved.facts[index] = None
            output.warnings["relations of removed mentions"] += 1
    return resolved


def _split_document(document: Document) -> Iterator[tuple[Document, int, list[int]]]:
    """The part for each record, its offset, and the indices of its mentions."""
    starts = _choose_record_starts(document)
    groups: list[list[int]] = [[] for _ in starts]
    for index, mention in enumerate(document.mentions):
        groups[max(bisect_right(starts, mention.start) - 1, 0)].append(index)
    for (start, end), indices in zip(pairwise([*starts, len(document.text)]), groups, strict=True):
        yield document.extract_range(start, end, indices), start, indices


def _choose_record_starts(document: Document) -> list[int]:
    """As many sentences as fit. A sentence that is too long is cut between words."""
    starts, text = [0], document.text
    if len(text) > MAX_RECORD_LENGTH:
        # Stored reviews quote the records, so these cuts follow no later sentence splitter.
        ends = document.sentence_starts or format_1.find_sentence_offsets(text)
        sentences = document.select_boundaries(ends)
        words = document.select_boundaries(m.end() for m in re.finditer(r"\s+", text))
        while (limit := starts[-1] + MAX_RECORD_LENGTH) < len(text):
            positions = [(cuts, bisect_right(cuts, limit)) for cuts in (sentences, words)]
            before = [cuts[index - 1] for cuts, index in positions]
            after = [cuts[index] for cuts, index in positions if index < len(cuts)]
            if not (candidates := [i for i in (*before, *sorted(after)) if i > starts[-1]]):
                break
            starts.append(candidates[0])
    return starts
