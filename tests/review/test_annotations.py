import numpy as np
import pytest

from relabel_plugin.review.annotation_queue import AnnotationQueue
from relabel_plugin.review.annotations import AnnotationEvidence
from relabel_plugin.review.error_model import ErrorModel
from relabel_plugin.review.reliability import estimate_confusion
from tests.review.synthetic_arrays import infer_labels, make_arrays, make_decisions

ARRAYS, TRUE_LABELS, CLUSTERS = make_arrays(1200)
# The run is unsure of cluster 0, whose labels are wrong, and of cluster 3, whose labels are right.
for probs in (ARRAYS.posterior, ARRAYS.pred_probs):
    probs[np.isin(CLUSTERS, (0, 3))] = 0.75, 0.2, 0.05
INITIAL_ERROR_COUNT = (ARRAYS.labels != TRUE_LABELS).sum()


def annotate_queue(answers, count=300, **fields):
    queue, annotations = AnnotationQueue(ARRAYS), {}
    while len(annotations) < count:
        for index, origin in queue.select_examples(50, annotations, {}).items():
            labels = {index: answers[index]}
            annotations |= make_decisions(labels, origin, language_model="tiny", **fields)
    return annotations


def make_model(annotations, decisions):
    evidence = AnnotationEvidence(ARRAYS, annotations)
    model = ErrorModel(evidence.adjust_arrays(decisions), annotations=evidence)
    model.set_decisions(decisions)
    return model


def count_errors(annotations):
    return (infer_labels(make_model(annotations, {})) != TRUE_LABELS).sum()


@pytest.mark.parametrize("decided_fraction", [0, 0.3, 1])
def test_estimate_confusion_recovers_generating_matrix(decided_fraction):
    rng, confusion = np.random.default_rng(0), np.array([[0.9, 0.1], [0.4, 0.6]])
    positive_probs = rng.beta(0.3, 0.3, 8000)
    true_labels = (rng.random(8000) < positive_probs).astype(int)
    annotated = (rng.random(8000) < confusion[true_labels, 1]).astype(int)
    decided = np.where(rng.random(8000) < decided_fraction, true_labels, -1)
    prior_probs = np.column_stack([1 - positive_probs, positive_probs])
    estimate = estimate_confusion(prior_probs, annotated, decided)
    assert estimate == pytest.approx(confusion, abs=0.03)


def test_estimate_confusion_is_uninformative_without_items():
    empty = np.empty(0, int)
    assert (estimate_confusion(np.empty((0, 2)), empty, empty) == 0.5).all()


def test_correct_annotations_fix_examples_that_were_not_annotated():
    annotations = annotate_queue(TRUE_LABELS)
    model = make_model(annotations, {})
    is_fixed = (infer_labels(model) == TRUE_LABELS) & (CLUSTERS == 0)
    assert is_fixed.sum() > 0.9 * INITIAL_ERROR_COUNT
    assert (infer_labels(model) == TRUE_LABELS)[CLUSTERS != 0].all()
    assert set(np.flatnonzero(is_fixed)) - annotations.keys()
    assert model.get_change_source(is_fixed.argmax(), 1) == "annotation"
    assert model.estimate_error_rate() is None


@pytest.mark.parametrize(
    "answers",
    [np.zeros(1200, int), np.random.default_rng(0).integers(3, size=1200)],
    ids=["constant", "random"],
)
def test_uninformative_annotations_change_no_label(answers):
    assert (infer_labels(make_model(annotate_queue(answers), {})) == ARRAYS.labels).all()


def test_improbable_annotations_count_for_less():
    error_counts = [
        count_errors(annotate_queue(TRUE_LABELS, label_probability=p)) for p in (0.0, 0.99)
    ]
    assert error_counts[0] > error_counts[1]


def test_queue_offers_disputed_examples_whose_decisions_undo_systematic_mistake():
    answers = np.where(CLUSTERS == 4, 2, TRUE_LABELS)
    annotations, decisions = annotate_queue(answers), {}
    for _ in range(4):
        for index, origin in make_model(annotations, decisions).select_examples(20).items():
            decisions |= make_decisions({index: TRUE_LABELS[index]}, origin)
    disputed = {index for index in annotations if answers[index] != ARRAYS.labels[index]}
    assert len(disputed & decisions.keys()) >= len(decisions) / 4
    assert (infer_labels(make_model(annotations, decisions)) != TRUE_LABELS).sum() < 5
