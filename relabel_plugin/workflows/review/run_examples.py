"""Loading the corpus and the arrays that a review needs from a finished run."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.corpus.arrays import IntArray, encode_label_sets
from relabel_plugin.corpus.base import UNASSIGNED_LABEL, Corpus
from relabel_plugin.errors import InputError
from relabel_plugin.io.records import validate_record
from relabel_plugin.runs.example_arrays import OUTSIDE, ExampleArrays
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.settings import ErrorModelSettings
from relabel_plugin.runs.stored_corpus import load_corpus, save_corpus
from relabel_plugin.tasks.task import make_config_parser
from relabel_plugin.text import format_1


def load_run_examples(run: RunDirectory) -> tuple[Corpus, ExampleArrays]:
    run.read_metrics()  # raises unless the run is finished
    config = run.read_config()
    parser = make_config_parser(config)
    if run.corpus_directory.exists():
        corpus_class = type(type(parser)().make_builder().build())
        corpus = load_corpus(corpus_class, run.corpus_directory)
    else:
        with format_1.use_rules(format_1.RELEASE_0_1):
            corpus = parser.read_corpus(config["train_data_path"])
    if run.corpus_directory.exists() and run.posterior_path.exists():
        return corpus, _load_arrays(run)
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:  # mapped files stay valid
        is_writable = os.access(
            run.examples_directory if run.examples_directory.exists() else run, os.W_OK
        )
        target = run if is_writable else _copy_estimate_inputs(run, Path(directory))
        _complete_examples(corpus, run, target)
        return corpus, _load_arrays(target)


def extend_arrays(arrays: ExampleArrays, corpus: Corpus) -> ExampleArrays:
    """Append rows for the spans that a review has added. The run has no features of them."""
    count = len(arrays.labels)
    outside = np.zeros((len(corpus) - count, len(arrays.classes)), np.float16)
    outside[:, arrays.classes.index(OUTSIDE)] = 1
    return replace(
        arrays,
        label_sets=encode_label_sets(corpus.label_sets, arrays.classes),
        candidate_set_ids=corpus.candidate_set_ids,
        known_set_ids=corpus.known_set_ids,
        labels=np.append(arrays.labels, outside.argmax(1)),
        pred_probs=np.vstack([arrays.pred_probs, outside]),
        posterior=np.vstack([arrays.posterior, outside]),
        embeddings=np.pad(arrays.embeddings, ((0, len(outside)), (0, 0))),
        link_ids=np.append(arrays.link_ids, np.arange(count, len(corpus))),
        ranges=corpus.get_exclusive_ranges(),
    )


def _load_arrays(run: RunDirectory) -> ExampleArrays:
    settings = run.read_settings("error_model", ErrorModelSettings)
    return replace(ExampleArrays.load(run.examples_directory), settings=settings)


def _copy_estimate_inputs(run: RunDirectory, directory: Path) -> RunDirectory:
    (target := RunDirectory(directory)).examples_directory.mkdir()
    for path in filter(Path.is_file, [run.settings_path, *run.examples_directory.glob("*")]):
        shutil.copyfile(path, directory / path.relative_to(run))
    return target


def _complete_examples(corpus: Corpus, run: RunDirectory, target: RunDirectory) -> None:
    """Write the estimate that `run` deferred and, for a run of 0.1, all else in `examples/`."""
    from relabel_plugin.inference.archive import load  # these imports load torch
    from relabel_plugin.relabeling.estimator import write_deferred_estimate

    predictor, is_migrated = load(run), not run.corpus_directory.exists()
    labels = _read_exported_labels(corpus, predictor.labels, run) if is_migrated else None
    write_deferred_estimate(predictor.network, corpus, target)
    if labels is not None:
        arrays = ExampleArrays.from_estimate(corpus, predictor.labels, target)
        replace(arrays, labels=labels).save(target.examples_directory)
        staged = target.corpus_directory.with_suffix(".partial")
        save_corpus(corpus, staged)
        staged.rename(target.corpus_directory)


def _read_exported_labels(corpus: Corpus, classes: list[str], run: RunDirectory) -> IntArray:
    issues, labels = list(run.read_label_issues()), np.full(len(corpus), UNASSIGNED_LABEL)
    matches = corpus.find_examples([validate_record(i, ExampleReference) for i in issues])
    if len(issues) != len(corpus) or not any(matches):
        raise InputError(f"the training file of {run} has changed; train again to review it")
    class_indices = {label: index for index, label in enumerate(classes)}
    for issue, indices in zip(issues, matches, strict=True):
        labels[indices] = class_indices.get(issue["label"], UNASSIGNED_LABEL)
    return labels
