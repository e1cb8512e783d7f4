"""Turning blocks of text into encoded records."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from relabel_plugin.io.files import encode_json_line
from relabel_plugin.io.records import Record
from relabel_plugin.kb.name_matcher import NameMatcher
from relabel_plugin.tasks.labeler import AlignmentCounts, Labeler
from relabel_plugin.text.language import DEFAULT_LANGUAGE, parse_language
from relabel_plugin.text.sources import TextBlock
from relabel_plugin.workflows.alignment.entity_matcher import EntityMatcher

# A document's own key with one of these names would change the meaning of its records.
_RESERVED_KEYS = frozenset(
    "document h inferred language mentions offsets relation sentences t text token tokens "
    "verified".split()
)


@dataclass
class Aligner:
    labeler: Labeler
    matcher: NameMatcher | EntityMatcher
    language: str
    has_several_files: bool  # if so, a mention's id starts with the name of its file

    def align_batch(self, batch: list[tuple[TextBlock, int]]) -> tuple[bytes, AlignmentCounts]:
        """Each block comes with its column: the number of characters before it on its line."""
        counts = AlignmentCounts()
        records = (r for item in batch for r in self._align_text_block(*item, counts))
        content = b"".join(map(encode_json_line, records))
        counts.case_mismatches = self.matcher.pop_case_mismatches()
        return content, counts

    def _align_text_block(
        self, text_block: TextBlock, column: int, counts: AlignmentCounts
    ) -> Iterator[Record]:
        text, base = text_block.document.text, text_block.offset or 0
        shared = self._make_shared_keys(text_block)
        prefix = f"{text_block.file_name}:" if self.has_several_files else ""
        line_number, number, position = text_block.line_number, 0, 0
        sentence_count = labeled_count = token_count = matched_token_count = 0
        for sentence in self.matcher.match_sentences(text):
            start, end = sentence.get_offsets(0, len(sentence.tokens))
            if text_block.offset is not None:
                if line_count := text.count("\n", position, start):
                    line_number, number, column = line_number + line_count, 0, 0
                position = start
            number += 1
            sentence_count += 1
            token_count += len(sentence.tokens)
            for mention in sentence.mentions:
                counts.matches[mention.span.names] += 1
                matched_token_count += mention.end - mention.start
            # Where a long line is cut into blocks, the column keeps the ids unique.
            sentence_id = f"{prefix}{line_number}{f'.{column}' if column else ''}-{number}"
            if records := list(self.labeler.label_sentence(sentence, sentence_id, base, counts)):
                labeled_count += records[0].get("mentions") != []
                source: Record = {"text": text[start:end], "offsets": (base + start, base + end)}
                source |= text_block.document.get_page_field(start)
                yield from (shared | record | source for record in records)
        counts.totals["sentences"] += sentence_count
        counts.totals["sentences labelled"] += labeled_count
        counts.totals["tokens"] += token_count
        counts.totals["tokens in mentions"] += matched_token_count

    def _make_shared_keys(self, text_block: TextBlock) -> Record:
        shared = {
            f"source_{key}" if key in _RESERVED_KEYS and not self._is_language(key, v) else key: v
            for key, v in text_block.document.metadata.items()
        }
        shared["document"] = text_block.document.id
        if self.language != DEFAULT_LANGUAGE:
            shared["language"] = self.language
        return shared

    def _is_language(self, key: str, value: object) -> bool:
        return key == "language" and parse_language(value, "") == self.language


def batch_text_blocks(
    text_blocks: Iterable[TextBlock], character_count: int
) -> Iterator[list[tuple[TextBlock, int]]]:
    batch, size, column = [], 0, 0
    for text_block in text_blocks:
        text = text_block.document.text
        column = column if text_block.offset else 0
        batch.append((text_block, column))
        column = len(text.rpartition("\n")[2]) + (0 if "\n" in text else column)
        size += len(text) + 1
        if size >= character_count:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
