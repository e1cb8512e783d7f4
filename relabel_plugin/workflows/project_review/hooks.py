"""What `relabel build` does with a project's decisions."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from relabel_plugin.inference.fact_features import get_name_key
from relabel_plugin.inference.rescorer import Rescorer, RescorerSettings
from relabel_plugin.io.files import read_json_lines
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import Schema
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.text.language import DEFAULT_LANGUAGE
from relabel_plugin.workflows.project_review.anchors import Span, compute_text_digest
from relabel_plugin.workflows.project_review.candidates import Candidates, load_embeddings
from relabel_plugin.workflows.project_review.document import ReviewedDocument
from relabel_plugin.workflows.project_review.log import NA, DecisionLog, DocumentLog, Entry
from relabel_plugin.workflows.project_review.model import FactModel
from relabel_plugin.workflows.project_review.state import ReviewState
from relabel_plugin.workflows.project_review.vocabulary import Vocabulary


class ProjectDecisions:
    """The decisions of review.jsonl, matched to `documents`, each with an `id` and a `text`."""

    def __init__(
        self,
        review_path: Path,
        documents: Iterable[Record],
        knowledge_base: KnowledgeBase,
        schema: Schema,
        language: str = DEFAULT_LANGUAGE,
    ) -> None:
        has_review = review_path.exists()
        self.texts = {str(d["id"]): d["text"] for d in documents} if has_review else {}
        self.vocabulary, self.log = (
            Vocabulary(knowledge_base, schema, language),
            DecisionLog(self.texts),
        )
        self.log.read_file(review_path)
        self.document_ids = {key for key, entries in self.log.documents.items() if entries}
        for key in self.texts.keys() - self.log.documents.keys():
            del self.texts[key]
        times = (entry.decision.time or "" for entry in self.log.iter_entries("decision"))
        self.latest_time = max(times, default=None)

    def compute_digest(self, scope: str = "all") -> str:
        """With the scope "entities", only of the decisions that can change a mention."""
        entries = [
            entry
            for document in sorted(self.document_ids)
            for *_, entry in self.log.documents[document].values()
            if scope == "all" or (entry.role != "skip" and entry.decision.label != NA)
        ]
        return compute_text_digest(msgspec.json.encode(entries).decode())

    def compute_proposal_digest(self) -> str:
        """Of what a language model found for the labels that the table lacks."""
        entries = (e for document in self.document_ids for e in self._list_proposals(document))
        return compute_text_digest(repr(sorted((e.subject.id, e.decision.label) for e in entries)))

    def apply_to_entities(self, document: str | int, entities: list[Record]) -> list[Record]:
        """For training. `entities` are a record's; a decided one gets `"verified": true`."""
        if (document := str(document)) not in self.document_ids:
            return entities
        found, log = {(m["start"], m["end"]) for m in entities}, DocumentLog()
        for entry in self._list_proposals(document):  # before the decisions, which override them
            is_missing = not found.issuperset(entry.subject.spans)
            if is_missing and entry.subject.kind == "entity":
                log[entry.subject, "annotation"] = [entry._replace(role="decision")]
        proposed = {subject.spans[0] for subject, _ in log}
        log |= {
            key: value for key, value in self.log.documents[document].items() if "decision" in key
        }
        proposed -= {s.spans[0] for s, role in log if role == "decision" and s.kind == "entity"}
        record = {"id": document, "entities": entities, "relations": []}
        mentions = self._make_document(record, log).serialize()["entities"]
        for mention in mentions:
            if (mention["start"], mention["end"]) in proposed:
                mention.pop("verified", None)
        return mentions

    def apply_to_training_record(self, record: Record) -> Record:
        """Adds `verified`."""
        if (document := str(record["id"])) not in self.document_ids:
            return record
        ids: dict[Span | str, str] = {}
        for entity in record["entities"]:
            for start, end in entity["mentions"]:
                ids[start, end] = entity["id"]
                ids.setdefault(get_name_key(record["text"][start:end]), entity["id"])

        def find_fact(entry: Entry, relation: str | None) -> tuple | None:
            head, tail = (
                ids.get(span, ids.get(get_name_key(record["text"][slice(*span)])))
                for span in entry.subject.spans
            )
            is_valid = None not in (head, tail) and head != tail
            is_valid &= relation in self.vocabulary.schema.relations
            return (head, relation, tail) if is_valid else None

        facts = [tuple(fact) for fact in record["facts"]]
        proposals = (e for e in self._list_proposals(document) if e.subject.kind == "fact")
        facts += filter(None, (find_fact(entry, entry.decision.label) for entry in proposals))
        answers = {}
        for (subject, role), (*_, entry) in self.log.documents[document].items():
            if subject.kind == "fact" and role == "decision":
                answers[find_fact(entry, subject.relation)] = False
                answers[find_fact(entry, entry.decision.label)] = True
        verified = [[*fact, flag] for fact, flag in answers.items() if fact]
        return record | {"facts": list(map(list, dict.fromkeys(facts))), "verified": verified}

    def iter_reviewed_records(
        self, records_path: Path, embeddings_path: Path, rescorer: Rescorer, min_score: float
    ) -> Iterator[Record]:
        """Rescored, with the decisions applied, and with the relations from `min_score`."""
        embeddings, schema, start = load_embeddings(embeddings_path), self.vocabulary.schema, 0
        for record in read_json_lines(records_path):
            end = start + len(record["relations"])
            record, start = rescorer.replace_scores(record, embeddings[start:end], schema), end
            if (document := str(record["id"])) in self.document_ids:
                record = self._make_document(record, self.log.documents[document]).serialize()
            record = rescorer.relabel_mentions(record, schema)
            yield record | {
                "relations": [r for r in record["relations"] if r["score"] >= min_score]
            }

    def _make_document(self, record: Record, log: DocumentLog) -> ReviewedDocument:
        return ReviewedDocument(record, self.texts[str(record["id"])], log, self.vocabulary)

    def _list_proposals(self, document: str) -> list[Entry]:
        """The entities and facts that a language model found by reading the whole document."""
        return [
            entry
            for (_, role), (*_, entry) in self.log.documents[document].items()
            if role == "annotation" and entry.decision.origin == "span"
            if entry.decision.label not in (None, NA, OUTSIDE)
        ]


def fit_rescorer(
    decisions: ProjectDecisions,
    records_path: Path,
    embeddings_path: Path,
    trained_until: str | None = None,
    settings: RescorerSettings = RescorerSettings(),  # noqa: B008
) -> Rescorer:
    """trained_until: see `Rescorer`."""
    if not decisions.document_ids:
        return Rescorer(settings, trained_until)
    vocabulary = decisions.vocabulary
    candidates = Candidates(records_path, embeddings_path, vocabulary.schema, settings)
    state = ReviewState(candidates, decisions.texts, decisions.log, vocabulary)
    return FactModel(candidates, state.list_observations(), trained_until).make_rescorer()
