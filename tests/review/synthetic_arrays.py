"""The arrays of a synthetic run whose true labels are known."""

import numpy as np

from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.review_file import Decision

CLASS_COUNT, CLUSTER_COUNT = 3, 12
LABEL_SETS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]], bool)


def make_arrays(example_count=600, seed=0, random_error_rate=0.0):
    """The arrays, the true labels and the cluster ids. Cluster c has the given label c % 3.

    Cluster 0 is a systematic error that the predictions share: its true label is 1.
    """
    rng = np.random.default_rng(seed)
    clusters = rng.integers(CLUSTER_COUNT, size=example_count)
    given = clusters % CLASS_COUNT
    true_labels = np.where(clusters == 0, 1, given)
    is_random_error = rng.random(example_count) < random_error_rate
    true_labels = (true_labels + is_random_error) % CLASS_COUNT
    one_hot = np.eye(CLASS_COUNT)[given]
    pred_probs = 0.9 * one_hot + 0.1 * rng.dirichlet(np.ones(CLASS_COUNT), example_count)
    centers = rng.normal(size=(CLUSTER_COUNT, 32))
    embeddings = centers[clusters] + 0.4 * rng.normal(size=(example_count, 32))
    arrays = ExampleArrays(
        classes=["a", "b", "c"],
        label_sets=LABEL_SETS,
        candidate_set_ids=given.copy(),
        known_set_ids=given.copy(),
        labels=given.copy(),
        pred_probs=pred_probs.astype(np.float16),
        posterior=(0.99 * one_hot + 0.01 * pred_probs).astype(np.float16),
        embeddings=embeddings.astype(np.float16),
        link_ids=np.arange(example_count),
    )
    return arrays, true_labels, clusters


def make_decisions(labels, origin="queue", **fields):
    """`labels` maps example indices to class indices."""
    return {int(i): Decision("abcd"[label], origin, **fields) for i, label in labels.items()}


def answer_queue(model, answers, decision_count, batch_size=1, decisions=()):
    decisions = dict(decisions)
    while len(decisions) < decision_count:
        for index, origin in model.select_examples(batch_size).items():
            decisions |= make_decisions({index: answers[index]}, origin)
        model.set_decisions(decisions)
    return decisions


def infer_labels(model, indices=None):
    return model.predict(np.arange(len(model.arrays.labels)) if indices is None else indices)[0]
