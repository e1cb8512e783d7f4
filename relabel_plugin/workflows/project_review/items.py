"""What a project's review shows of a fact or a mention."""

import msgspec
from scipy.special import expit

from relabel_plugin.inference.mentions import SCORE_DECIMALS
from relabel_plugin.inference.rescorer import is_permitted
from relabel_plugin.io.records import Record
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.runs.review_file import Decision
from relabel_plugin.workflows.project_review.anchors import Subject
from relabel_plugin.workflows.project_review.document import ItemState
from relabel_plugin.workflows.project_review.log import NA, Role
from relabel_plugin.workflows.project_review.model import FactModel
from relabel_plugin.workflows.project_review.state import ReviewState


def make_item(review: ReviewState, model: FactModel, subject: Subject) -> Record:
    document, schema = review.get_document(subject.document), review.vocabulary.schema
    state = document.get_state(subject)
    index, decision = review.get_index(state), state.get_label()
    if relation := subject.relation:
        item, negative_label = document.serialize_fact(state), NA
        if index is not None:
            probability = float(expit(model.logits[index])) * document.is_candidate(state)
            item["score"] = round(probability, SCORE_DECIMALS)
        label = relation if item["score"] >= 0.5 else NA
        labels = [x for x in schema.relations if is_permitted(item | {"relation": x}, schema)]
        decided_score = float(decision == relation)
    else:
        item, negative_label = dict(document.mentions[span := subject.spans[0]]), OUTSIDE
        item["evidence"] = [document.describe_context(span)]
        label, labels = item["type"] if span in document.mentions else OUTSIDE, list(schema.types)
        if index is not None and label != OUTSIDE:
            name_id = review.candidates.mention_name_ids[index - review.candidates.fact_count]
            label = model.get_name_label(name_id) or label
        decided_score = float(decision != OUTSIDE)
    annotation = serialize_decision(state, "annotation")
    source = "model"
    if decision is not None:
        source, item["score"] = "decision", decided_score
    elif index is not None and relation and model.is_disputed[index]:
        source = "annotation" if annotation and annotation["label"] == label else source
    return item | {
        "id": state.subject.id,
        "index": index,
        "kind": subject.kind,
        "document": document.record["id"],
        "label": decision or label,
        "label_source": source,
        "labels": [*labels, negative_label],
        "decision": decision,
        "decision_record": serialize_decision(state),
        "annotation": annotation,
    }


def serialize_decision(state: ItemState, role: Role = "decision") -> Record | None:
    entry = state.get_entry(role)
    return msgspec.to_builtins(entry.decision) if entry else None


def list_opinions(review: ReviewState, state: ItemState) -> list[Decision]:
    """Each reviewer's latest decision on the item."""
    entries = (old for entry in state.entries for old in review.log.get_entries(entry.subject))
    return list({entry.decision.reviewer: entry.decision for entry in entries}.values())
