"""Corrections, as a file format receives them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from relabel_plugin.formats.hierarchy import get_ancestors
from relabel_plugin.io.records import Record
from relabel_plugin.text.document import Document, Fact, Mention
from relabel_plugin.text.offsets import Span

MARKS = ("verified", "inferred")


class Edit(NamedTuple):
    """The correction of one example of a document."""

    label: str | None  # `None` keeps the given labels
    mark: str | None = None  # one of `MARKS`
    is_change: bool = True  # whether `label` differs from the given labels
    record_index: int = 0  # among the records of the document
    mention_index: int | None = None  # `None` for a relation, or a span that the record lacks
    span: Span = (0, 0)  # of a mention that the record lacks, in the record's units
    is_entity: bool = True  # false if NER removes or rejects the span
    fact: tuple[str, str, str] = ("", "", "")  # of `facts`: the head id, given label and tail id

    def list_labels(self) -> list[str]:
        return [*get_ancestors(self.label), self.label] if self.label else []

    def write_mark(self, annotation: Record) -> None:
        if self.mark:
            annotation[self.mark] = True
        if self.mark == "verified":
            annotation.pop("inferred", None)


Edits = Mapping[int, list[Edit]]  # by the line number with which the reader yields the document


@dataclass
class DocumentEdits:
    """The `Edit`s of `document` at its offsets. Keys index its lists; `None` removes an item."""

    document: Document
    mentions: dict[int, Mention | None] = field(default_factory=dict)
    facts: dict[int, str | None] = field(default_factory=dict)
    new_mentions: list[Mention] = field(default_factory=list)
    new_facts: list[Fact] = field(default_factory=list)

    @classmethod
    def from_annotations(cls, document: Document) -> "DocumentEdits":
        """The edits that add all annotations to the bare text."""
        return cls(document, new_mentions=document.mentions, new_facts=document.facts)
