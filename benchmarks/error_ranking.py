"""cleanlab's ranking of label errors: `python benchmarks/error_ranking.py DATA OUT [CORPUS ...]`.

DATA and OUT are as for quality.py, which scores our ranking, and cleanlab must be installed. It
gets 5-fold predictions from the default network and schedule with `none`, each from the epoch that
dev selects. Only examples with one candidate are ranked.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from cleanlab.rank import get_label_quality_scores
from common import print_row, train_quietly
from quality import TASKS, read_gold_labels
from sklearn.metrics import average_precision_score

from relabel_plugin.tasks.task import get_task
from relabel_plugin.workflows.gold_labels import get_example_key

FOLD_COUNT = 5
METHODS = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


def predict_fold(task, settings, is_held_out, probs, classes):
    """Trains on the whole file's cached features, with the fold's examples left out."""
    import relabel_plugin.plugin  # noqa: F401
    from relabel_plugin.training.run import TrainingRun
    from relabel_plugin.training.run_data import RunData

    def remove_fold(data, _):
        data.train = replace(data.train, example_indices=np.flatnonzero(~is_held_out))

    def store_predictions(run, _):
        columns = [classes.index(label) for label in run.model.classes]
        batches = run.model.predict_in_batches(run.data.train.corpus, np.flatnonzero(is_held_out))
        for indices, prediction in batches:
            probs[np.ix_(indices, columns)] = prediction.log_probs.exp().numpy()

    with (
        patch.object(RunData, "remove_clean_examples", remove_fold),
        patch.object(TrainingRun, "finish", store_predictions),
        patch("allennlp.commands.train.archive_model"),
        tempfile.TemporaryDirectory() as directory,
    ):
        train_quietly(task, directory, relabeler="none", seed=1, **settings)


def score_cleanlab(data, out, name):
    """The average precision of each of `METHODS`. Folds go by sentence, or by entity pair."""
    task, gold_labels = TASKS[name], read_gold_labels(data, name)
    settings = {split: data / task / name / f"{split}.jsonl.gz" for split in ("train", "dev")}
    settings["feature_cache"] = out / "feature_cache"
    corpus = get_task(task).load_parser_class()().read_corpus(settings["train"])
    group_ids = corpus.sentence_indices if task == "typing" else corpus.pair_ids
    fold_ids = np.random.default_rng(0).integers(FOLD_COUNT, size=group_ids.max() + 1)[group_ids]
    classes = sorted(corpus.count_labels())
    probs = np.zeros((len(corpus), len(classes)))
    for fold_id in range(FOLD_COUNT):
        predict_fold(task, settings, fold_ids == fold_id, probs, classes)

    indices = np.flatnonzero(corpus.count_candidates() == 1).tolist()
    given = [corpus.get_candidates(index)[0] for index in indices]
    gold = [gold_labels.get(get_example_key(corpus.get_example_id(index))) for index in indices]
    is_known = np.array([labels is not None for labels in gold])
    is_error = [label not in labels for label, labels in zip(given, gold, strict=True) if labels]
    class_indices = np.array(list(map(classes.index, given)))
    for method in METHODS:
        qualities = get_label_quality_scores(class_indices, probs[indices], method=method)
        yield 100 * average_precision_score(is_error, -qualities[is_known])


if __name__ == "__main__":
    torch.set_num_threads(1)
    data_directory, output_directory = map(Path, sys.argv[1:3])
    print_row("corpus", *METHODS)
    for corpus_name in sys.argv[3:] or [name for name in TASKS if name not in ("figer", "nyt")]:
        print_row(corpus_name, *score_cleanlab(data_directory, output_directory, corpus_name))
