"""Loading the corpus and the arrays that a review needs from a finished run."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from relabel_plugin.corpus.anchors import ExampleReference
from relabel_plugin.corpus.arrays import encode_label_sets
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.errors import InputError
from relabel_plugin.io.records import validate_record
from relabel_plugin.runs.example_arrays import OUTSIDE, ExampleArrays
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.stored_corpus import load_corpus
from relabel_plugin.tasks.task import make_config_parser
from relabel_plugin.text import format_1


def load_run_examples(run: RunDirectory) -> tuple[Corpus, ExampleArrays]:
    run.read_metrics()  # raises unless the run is finished
    config = run.read_config()
    parser = make_config_parser(config)
    if run.corpus_directory.exists():
        corpus_class = type(type(parser)().make_builder().build())
        corpus = load_corpus(corpus_class, run.corpus_directory)
        if not run.posterior_path.exists():
            return corpus, _estimate_labels(corpus, run)
        return corpus, ExampleArrays.load(run.examples_directory)
    with format_1.use_rules(format_1.RELEASE_0_1):
        corpus = parser.read_corpus(config["train_data_path"])
    return corpus, _rebuild_arrays(corpus, run)


def extend_arrays(arrays: ExampleArrays, corpus: Corpus) -> ExampleArrays:
    """Append rows for the spans that a review has added. The run has no features of them."""
    count = len(arrays.labels)
    outside = np.zeros((len(corpus) - count, len(arrays.classes)), np.float16)
    outside[:, arrays.classes.index(OUTSIDE)] = 1
    return ExampleArrays(
        classes=arrays.classes,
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


def _estimate_labels(corpus: Corpus, run: RunDirectory) -> ExampleArrays:
    """For a run whose relabeler needed no label estimate. The imports load torch."""
    from relabel_plugin.inference.archive import load
    from relabel_plugin.relabeling.run_estimate import write_deferred_estimate

    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:  # mapped files stay valid
        target = run if os.access(run.examples_directory, os.W_OK) else RunDirectory(directory)
        if target is not run:
            target.examples_directory.mkdir()
            for path in filter(Path.is_file, run.examples_directory.iterdir()):
                shutil.copyfile(path, target.examples_directory / path.name)
        write_deferred_estimate(load(run).network, corpus, target)
        return ExampleArrays.load(target.examples_directory)


def _rebuild_arrays(corpus: Corpus, run: RunDirectory) -> ExampleArrays:
    """Runs of 0.1 stored no arrays. Their scores are recovered from label_issues.jsonl."""
    issues = list(run.read_label_issues())
    classes = sorted(corpus.count_labels().keys() | {issue["label"] for issue in issues})
    class_indices = {label: index for index, label in enumerate(classes)}
    label_sets = encode_label_sets(corpus.label_sets, classes)
    candidates = label_sets[corpus.candidate_set_ids]
    labels, issue_scores = candidates.argmax(1), np.zeros((len(corpus), 1))
    matches = corpus.find_examples([validate_record(i, ExampleReference) for i in issues])
    if len(issues) != len(corpus) or not any(matches):
        raise InputError(f"the training file of {run} has changed; train again to review it")
    for issue, indices in zip(issues, matches, strict=True):
        labels[indices], issue_scores[indices] = class_indices[issue["label"]], issue["issue_score"]
    weights = 1 + len(classes) * np.eye(len(classes))[labels]  # favors the exported label
    posterior = sum(
        mass * weights * mask / np.maximum((weights * mask).sum(1, keepdims=True), 1)
        for mass, mask in ((1 - issue_scores, candidates), (issue_scores, ~candidates))
    )
    probs, embeddings = np.asarray(posterior, np.float32), np.zeros((len(corpus), 1), np.float32)
    set_ids = corpus.candidate_set_ids, corpus.known_set_ids
    return ExampleArrays(
        classes, label_sets, *set_ids, labels, probs, probs, embeddings, corpus.get_link_ids()
    )
