"""A project's candidates with the decisions on them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from relabel_plugin.errors import InputError
from relabel_plugin.inference.fact_table import list_fact_keys
from relabel_plugin.runs.review_file import QUEUE_ORIGINS, Decision
from relabel_plugin.workflows.project_review.anchors import Subject
from relabel_plugin.workflows.project_review.candidates import Candidates
from relabel_plugin.workflows.project_review.document import ItemState, ReviewedDocument
from relabel_plugin.workflows.project_review.log import DecisionLog, Entry
from relabel_plugin.workflows.project_review.vocabulary import Vocabulary

_CACHED_DOCUMENT_COUNT = 64


class Observation(NamedTuple):
    """What is known of one candidate."""

    proposed_label: str
    origin: str  # how it first came up
    decision: Decision | None
    skip: Entry | None
    annotation: Decision | None


class ReviewState:
    """It is not thread-safe."""

    def __init__(
        self,
        candidates: Candidates,
        texts: Mapping[str, str],
        log: DecisionLog,
        vocabulary: Vocabulary,
    ) -> None:
        self.candidates, self.texts, self.log, self.vocabulary = candidates, texts, log, vocabulary
        self.document_ids = list(candidates.document_indices)
        self.is_open = candidates.is_valid.copy()  # (items,): undecided, and still a candidate
        self.is_new = candidates.is_new.copy()  # (facts,)
        self._observations: dict[str, dict[int, Observation]] = {}  # by document and item index
        self._accepted: dict[str, dict[str, bool]] = {}  # by document and row: whether it is new
        self.documents: dict[str, ReviewedDocument] = {}  # those with entries
        self._get_unreviewed = lru_cache(_CACHED_DOCUMENT_COUNT)(self._make_document)
        self.update_documents(list(log.documents))

    def get_document(self, document: str | int) -> ReviewedDocument:
        if (document := str(document)) not in self.candidates.document_indices:
            raise InputError(f"the project has no document {document!r}")
        return self.documents.get(document) or self._get_unreviewed(document)

    def get_item_state(self, subject: Subject) -> ItemState:
        return self.get_document(subject.document).get_state(subject)

    def get_subject(self, index: int) -> Subject:
        position, kind, row = self.candidates.locate_item(index)
        document = self.get_document(self.document_ids[position])
        states = document.fact_states if kind == "fact" else document.mention_states
        return next(state.subject for state in states.values() if row in state.rows)

    def get_index(self, state: ItemState) -> int | None:
        """A fact that a merge has made of several candidates is the one with the best score."""
        indices = self.candidates.get_index_range(state.subject.document, state.subject.kind)
        if len(state.rows) < 2:
            return indices[state.rows[0]] if state.rows else None
        return max((indices[row] for row in state.rows), key=self.candidates.prior_logits.item)

    def list_observations(self) -> list[tuple[int, Observation]]:
        return sorted(pair for values in self._observations.values() for pair in values.items())

    def update_documents(self, document_ids: Iterable[str]) -> None:
        """Call it for the documents whose entries have changed."""
        self._get_unreviewed.cache_clear()
        for document_id in document_ids:
            self._update_document(document_id)
        accepted = {key: flag for rows in self._accepted.values() for key, flag in rows.items()}
        self.accepted_new_count, group_ids = (
            sum(accepted.values()),
            self.candidates.group_ids_by_key,
        )
        # (groups,): the rows of facts.csv that some document is decided to state
        self.is_accepted = np.zeros(len(group_ids), bool)
        self.is_accepted[[group_ids[key] for key in accepted if key in group_ids]] = True

    def count_answers(self) -> int:
        return sum(e.decision.origin in QUEUE_ORIGINS for e in self.log.iter_entries("decision"))

    def _update_document(self, document_id: str) -> None:
        document = self.documents[document_id] = self._make_document(document_id)
        observations = self._observations[document_id] = {}
        facts = self.candidates.get_index_range(document_id, "fact")
        self.is_open[facts.start : facts.stop] = False
        for state in document.list_states():
            if (index := self.get_index(state)) is None:
                continue
            if label := state.subject.relation:
                is_valid = document.is_candidate(state)
                self.is_new[index] = document.serialize_fact(state).get("new", True)
            else:
                label = document.record["entities"][state.rows[0]]["type"]
                is_valid = self.candidates.is_valid[index]
                is_valid &= state.subject.spans[0] in document.mentions
            self.is_open[index] = is_valid and state.get_label() is None
            if state.entries:
                observations[index] = _make_observation(state, label or "")
        record = document.serialize()
        pairs = zip(
            record["relations"], list_fact_keys(record, self.vocabulary.schema), strict=True
        )
        self._accepted[document_id] = {
            "\t".join(key): relation.get("new", True)
            for relation, key in pairs
            if relation.get("verified")
        }

    def _make_document(self, document: str) -> ReviewedDocument:
        record, log = self.candidates.get_record(document), self.log.documents.get(document, {})
        return ReviewedDocument(record, self.texts[document], log, self.vocabulary)


def _make_observation(state: ItemState, proposed_label: str) -> Observation:
    """Only an answer to the candidate itself, and not one that implies it, has a queue's origin."""
    entries = [entry for entry in state.entries if entry.role != "annotation"]
    own = [entry for entry in entries if entry.subject.relation == state.subject.relation]
    offered = [entry for entry in own if entry.decision.origin in QUEUE_ORIGINS]
    first = max(offered, key=lambda entry: entry.decision.origin == "sample", default=None)
    answers = [e for e in own if first and e.role == "decision" and e.subject == first.subject]
    decided = answers[-1] if answers else state.get_entry()
    # What a language model found in a whole document is only ever positive, and is trained on.
    annotation = entry.decision if (entry := state.get_entry("annotation")) else None
    is_evidence = annotation and annotation.label and annotation.origin != "span"
    return Observation(
        proposed_label,
        first.decision.origin if first else "list",
        decided.decision if decided else None,
        state.get_entry("skip"),
        annotation if is_evidence else None,
    )
