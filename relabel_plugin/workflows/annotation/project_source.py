"""The review items of a project, as requests."""

from functools import partial

import msgspec

from relabel_plugin.io.records import Record
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.runs.review_file import QUEUE_ORIGINS, Decision
from relabel_plugin.runs.settings import AnnotationSettings
from relabel_plugin.workflows.annotation import prompts
from relabel_plugin.workflows.annotation.requests import Annotator, Request
from relabel_plugin.workflows.project_review.document import ROLES
from relabel_plugin.workflows.project_review.log import NA
from relabel_plugin.workflows.project_review.session import ProjectReview


class ProjectSource:
    """A fact is asked by itself, because a document can state several relations of one pair."""

    def __init__(self, review: ProjectReview, model: str) -> None:
        self._review, self._claims = review, prompts.describe_relations(review.schema)
        types = prompts.describe_types(review.schema) | {OUTSIDE: ""}
        self._instructions = {
            "fact": prompts.make_instructions("fact", {}, NA),
            "entity": prompts.make_instructions("entity", {"Labels": types}, OUTSIDE),
        }
        self._annotator = Annotator(model, prompts.compute_digest(self._instructions, self._claims))
        self._pending_ids: set[str] = set()  # requested, and without an answer

    def count_answered(self) -> int:
        entries = self._review.state.log.iter_entries("annotation")
        return sum(self._annotator.is_author(entry.decision) for entry in entries)

    def count_unanswered(self) -> int:
        state = self._review.state
        entries = [e for e in state.log.iter_entries("annotation") if self._is_final(e.decision)]
        indices = {state.get_index(state.get_item_state(entry.subject)) for entry in entries}
        return int(state.is_open.sum()) - sum(
            state.is_open.item(i) for i in indices if i is not None
        )

    def make_requests(self, count: int) -> list[Request]:
        """Some items are ones that people have decided, to compare the answers."""
        decided = [
            item | {"origin": "queue"}
            for item in self._review.list_decided_items()
            if item["kind"] == "fact" and item["decision_record"].get("origin") in QUEUE_ORIGINS
            if not self._is_final(msgspec.convert(item["annotation"], Decision | None))
        ]
        items = decided[: int(count * AnnotationSettings.decided_fraction)]
        items += self._review.get_annotation_items(count + len(self._pending_ids), self._is_final)
        items = [item for item in items if item["id"] not in self._pending_ids][:count]
        self._pending_ids.update(item["id"] for item in items)
        return list(map(self._make_request, items))

    def _is_final(self, annotation: Decision | None) -> bool:
        """A new answer would replace the training label that `PassageSource` has stored."""
        is_proposal = annotation is not None and annotation.origin == "span"
        return is_proposal or self._annotator.is_author(annotation)

    def _make_request(self, item: Record) -> Request:
        examples = [
            (self._format_question(example, prompts.EXAMPLE_LENGTH), _get_answer(example))
            for example in self._review.find_similar_decisions(item, prompts.MAX_EXAMPLE_COUNT)
        ]
        labels = [item["relation"], NA] if item["kind"] == "fact" else item["labels"]
        question = self._format_question(item, prompts.ITEM_LENGTH)
        instructions = self._instructions[item["kind"]]
        prompt = prompts.make_label_prompt(instructions, examples, question, labels)
        write_annotation = partial(self._write_annotation, item["id"])
        return self._annotator.make_label_request(prompt, item["origin"], write_annotation)

    def _format_question(self, item: Record, max_length: int) -> str:
        if item["kind"] == "fact":
            marks = {
                (span[0], span[1], role)
                for source in (item, *item["evidence"])
                for role in ROLES
                if (span := source[f"{role}_span"])
            }
            elements = {role: item[role] for role in ROLES}
            elements["claim"] = f"{item['relation']}: {self._claims[item['relation']]}"
        else:
            marks, elements = {(item["start"], item["end"], "mention")}, {"mention": item["text"]}
        text = self._review.state.texts[str(item["document"])]
        lines = map(prompts.format_element, elements, elements.values())
        return "\n".join([prompts.format_text(text, marks, max_length), *lines])

    def _write_annotation(self, item_id: str, annotation: Decision) -> None:
        self._review.write_annotations([(item_id, annotation)])
        self._pending_ids.discard(item_id)


def _get_answer(item: Record) -> str:
    """A fact that was decided to have another relation is not stated."""
    is_rejected = item["kind"] == "fact" and item["decision"] != item["relation"]
    return NA if is_rejected else item["decision"]
