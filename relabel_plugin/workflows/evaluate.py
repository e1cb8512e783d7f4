"""`relabel evaluate`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from relabel_plugin.errors import InputError
from relabel_plugin.inference.archive import load
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.skipped_rows import MAX_SKIPPED_FRACTION
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.workflows.project.evaluation import evaluate_project


def evaluate(
    model: PathLike,
    file: PathLike,
    *,
    by_class: bool = False,
    confusion: bool = False,
    min_score: float | None = None,
    device: str | None = None,
    max_set_aside: float = MAX_SKIPPED_FRACTION,
    include_package: Iterable[str] = (),
    **reader_options: Any,
) -> dict[str, Any]:
    """The scores of a model on a labelled file, as training computes them on its test file.

    model: or a project, for which `file` has documents with their true entities and facts.
    by_class: add `classes`, with each label's support, precision, recall and F1.
    confusion: add `confusion`, with the counts by true label and then by predicted label.
    reader_options: the fields of `CorpusParser`.
    """
    if ProjectDirectory(model).is_project():
        if unused := sorted(reader_options) + ["confusion"] * confusion:
            raise InputError(f"{unused[0]} does not apply to a project")
        options: dict[str, Any] = {"device": device, "include_package": include_package}
        return evaluate_project(model, file, min_score=min_score, by_class=by_class, **options)
    if min_score is not None:
        raise InputError(f"min_score applies to a project, and {model} is not one")
    predictor = load(model, device or "cpu", include_package)
    defaults = predictor.reader_options | {"language": predictor.language}
    parser = predictor.task.make_parser(defaults | reader_options).make_evaluation_parser()
    corpus = parser.read_corpus(file)
    corpus.skipped_rows.check_fraction(file, max_set_aside)
    scorer = predictor.task.make_scorer(predictor.network)
    split = corpus.make_evaluation_split(np.arange(len(corpus)))
    outputs = scorer.predict_outputs(split)
    scores: dict[str, Any] = scorer.evaluate_split(split, outputs)
    if unknown_labels := sorted(corpus.count_labels().keys() - set(predictor.labels)):
        scores["unknown_labels"] = unknown_labels
    if by_class:
        scores["classes"] = scorer.compute_class_metrics(split, outputs)
    if confusion:
        scores["confusion"] = {}
        for (true, predicted), count in sorted(scorer.count_label_pairs(split, outputs).items()):
            scores["confusion"].setdefault(true, {})[predicted] = count
    return scores
