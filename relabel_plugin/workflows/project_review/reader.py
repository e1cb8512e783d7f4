"""The half of a project's review that changes no decision."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from rapidfuzz import fuzz, process

from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.inference.fact_features import get_name_key
from relabel_plugin.inference.rescorer import Rescorer
from relabel_plugin.io.files import read_json_lines
from relabel_plugin.io.records import Record
from relabel_plugin.review.gaussian_process import MAX_OBSERVATIONS
from relabel_plugin.runs.project_config import read_built_config, read_built_table
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.workflows.project_review.anchors import SPAN_COUNTS, Kind, Span, Subject
from relabel_plugin.workflows.project_review.candidates import Candidates
from relabel_plugin.workflows.project_review.document import ROLES, ItemState
from relabel_plugin.workflows.project_review.items import list_opinions, make_item
from relabel_plugin.workflows.project_review.log import DecisionLog
from relabel_plugin.workflows.project_review.model import FactModel, find_listed_facts
from relabel_plugin.workflows.project_review.progress import (
    PrecisionReport,
    estimate_curve,
    rank_undecided_rows,
)
from relabel_plugin.workflows.project_review.state import Observation, ReviewState
from relabel_plugin.workflows.project_review.store import ProjectStore
from relabel_plugin.workflows.project_review.vocabulary import Vocabulary

DocumentId = str | int
ItemOrId = Mapping[str, Any] | str

_FOCUS_FACT_COUNT = 100


class ProjectReader:
    """It keeps the build that it was opened on, and follows the decisions of all processes."""

    def __init__(self, project: ProjectDirectory) -> None:
        config = read_built_config(project)
        if not project.records_path.exists():
            raise InputError(f"{project.records_path} is missing; run: relabel build {project}")
        self.project, self.schema, self.min_score = project, config.schema, config.min_score
        self.config, self.knowledge_base = config, read_built_table(project)
        self._rescorer = Rescorer.load(project.rescorer_path)
        paths = project.records_path, project.embeddings_path
        candidates = Candidates(*paths, self.schema, self._rescorer.settings)
        texts = {str(line["id"]): line["text"] for line in read_json_lines(project.documents_path)}
        vocabulary = Vocabulary(self.knowledge_base, self.schema, config.language)
        self.state = ReviewState(candidates, texts, DecisionLog(texts), vocabulary)
        self._built_logits = candidates.compute_logits(self._rescorer)
        self._is_listed = find_listed_facts(self._built_logits, self.min_score)
        self._store = ProjectStore(project.review_path, self.state)
        self._model: tuple[int, FactModel] | None = None  # with the store's version
        self._progress: tuple[int, Record] | None = None
        self.get_model()

    def get_model(self) -> FactModel:
        with self._store.lock():
            if self._model is None or self._model[0] != self._store.version:
                self._model = self._store.version, self._fit_model(self.state.list_observations())
            return self._model[1]

    def list_document_ids(self) -> list[str]:
        return list(self.state.document_ids)

    def get_item(self, item: ItemOrId) -> Record:
        return self._make_items([self._find_subject(item)])[0]

    def get_span_item(self, document: DocumentId, start: int, end: int) -> Record:
        """The item of any span, whether or not it is a mention."""
        return self._make_items([self._make_subject("entity", document, [(start, end)])])[0]

    def get_pair_item(
        self, document: DocumentId, head_span: Span, relation: str, tail_span: Span
    ) -> Record:
        """The item of any fact, whether or not the model has proposed it."""
        subject = self._make_subject("fact", document, [head_span, tail_span], relation)
        return self._make_items([subject])[0]

    def get_document(self, document: DocumentId, focus: int | None = None) -> Record:
        """Its `entities` and `facts` are items, among them the rejected and low-scoring ones.

        focus: for a long document, a character offset. Only the undecided facts nearest to it
            are included, and a mention without entries is a plain record instead of an item.
        """
        with self._store.lock():
            reviewed = self.state.get_document(document)
            states = reviewed.fact_states.values()
            facts = [s for s in states if s.get_label() or (s.rows and reviewed.is_candidate(s))]
            if focus is not None:
                undecided = [state for state in facts if not state.get_label()]
                undecided.sort(key=lambda state: abs(state.subject.spans[0][0] - focus))
                omitted = {state.subject for state in undecided[_FOCUS_FACT_COUNT:]}
                facts = [state for state in facts if state.subject not in omitted]
            spans = {span for span, state in reviewed.mention_states.items() if state.get_label()}
            mentions = [
                reviewed.get_state(Subject("entity", reviewed.id, (span,)))
                for span in sorted(spans | reviewed.mentions.spans)
            ]
            subjects = [state.subject for state in mentions if focus is None or state.entries]
            items = dict(zip(subjects, self._make_items(subjects), strict=True))
            return {
                "id": reviewed.record["id"],
                "text": reviewed.text,
                "facts": self._make_items(state.subject for state in facts),
                "entities": [
                    items.get(state.subject) or dict(reviewed.mentions[state.subject.spans[0]])
                    for state in mentions
                ],
            }

    def search_table(self, text: str, count: int = 10) -> list[Record]:
        """The table's entities with the most similar names or aliases."""
        vocabulary = self.state.vocabulary
        names = vocabulary.ids_by_name
        matches = process.extract(get_name_key(text), list(names), scorer=fuzz.WRatio, limit=count)
        ids = [text] if text in vocabulary.names_by_id else []
        ids += [entity_id for name, score, _ in matches if score for entity_id in names[name]]
        types = self.knowledge_base.types
        return [
            {"id": i, "name": vocabulary.names_by_id[i], "types": list(types.get(i, ()))}
            for i in list(dict.fromkeys(ids))[:count]
        ]

    def list_decided_items(self) -> list[Record]:
        """The latest first."""
        with self._store.lock():
            items = self._make_items(state.subject for state in self._iter_decided_states())
        return sorted(items, key=lambda item: item["decision_record"].get("time", ""), reverse=True)

    def find_similar_decisions(self, item: ItemOrId, count: int = 5) -> list[Record]:
        """Items of this kind that people have decided: with its label first, then the nearest."""
        with self._store.lock():
            candidates, query = self.state.candidates, self.get_item(item)
            is_fact, index = query["kind"] == "fact", query["index"]

            def compute_distance(state: ItemState) -> tuple[bool, float]:
                other = self.state.get_index(state)
                if not is_fact:
                    document = self.state.get_document(state.subject.document)
                    mention = document.mentions[state.subject.spans[0]]
                    similarity = fuzz.ratio(mention["text"], query["text"])
                    return mention["type"] != query["type"], -similarity
                distance = np.inf
                if index is not None and other is not None:
                    distance = np.square(candidates.inputs[index] - candidates.inputs[other]).sum()
                return state.subject.relation != query["relation"], distance

            states = (s for s in self._iter_decided_states() if s.subject.kind == query["kind"])
            ranked = sorted(
                (s for s in states if s.subject.id != query["id"]), key=compute_distance
            )
            return self._make_items(state.subject for state in ranked[:count])

    def list_disagreements(self) -> list[Record]:
        """The items that reviewers have labelled differently, each with their `decisions`."""
        with self._store.lock():
            return [
                self.get_item(state.subject.id)
                | {"decisions": msgspec.to_builtins(list_opinions(self.state, state))}
                for state in self._iter_disputed_states()
            ]

    def list_unmatched_decisions(self) -> list[Record]:
        """The lines of review.jsonl that have no effect in this build, each with its `cause`."""
        with self._store.lock():
            log, lines = self.state.log, list(self.state.log.unmatched.values())
            for entry in log.iter_entries("decision"):
                if label := self.state.vocabulary.find_missing_label(entry):
                    cause = f"the project no longer has {label!r}"
                    lines.append(log.serialize_entry(entry) | {"cause": cause})
            return lines

    def get_progress(self) -> Record:
        """The calibration runs outside the lock, so it does not delay a decision."""
        with self._store.lock():
            if self._progress and self._progress[0] == self._store.version:
                return dict(self._progress[1])
            version, model, report = self._store.version, self.get_model(), self.make_report()
            progress: Record = self._count_decisions(model) | {
                "undecided_new_count": len(report.listed_indices),
                "precision": None,
                "precision_by_relation": {},
                "precision_curve": [],
            }
            ranked = report.score_facts(model, rank_undecided_rows(self.state, model))
            accepted_count = self.state.accepted_new_count
        if report.has_estimate():
            calibration = report.calibrate(model)
            progress["precision_curve"] = estimate_curve(calibration, ranked, accepted_count)
            if progress["annotation_count"]:  # the estimate rests on people's decisions alone
                observations = [(i, o._replace(annotation=None)) for i, o in report.observations]
                calibration = report.calibrate(model := self._fit_model(observations))
            progress |= report.estimate_listed_precision(model, calibration)
        self._progress = version, progress
        return dict(progress)

    def make_report(self) -> PrecisionReport:
        with self._store.lock():
            trained_until = self._rescorer.trained_until
            return PrecisionReport(self.state, self._built_logits, self._is_listed, trained_until)

    def _fit_model(self, observations: Sequence[tuple[int, Observation]]) -> FactModel:
        trained_until = self._rescorer.trained_until
        return FactModel(self.state.candidates, observations, trained_until, MAX_OBSERVATIONS)

    def _count_decisions(self, model: FactModel) -> Record:
        state, fact_count = self.state, self.state.candidates.fact_count
        facts = [s for s in self._iter_decided_states() if s.subject.relation]
        accepted_count = sum(s.get_label() == s.subject.relation for s in facts)
        is_changed = find_listed_facts(model.logits, self.min_score) != self._is_listed
        return {
            "fact_count": int(state.candidates.is_valid[:fact_count].sum()),
            "decision_count": len(list(state.log.iter_entries("decision"))),
            "accepted_count": accepted_count,
            "rejected_count": len(facts) - accepted_count,
            "annotation_count": sum(
                bool(e.decision.label) for e in state.log.iter_entries("annotation")
            ),
            "inferred_count": int((is_changed & state.is_open[:fact_count]).sum()),
            "disagreement_count": len(list(self._iter_disputed_states())),
            "unmatched_count": len(self.list_unmatched_decisions()),
        }

    def _iter_decided_states(self) -> Iterator[ItemState]:
        for document in self.state.documents.values():
            yield from (s for s in document.list_states() if s.entries and s.get_label())

    def _iter_disputed_states(self) -> Iterator[ItemState]:
        """A fact that is only implied by another one's label is not listed again."""
        for state in self._iter_decided_states():
            labels = {decision.label for decision in list_opinions(self.state, state)}
            relations = {entry.subject.relation for entry in state.entries}
            if len(labels) > 1 and state.subject.relation in relations:
                yield state

    def _make_items(self, subjects: Iterable[Subject]) -> list[Record]:
        with self._store.lock():
            model = self.get_model()
            return [make_item(self.state, model, subject) for subject in list(subjects)]

    def _find_subject(self, item: ItemOrId) -> Subject:
        subject = Subject.from_id(item.get("id", "") if isinstance(item, Mapping) else item)
        check_choice("kind", subject.kind, ("fact", "entity"))
        subject = self._make_subject(*msgspec.structs.astuple(subject))
        text = self.state.texts[subject.document]
        if isinstance(item, Mapping) and any(
            text[slice(*span)] != item.get(key, text[slice(*span)])
            for key, span in zip(
                ROLES if subject.relation else ["text"], subject.spans, strict=True
            )
            if item.get(f"{key}_span", list(span)) == list(span)
        ):
            raise InputError(f"document {subject.document!r} has changed; get the item again")
        return subject

    def _make_subject(
        self, kind: Kind, document: DocumentId, spans: Sequence[Span], relation: str | None = None
    ) -> Subject:
        """The spans lose any whitespace at their ends."""
        if (text := self.state.texts.get(str(document))) is None:
            raise InputError(f"the project has no document {document!r}")
        if kind == "fact":
            check_choice("relation", relation or "", self.schema.relations)
        trimmed = tuple(_trim_span(text, span) for span in spans)
        if len(trimmed) != SPAN_COUNTS[kind] or (relation and kind != "fact"):
            raise InputError(f"not a valid {kind}: spans {spans}, relation {relation!r}")
        if len(trimmed) == 2 and min(trimmed)[1] > max(trimmed)[0]:
            raise InputError(f"the spans {list(trimmed[0])} and {list(trimmed[1])} overlap")
        return Subject(kind, str(document), trimmed, relation)


def _trim_span(text: str, span: Span) -> Span:
    try:
        start, end = msgspec.convert(span, Span)
    except msgspec.ValidationError:
        raise InputError(f"a span must be two integers, not {span!r}") from None
    if not (0 <= start < end <= len(text) and (name := text[start:end]).strip()):
        raise InputError(f"[{start}, {end}] is no text of a document of {len(text):,} characters")
    return end - len(name.lstrip()), start + len(name.rstrip())
