"""The figures of docs/results.md: `python benchmarks/quality.py DATA OUT [PART ...]`.

DATA holds typing/NAME and relations/NAME, each with train, dev and test as .jsonl.gz, and with
train_true or train_audit where the true labels are known. Each run has one thread, and a GPU if
one is visible. The command resumes.
"""

import argparse
import shutil
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from common import MINILM, VECTORS, format_values, print_row, train_quietly
from sklearn.metrics import average_precision_score

from relabel_plugin.io.files import read_json, read_json_lines, write_json, write_json_lines
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import get_task
from relabel_plugin.workflows.compare import ABLATIONS
from relabel_plugin.workflows.gold_labels import (
    GoldLabels,
    classify_correction,
    collect_gold_labels,
    get_example_key,
)

TASKS = {
    **dict.fromkeys(["expert_types", "crowd_types", "figer", "bbn", "fewnerd"], "typing"),
    **dict.fromkeys(["chemdisgene", "nyt", "gids", "trex"], "relations"),
}
REAL = ("expert_types", "crowd_types", "figer", "chemdisgene", "nyt")
SIMULATED = ("bbn", "gids", "trex", "fewnerd")
TYPING_CORPORA = [name for name, task in TASKS.items() if task == "typing"]
SMALL_TYPING_CORPORA = [name for name in TYPING_CORPORA if name != "fewnerd"]


@dataclass
class Job:
    corpus: str
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    config: str | None = None  # by default, the task's recommended config
    train: str = "train"  # a file of the corpus, or "shuffled"
    uses_dev: bool = True
    uses_vectors: bool = False


def make_typing_paper_job(corpus, name, config, **arguments):
    arguments |= {"epochs": 12} if corpus == "fewnerd" else {}
    return Job(corpus, name, arguments, config, uses_vectors=True)


def generate_typing_paper_jobs():
    """Each method follows its matched baseline: the same config without relabeling."""
    for corpus in TYPING_CORPORA:
        yield make_typing_paper_job(corpus, "bbn_nfetc", "bbn_nfetc")
        yield make_typing_paper_job(corpus, "bbn_ar-none", "bbn_ar", relabeler="none")
        yield make_typing_paper_job(corpus, "bbn_ar", "bbn_ar")


def generate_ablation_jobs():
    for corpus in SMALL_TYPING_CORPORA:
        for name, options in ABLATIONS.items():
            if options:
                yield make_typing_paper_job(corpus, name, "bbn_ar", relabeler_options=options)


def generate_clsc_jobs():
    for corpus in SMALL_TYPING_CORPORA:
        yield make_typing_paper_job(corpus, "bbn_clsc-none", "bbn_clsc", relabeler="none")
        yield make_typing_paper_job(corpus, "bbn_clsc", "bbn_clsc")


def generate_soft_label_jobs():
    for corpus in ("gids", "trex", "nyt", "chemdisgene"):
        for config in ("nyt_one", "nyt_one_soft", "nyt_att", "nyt_att_soft"):
            yield Job(corpus, config, config=config, uses_vectors=True)


def make_pairs(corpora, suffix="", **settings):
    relabelers = ("none", "posterior")
    return [Job(c, r + suffix, {"relabeler": r}, **settings) for c in corpora for r in relabelers]


PARTS = {
    "default": make_pairs(REAL + SIMULATED),
    "no-dev": make_pairs(REAL, "-no-dev", uses_dev=False),
    "ceiling": [Job(c, "ceiling", {"relabeler": "none"}, train="train_true") for c in SIMULATED],
    "shuffled": [
        Job(c, "shuffled", {"epochs": 1}, train="shuffled") for c in ("bbn", "expert_types")
    ],
    "vectors": [Job(c, "vectors", uses_vectors=True) for c in ("bbn", "gids")],
    "cased": [
        Job(c, "cased", {"pretrained": "distilbert/distilroberta-base"})
        for c in ("bbn", "chemdisgene")
    ],
    "transformer": [Job("gids", "transformer", {"transformer": MINILM, "epochs": 1})],
    "automatic": list(generate_typing_paper_jobs()),
    "soft-label": list(generate_soft_label_jobs()),
    "ablations": list(generate_ablation_jobs()),
    "clsc": list(generate_clsc_jobs()),
}


def read_gold_labels(data: Path, corpus: str) -> GoldLabels:
    """Empty if the corpus has none. An audit covers only some of the examples."""
    parser = get_task(TASKS[corpus]).load_parser_class()()
    paths = (data / TASKS[corpus] / corpus).glob("train_*.jsonl.gz")
    return next((collect_gold_labels(parser.read_corpus(path)) for path in paths), {})


def score_labels(run: RunDirectory, gold_labels: GoldLabels) -> dict[str, float]:
    """The average precision is over examples with one candidate."""
    counts, is_error, issue_scores = Counter[str](), [], []
    for issue in run.read_label_issues():
        if (gold := gold_labels.get(get_example_key(issue["id"]))) is not None:
            counts[classify_correction(issue, gold)] += 1
            if len(issue["given"]) == 1:
                is_error.append(issue["given"][0] not in gold)
                issue_scores.append(issue["issue_score"])
    return {
        "wrong": 100 * (counts["fixed"] + counts["missed"]) / counts.total(),
        "fixed": counts["fixed"],
        "broken": counts["broken"],
        "AP": 100 * average_precision_score(is_error, issue_scores),
    }


def write_shuffled_mentions(source: Path, destination: Path) -> None:
    records = list(read_json_lines(source))
    mentions = [mention for record in records for mention in record["mentions"]]
    labels = [mentions[i]["labels"] for i in np.random.default_rng(0).permutation(len(mentions))]
    for mention, new_labels in zip(mentions, labels, strict=True):
        mention["labels"] = new_labels
    write_json_lines(destination, records)


def run_job(job: Job, seed: int, data: Path, out: Path, units: int | None) -> dict[str, float]:
    """Returns the run's scores, and keeps only those."""
    task, run_path = TASKS[job.corpus], out / job.corpus / f"{job.name}-{seed}"
    if not (scores_path := run_path.with_suffix(".json")).exists():
        files = data / task / job.corpus
        arguments = {"train": files / f"{job.train}.jsonl.gz", "test": files / "test.jsonl.gz"}
        if job.train == "shuffled":
            arguments["train"] = out / job.corpus / f"shuffled-{seed}.jsonl"
            write_shuffled_mentions(files / "train.jsonl.gz", arguments["train"])
        if job.uses_dev:
            arguments["dev"] = files / "dev.jsonl.gz"
        if job.uses_vectors:
            arguments["vectors"] = data / VECTORS
        arguments |= {"feature_cache": out / "feature_cache", "seed": seed, **job.arguments}
        if units and job.config and task == "typing":
            arguments["overrides"] = {f"model.encoders.{n}.hidden_size": units for n in (0, 1)}
        shutil.rmtree(run_path, ignore_errors=True)
        with patch("allennlp.commands.train.archive_model"):  # the archive is not needed
            run = train_quietly(job.config or task, run_path, **arguments)
        metrics = run.read_metrics()
        scores = {"test": 100 * metrics[f"test_{next(iter(get_task(task).metric_titles))}"]}
        if "training_estimated_noise" in metrics:
            scores["estimate"] = 100 * metrics["training_estimated_noise"]
        if job.train != "train_true" and (gold_labels := read_gold_labels(data, job.corpus)):
            scores |= score_labels(run, gold_labels)
        write_json(scores_path, scores)
        shutil.rmtree(run)
    return read_json(scores_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--corpora", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--units", type=int, help="of the LSTMs, in place of the papers' values")
    options = parser.parse_args()
    settings = options.data, options.out, options.units
    jobs = [job for part in options.parts for job in PARTS[part] if job.corpus in options.corpora]
    with ProcessPoolExecutor(
        options.processes, get_context("spawn"), torch.set_num_threads, (1,)
    ) as pool:
        futures = [
            [pool.submit(run_job, job, seed, *settings) for seed in options.seeds] for job in jobs
        ]
        for job, seed_futures in zip(jobs, futures, strict=True):
            runs = [future.result() for future in seed_futures]
            cells = (f"{name} {format_values([run[name] for run in runs])}" for name in runs[0])
            print_row(job.corpus, job.name, *cells)


if __name__ == "__main__":
    main()
