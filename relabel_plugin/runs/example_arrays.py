"""The per-example arrays that a run stores for the error model."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relabel_plugin.corpus.arrays import IntArray, encode_label_sets
from relabel_plugin.corpus.base import UNASSIGNED_LABEL, Corpus
from relabel_plugin.io.files import read_json, write_atomically, write_json
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.settings import ErrorModelSettings

OUTSIDE = "O"  # the label of a span that is not an entity
_CLASSES_FILE = "classes.json"


@dataclass
class ExampleArrays:
    """One row per example of the training file, in corpus order."""

    classes: list[str]
    label_sets: NDArray[np.bool_]  # (sets, classes)
    candidate_set_ids: IntArray  # (examples,) into label_sets: the given labels
    known_set_ids: IntArray  # (examples,) into label_sets; known non-candidates are forbidden
    labels: IntArray  # (examples,): the exported class
    pred_probs: NDArray[np.floating]  # (examples, classes): out-of-fold predictions
    posterior: NDArray[np.floating]  # (examples, classes): given the text and the labels
    embeddings: NDArray[np.floating]  # (examples, dim): computed without the labels
    link_ids: IntArray  # (examples,)
    ranges: IntArray | None = None  # `Corpus.get_exclusive_ranges`; the outside label is `OUTSIDE`
    settings: ErrorModelSettings = field(default_factory=ErrorModelSettings)  # stored by the run

    @classmethod
    def from_estimate(
        cls, corpus: Corpus, classes: list[str], run: RunDirectory
    ) -> "ExampleArrays":
        """Each label is the example's first candidate. A deferred estimate's arrays are `None`."""
        label_sets = encode_label_sets(corpus.label_sets, classes)
        first_candidates = np.where(label_sets.any(1), label_sets.argmax(1), UNASSIGNED_LABEL)
        paths = run.pred_probs_path, run.posterior_path, run.embeddings_path
        estimate: dict[str, Any] = {p.stem: np.load(p, "r") if p.exists() else None for p in paths}
        return cls(
            classes=classes,
            label_sets=label_sets,
            candidate_set_ids=corpus.candidate_set_ids,
            known_set_ids=corpus.known_set_ids,
            labels=first_candidates[corpus.candidate_set_ids],
            link_ids=corpus.get_link_ids(),
            ranges=corpus.get_exclusive_ranges(),
            settings=run.read_settings("error_model", ErrorModelSettings),
            **estimate,
        )

    @classmethod
    def load(cls, directory: Path) -> "ExampleArrays":
        """The arrays are memory-mapped."""
        classes = read_json(directory / _CLASSES_FILE)
        paths = {f.name: directory / f"{f.name}.npy" for f in fields(cls)[1:-1]}
        if not paths["ranges"].exists():
            del paths["ranges"]
        return cls(classes, **{name: np.load(path, "r") for name, path in paths.items()})

    def save(self, directory: Path) -> None:
        """An array that is mapped from its own destination is not written again."""
        for array_field in fields(self)[1:-1]:
            array, path = getattr(self, array_field.name), directory / f"{array_field.name}.npy"
            if array is not None and getattr(array, "filename", None) != path.resolve():
                with write_atomically(path) as stream:
                    np.save(stream, array)
        write_json(directory / _CLASSES_FILE, self.classes)
