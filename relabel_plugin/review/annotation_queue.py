"""The examples to ask a language model about. See docs/annotation.md."""

from collections.abc import Collection, Mapping

import numpy as np
from more_itertools import interleave_longest, take

from relabel_plugin.review.error_model import ErrorModel
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.review_file import QUEUE_ORIGINS, Decision, Origin


class AnnotationQueue:
    """The queue of an error model that believes the language model, among control items.

    The run is confident of a control item, which therefore measures the model's reliability.
    """

    def __init__(self, arrays: ExampleArrays) -> None:
        self._model, self._settings = ErrorModel(arrays), arrays.settings.annotations
        rows, rng = np.arange(len(arrays.labels)), np.random.default_rng(0)
        confidences = arrays.pred_probs[rows, arrays.labels] * arrays.posterior[rows, arrays.labels]
        by_class = [np.flatnonzero(arrays.labels == x) for x in np.unique(arrays.labels) if x >= 0]
        self._controls = [
            rng.permutation(indices[confidences[indices] >= np.median(confidences[indices])])
            for indices in by_class
        ]

    def select_examples(
        self,
        count: int,
        annotations: Mapping[int, Decision],
        decisions: Mapping[int, Decision],
        excluded: Collection[int] = (),
    ) -> dict[int, Origin]:
        """`annotations` are this model's, the oldest first. A control item's origin is "sample".

        decisions: those of people. Some of their examples are asked, to compare the answers.
        """
        reliability = 1 - self._settings.mistake_rate
        self._model.set_decisions(
            {
                index: Decision(annotation.label, "queue", reliability=reliability)
                for index, annotation in annotations.items()
                if annotation.label in self._model.classes
            }
        )
        unavailable = {*excluded, *annotations}
        decided = (
            index
            for index, d in decisions.items()
            if d.label and d.origin in QUEUE_ORIGINS and index not in unavailable
        )
        origins: dict[int, Origin] = dict.fromkeys(
            take(int(count * self._settings.decided_fraction), decided), "queue"
        )
        unavailable.update(index for index, d in decisions.items() if d.label)
        control_count = round((len(annotations) + count) * self._settings.control_fraction)
        control_count -= sum(annotation.origin == "sample" for annotation in annotations.values())
        controls = (int(i) for i in interleave_longest(*self._controls) if i not in unavailable)
        control_count = min(max(control_count, 0), count - len(origins))
        origins |= dict.fromkeys(take(control_count, controls), "sample")
        ranked = self._model.select_examples(count - len(origins), {*unavailable, *origins})
        return origins | dict.fromkeys(ranked, "queue")
