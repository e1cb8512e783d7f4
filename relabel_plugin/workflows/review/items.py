"""What a review shows of an example: the label that will be written, and the alternatives."""

from dataclasses import dataclass

import msgspec
import numpy as np

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import UNASSIGNED_LABEL
from relabel_plugin.io.records import Record
from relabel_plugin.review.error_model import ErrorModel
from relabel_plugin.runs.decisions import Decisions

_EXAMPLES_PER_CHUNK = 8192
_LISTED_PROBABILITY_COUNT = 4


@dataclass
class LabelState:
    """The error model's view of some examples. Each field has the shape (examples,)."""

    labels: IntArray
    suggested_labels: IntArray
    issue_scores: np.ndarray


def compute_label_state(model: ErrorModel, indices: IntArray) -> tuple[LabelState, np.ndarray]:
    """Also returns the (examples, classes) posterior."""
    (labels, posterior), arrays = model.predict(indices), model.arrays
    candidates = arrays.label_sets[arrays.candidate_set_ids[indices]]
    issue_scores = 1 - (posterior[:, : candidates.shape[1]] * candidates).sum(1)
    return LabelState(labels, posterior.argmax(1), issue_scores.clip(0, 1)), posterior


def compute_full_state(model: ErrorModel) -> LabelState:
    indices = np.arange(len(model.arrays.labels))
    chunks = np.array_split(indices, len(indices) // _EXAMPLES_PER_CHUNK + 1)
    states = [vars(compute_label_state(model, chunk)[0]).values() for chunk in chunks]
    return LabelState(*map(np.concatenate, zip(*states, strict=True)))


def make_items(
    model: ErrorModel, decisions: Decisions, negative_label: str | None, indices: IntArray
) -> list[Record]:
    """Lines of label_issues.jsonl, with the additional keys of docs/review.md."""
    (state, posterior), corpus, items = compute_label_state(model, indices), decisions.corpus, []
    for row, index in enumerate(indices.tolist()):
        example, decision = corpus.serialize_example(index), decisions.get_decision(index)
        given, label_index, suggested = (
            example["given"],
            state.labels[row],
            state.suggested_labels[row],
        )
        label = given[0] if label_index == UNASSIGNED_LABEL else model.classes[label_index]
        change = "none"
        if label_index != UNASSIGNED_LABEL:
            change = corpus.classify_change(given, label, negative_label)
        source = "given" if change == "none" else model.get_change_source(index, label_index)
        if decision or (corpus.verified[index] and change == "none"):
            source = "decision" if decision else "corpus"
        probabilities = _list_probabilities(model.classes, posterior[row], (label, *given))
        items.append(
            example
            | {
                "id": list(example["id"]) if isinstance(example["id"], tuple) else example["id"],
                "spans": [list(span) for span in example["spans"]],
                "given": list(given),
                "label": label,
                "label_source": source,
                "confidence": probabilities.get(label, 0.0),
                "suggested_label": model.classes[suggested],
                "suggested_probability": round(float(posterior[row, suggested]), 5),
                "issue_score": round(float(state.issue_scores[row]), 7),
                "change": change,
                "index": index,
                "decision": label if source in ("decision", "corpus") else None,
                "decision_record": msgspec.to_builtins(decision),
                "annotation": msgspec.to_builtins(decisions.annotations.get(index)),
                "probabilities": probabilities,
                "evidence": corpus.serialize_sentences(index),
            }
        )
    return items


def _list_probabilities(
    classes: list[str], probs: np.ndarray, required: tuple[str, ...]
) -> dict[str, float]:
    ranked = sorted(zip(classes, probs.tolist(), strict=True), key=lambda pair: -pair[1])
    return {
        name: round(probability, 5)
        for rank, (name, probability) in enumerate(ranked)
        if (rank < _LISTED_PROBABILITY_COUNT and probability > 0) or name in required
    }
