"""A project's review.jsonl, matched to the current documents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from relabel_plugin.errors import InputError, MalformedRecordError
from relabel_plugin.io.records import Record, validate_record
from relabel_plugin.runs.review_file import Decision, LocatedLine, read_review_lines
from relabel_plugin.workflows.project_review.anchors import (
    SPAN_COUNTS,
    Kind,
    Quote,
    Span,
    Subject,
    compute_text_digest,
    locate_quote,
    make_quote,
)

NA = "NA"  # the document does not state the fact
NIL = "NIL"  # the table lacks the entity

Role = Literal["decision", "skip", "annotation"]


class Entry(NamedTuple):
    """A line of the log. A "decision" without a label withdraws those on its subject."""

    subject: Subject
    decision: Decision
    role: Role = "decision"
    types: tuple[str | None, ...] = ()  # of a fact's arguments, which a rebuild may not find
    score: float | None = None  # as shown, for an item that was passed over
    evidence: tuple[str, ...] = ()  # the sentences that were shown for a fact


class _Line(msgspec.Struct):
    kind: Kind
    document: str | int
    spans: tuple[Span, ...]
    quotes: tuple[Quote, ...]
    digest: str = ""  # of the document's text
    relation: str | None = None
    types: tuple[str | None, ...] = ()
    score: float | None = None
    evidence: tuple[str, ...] = ()


# For one document, the least recently decided first. A list has each reviewer's latest entry.
DocumentLog = dict[tuple[Subject, Role], list[Entry]]


class DecisionLog:
    """texts: by document id."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts, self._ids_by_digest = texts, dict[str, str]()
        self._digests: dict[str, str] = {}
        self._records: list[Record] = []  # the lines that have been applied
        self.documents: defaultdict[str, DocumentLog] = defaultdict(dict)
        self.unmatched: dict[Subject, Record] = {}

    def read_file(self, path: Path) -> set[str]:
        """Returns the ids of the documents whose entries may have changed."""
        lines = list(read_review_lines(path)) if path.exists() else []
        changed_ids, known_count = set(), len(self._records)
        if [line.record for line in lines[:known_count]] != self._records:  # edited or replaced
            changed_ids, known_count = set(self.documents), 0
        matches = [self._match_line(line) for line in lines[known_count:]]  # may raise
        if not known_count:
            self.documents, self.unmatched = defaultdict(dict), {}
        for located, (entry, cause) in zip(lines[known_count:], matches, strict=True):
            if cause is None:
                self._add_entry(entry)
                changed_ids.add(entry.subject.document)
            elif entry.role == "decision":
                self.unmatched.pop(entry.subject, None)
                if entry.decision.label is not None:
                    details = {"location": located.location, "cause": cause}
                    self.unmatched[entry.subject] = located.record | details
        self._records = [line.record for line in lines]
        return changed_ids

    def add_entries(self, entries: Iterable[Entry], records: Iterable[Record]) -> None:
        """Call it after `records` have been appended to the file."""
        for entry in entries:
            self._add_entry(entry)
        self._records += records

    def get_entries(self, subject: Subject, role: Role = "decision") -> list[Entry]:
        return self.documents.get(subject.document, {}).get((subject, role), [])

    def iter_entries(self, role: Role) -> Iterator[Entry]:
        """The latest one for each subject."""
        for log in self.documents.values():
            yield from (entries[-1] for key, entries in log.items() if key[1] == role)

    def serialize_entry(self, entry: Entry) -> Record:
        subject, decision, text = entry.subject, entry.decision, self._texts[entry.subject.document]
        record = {"id": subject.id, "label": None} | msgspec.to_builtins(decision)
        record |= {"origin": decision.origin} | msgspec.structs.asdict(subject)
        record["quotes"] = [make_quote(text, span) for span in subject.spans]
        record |= {"digest": self._get_digest(subject.document), "types": entry.types or None}
        record |= {"score": entry.score, "evidence": entry.evidence or None}
        if decision.label is None and entry.role != "decision":
            record["skipped"] = True
        if decision.is_annotation or decision.label is not None:
            record["verified"] = not decision.is_annotation
        record = {k: v for k, v in record.items() if v is not None or k == "label"}
        return msgspec.json.decode(msgspec.json.encode(record))  # as it will be read

    def _add_entry(self, entry: Entry) -> None:
        log, key = self.documents[entry.subject.document], (entry.subject, entry.role)
        earlier = log.pop(key, [])
        if entry.role != "decision":
            log[key] = [entry]
        elif entry.decision.label is not None:
            others = [old for old in earlier if old.decision.reviewer != entry.decision.reviewer]
            log[key] = [*others, entry]

    def _get_digest(self, document: str) -> str:
        if document not in self._digests:
            self._digests[document] = compute_text_digest(self._texts[document])
        return self._digests[document]

    def _find_document(self, line: _Line) -> str | None:
        """The one with the same text, preferably under the same id; else the one with that id."""
        document = str(line.document) if str(line.document) in self._texts else None
        if document is not None and self._get_digest(document) == line.digest:
            return document
        if not self._ids_by_digest:
            self._ids_by_digest = {self._get_digest(key): key for key in self._texts}
        return self._ids_by_digest.get(line.digest, document)

    def _match_line(self, located: LocatedLine) -> tuple[Entry, str | None]:
        """Also returns the cause, if the line matches nothing."""
        try:
            line = validate_record(located.record, _Line)
            if not len(line.spans) == len(line.quotes) == SPAN_COUNTS[line.kind]:
                raise MalformedRecordError(f"expected {SPAN_COUNTS[line.kind]} spans and quotes")
            if (line.kind == "fact") != (line.relation is not None):
                raise MalformedRecordError("a fact, and nothing else, must have a `relation`")
        except MalformedRecordError as error:
            raise InputError(f"{located.location}: {error}") from None
        role: Role = "skip" if located.line.skipped else "decision"
        role = "annotation" if located.decision.is_annotation else role
        subject = Subject(line.kind, str(line.document), line.spans, line.relation)
        entry = Entry(subject, located.decision, role, line.types, line.score, line.evidence)
        if (document := self._find_document(line)) is None:
            return entry, "the project no longer has this document"
        text, is_unchanged = self._texts[document], self._get_digest(document) == line.digest
        spans = [
            span
            if is_unchanged and text[slice(*span)] == quote[1]
            else locate_quote(text, quote, span)
            for span, quote in zip(line.spans, line.quotes, strict=True)
        ]
        sentences = () if is_unchanged else line.evidence
        if None in spans or not all(locate_quote(text, ("", s, ""), (0, 0)) for s in sentences):
            return entry, "the document no longer has this text"
        located_spans = tuple(filter(None, spans))
        return entry._replace(
            subject=Subject(line.kind, document, located_spans, line.relation)
        ), None
