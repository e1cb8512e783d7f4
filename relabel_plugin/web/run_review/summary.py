"""What the review page says about the run and its labels."""

from relabel_plugin.io.records import Record
from relabel_plugin.tasks.task import find_config_task
from relabel_plugin.workflows.review.session import Review

_LABEL_KEYS = "1234567890"


def describe_run(review: Review) -> Record:
    negative_label = review.negative_label
    return {
        "name": review.run.path.resolve().name,
        "task": find_config_task(review.run.read_config()).name,
        "labels": sorted(review.list_labels()),
        "negative_label": negative_label,
        "label_keys": _assign_label_keys(review, negative_label),
        "change_types": review.corpus.CHANGE_TYPES,
    }


def _assign_label_keys(review: Review, negative_label: str | None) -> list[tuple[str, str]]:
    """For the labels that the corpus gives most often, and then for those that were declared."""
    counts = review.corpus.count_labels()
    labels = [label for label in review.arrays.classes if label != negative_label]
    frequent = sorted(labels, key=lambda label: -counts[label])[: len(_LABEL_KEYS)]
    declared = review.classes[len(review.arrays.classes) :]
    return list(zip(sorted(frequent) + declared, _LABEL_KEYS, strict=False))
