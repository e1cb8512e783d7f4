"""Why the papers' figures differ from ours: `python benchmarks/papers.py CORPORA OUT [JOB ...]`.

CORPORA is as for `relabel reproduce`. A job is one of that command's rows, such as nyt_att-570088,
optionally with variants, as in nyt_att_soft-570088+confidence. Each run also scores the test file
during training, into OUT/JOB-SEED.trace.jsonl. No choice in the run depends on those scores.
"""

import argparse
import json
import shutil
import time
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np
from allennlp.training import TrainerCallback
from common import format_values, print_row

from relabel_plugin.cli.process import configure_process
from relabel_plugin.corpus.base import Split
from relabel_plugin.io.files import read_json, read_json_lines, write_json, write_json_lines
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import make_config_parser
from relabel_plugin.workflows.reproduce import PUBLISHED_RESULTS, list_experiments
from relabel_plugin.workflows.train import build_config, train_config

# By name: the config's arguments, and overrides.
VARIANTS = {
    "none": ({"relabeler": "none"}, {}),
    "confidence": ({"relabeler_options": {"confidence": 0.9}}, {}),
    "dropout": ({}, {"model.dropout": 0.3}),
    "frozen": ({}, {"model.embedder.trainable": False}),
    "queries": ({}, {"model.selector.type": "relation_attention"}),
    "distant-dev": ({"dev_share": 0.1}, {}),
    "narrow": ({}, {f"model.encoders.{index}.hidden_size": 32 for index in (0, 1)}),
    "terminal-classes": ({}, {"ancestor_classes": False}),
    "train-on-dev": ({"dev_share": 0}, {}),  # appends the dev file to the training file
}


@TrainerCallback.register("test_trace")
class TestTrace(TrainerCallback):
    """Appends test scores to `path`: during training, and at its end for the kept epoch."""

    def __init__(self, serialization_dir: str, path: str, interval: int) -> None:
        super().__init__(serialization_dir)
        self._run, self._path = RunDirectory(serialization_dir), Path(path)
        self._interval = interval

    def on_start(self, trainer, **kwargs):
        config = self._run.read_config()
        corpus = make_config_parser(config).read_corpus(config["test_data_path"])
        self._has_bags, self._start_time = trainer.model.TASK_NAME == "relations", time.time()
        self._split = Split(corpus, np.arange(len(corpus)))
        if self._has_bags:
            self._split = corpus.make_evaluation_split(self._split.example_indices)
            self._repeated = group_all_lines(corpus, self._split)
            self._subsets = {
                "all": self._split.corpus.bag_sizes > 1,
                "repeated_all": self._repeated.corpus.bag_sizes > 1,
            }
        else:  # the authors choose the epoch on a tenth of the test set
            is_tenth = np.random.default_rng(0).permutation(len(corpus)) < len(corpus) // 10
            self._subsets = {"tenth": is_tenth, "rest": ~is_tenth}
        self._path.write_text("")

    def on_batch(self, trainer, *args, is_training, **kwargs):
        step = trainer.relabel_callback.relabeler.steps
        if is_training and self._has_bags and self._interval and step % self._interval == 0:
            self._append(trainer, self._score_test_set(trainer.model))
            trainer.model.train()

    def on_epoch(self, trainer, metrics, epoch, **kwargs):
        scores = {name: value for name, value in metrics.items() if name.startswith("validation_")}
        scores |= trainer.relabel_callback.epoch_metrics | self._score_test_set(trainer.model)
        self._append(trainer, {"epoch": epoch + 1} | scores)

    def on_end(self, trainer, metrics=None, **kwargs):
        if metrics and self._has_bags:
            outputs = trainer.model.task_scorer.predict_outputs(self._repeated)
            scores = trainer.model.task_scorer.evaluate_test_split(
                self._repeated, outputs, self._run
            )
            self._append(trainer, {"kept_with_repeated_lines": scores})

    def _score_test_set(self, model):
        outputs = model.task_scorer.predict_outputs(self._split)
        scores = model.task_scorer.compute_metrics(self._split, outputs)
        name = "p@mean" if self._has_bags else "strict_accuracy"
        for prefix, mask in self._subsets.items():
            subset = Split(self._split.corpus, np.flatnonzero(mask))
            scores[f"{prefix}_{name}"] = model.task_scorer.compute_metrics(subset, outputs[mask])[
                name
            ]
        return scores

    def _append(self, trainer, scores):
        step, seconds = trainer.relabel_callback.relabeler.steps, time.time() - self._start_time
        with self._path.open("a") as stream:
            print(json.dumps({"step": step, "seconds": round(seconds)} | scores), file=stream)


def group_all_lines(corpus, split):
    """`split` with every line of a pair in its bag, as in the authors' loaders."""
    indices = corpus.get_sentence_indices(np.arange(len(corpus)))
    pair_ids = np.repeat(corpus.pair_ids, corpus.bag_sizes)
    indices, sizes = indices[pair_ids.argsort(kind="stable")], np.bincount(pair_ids)
    bags = replace(split.corpus, sentence_indices=indices, bag_sizes=sizes)
    return Split(bags, split.example_indices)


def run_job(job, seed, options):
    """Returns the run's metrics and its trace. Only those and the curve are kept."""
    name, *variants = job.split("+")
    stem = options.out / f"{job}-{seed}"
    metrics_path, trace_path = Path(f"{stem}.json"), Path(f"{stem}.trace.jsonl")
    if not metrics_path.exists():
        experiments = list_experiments(
            options.corpora, [name.partition("-")[0]], options.typing_vectors, {"seed": seed}
        )
        [experiment] = [e for e in experiments if e.name == name]
        arguments, overrides = experiment.arguments, {}
        for variant in variants:
            arguments, overrides = (
                arguments | VARIANTS[variant][0],
                overrides | VARIANTS[variant][1],
            )
        if "train-on-dev" in variants:
            paths, arguments["train"] = (arguments["train"], arguments.pop("dev")), f"{stem}.jsonl"
            write_json_lines(arguments["train"], chain(*map(read_json_lines, paths)))
        config, run = build_config(experiment.config, arguments, overrides), RunDirectory(stem)
        callback = {"type": "test_trace", "path": str(trace_path), "interval": options.interval}
        config["trainer"]["callbacks"].append(callback)
        shutil.rmtree(run, ignore_errors=True)
        with (
            patch("allennlp.commands.train.archive_model"),
            patch("relabel_plugin.training.run.TrainingRun._export_labels", return_value={}),
        ):
            train_config(config, run, verbose=False)
        if run.curve_path.exists():
            shutil.copy(run.curve_path, f"{stem}.tsv")
        write_json(metrics_path, run.read_metrics())
        shutil.rmtree(run)
    return read_json(metrics_path), list(read_json_lines(trace_path))


def summarize_run(job, metrics, trace):
    """In percent. `peak` is the best checkpoint by the test score, so it is not a valid result."""
    corpus = PUBLISHED_RESULTS[job.partition("+")[0].partition("-")[0]].corpus
    scores = {name: metrics[f"test_{name}"] for name in corpus.metric_names}
    if repeated := trace[-1].get("kept_with_repeated_lines"):
        scores |= {f"repeated {name}": repeated[name] for name in corpus.metric_names[:3]}
        names = "auc", "all_p@mean", "repeated_all_p@mean"
        scores |= {f"peak {name}": max(row[name] for row in trace[:-1]) for name in names}
    else:
        chosen = max(reversed(trace), key=lambda row: row["tenth_strict_accuracy"])
        scores["chosen on a tenth"] = chosen["rest_strict_accuracy"]
        scores["last 5 epochs"] = fmean(row["strict_accuracy"] for row in trace[-5:])
    return {name: 100 * value for name, value in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("jobs", nargs="+", help=f"variants: {', '.join(VARIANTS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--typing-vectors")
    parser.add_argument(
        "--interval", type=int, default=0, help="on NYT10, also score every INTERVAL steps"
    )
    options = parser.parse_args()
    configure_process()  # as `relabel train` does
    for job in options.jobs:
        runs = [summarize_run(job, *run_job(job, seed, options)) for seed in options.seeds]
        print_row(job, *(f"{name} {format_values([r[name] for r in runs])}" for name in runs[0]))


if __name__ == "__main__":
    main()
