"""Prediction beside 0.2.0: `python benchmarks/release.py DATA OUT CHECKOUT [PROJECT ...]`.

CHECKOUT is a checkout of 0.2.0, and each PROJECT was built from DATA/extraction/wiki. That
release trains its own models, in OUT. Times are CPU seconds of a command on one thread.
"""

import argparse
import os
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from common import decompress_lines, print_row

from relabel_plugin.runs.run_directory import RunDirectory

CURRENT = Path(__file__).parents[1]
CORPORA = {"typing": "typing/fewnerd", "relations": "relations/trex"}
RECORD_COUNT, TRAINING_DOCUMENT_COUNT, ROUND_COUNT = 2000, 200, 2


def run_command(checkout, *arguments):
    """Returns its CPU seconds."""
    command = [sys.executable, "-m", "relabel_plugin", *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def train_once(checkout, task, run, corpus, *options):
    if not RunDirectory(run).is_finished():
        run_command(checkout, "train", task, "-s", run, "--train", corpus, *options)
    return run


def compare_commands(earlier, current_by_title, path, out):
    """Each command takes a file and returns its CPU seconds. The best round counts."""
    commands = [earlier, *current_by_title.values()]
    paths = path, decompress_lines(path, out / "small.jsonl", 1)
    rounds = [[[command(p) for command in commands] for p in paths] for _ in range(ROUND_COUNT)]
    totals, start_ups = np.min(rounds, 0)
    net = totals - start_ups
    for index, title in enumerate(current_by_title, 1):
        pair, ratios = [0, index], (totals[0] / totals[index], net[0] / net[index])
        print_row(title, *totals[pair], ratios[0], *start_ups[pair], ratios[1])


def compare_prediction(data, out, checkout):
    """Speed does not depend on how long a model was trained."""

    def make_command(task, corpus, root, label, *options):
        run = train_once(root, task, out / f"{task}-{label}", corpus, "--set", "epochs=1", *options)
        return partial(run_command, root, "predict", run)

    for task, name in CORPORA.items():
        corpus = decompress_lines(data / name / "dev.jsonl.gz", out / f"{task}.jsonl", 100)
        path = decompress_lines(data / name / "train.jsonl.gz", out / "input.jsonl", RECORD_COUNT)
        current = {
            task: make_command(task, corpus, CURRENT, "current"),
            f"{task}, 3 layers": make_command(
                task, corpus, CURRENT, "3-layers", "--set", "layers=3"
            ),
        }
        compare_commands(make_command(task, corpus, checkout, "earlier"), current, path, out)


def compare_extraction(data, out, checkout, projects):
    files, options = data / "extraction" / "wiki", []
    documents = files / "train_documents.jsonl.gz"
    text = decompress_lines(documents, out / "documents.jsonl", TRAINING_DOCUMENT_COUNT)
    for task in ("ner", "relations"):
        if not (corpus := out / f"wiki-{task}.jsonl").exists():
            inputs = "--kb", files / "kb.csv", "--text", text
            run_command(checkout, "align", task, *inputs, "--output", corpus)
        options += [f"--{task}", train_once(checkout, task, out / f"wiki-{task}", corpus)]
    earlier = partial(run_command, checkout, "extract", *options)
    current = {p.name: partial(run_command, CURRENT, "extract", "--project", p) for p in projects}
    compare_commands(earlier, current, files / "dev_documents.jsonl.gz", out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "out", "checkout"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("projects", nargs="*", type=lambda path: Path(path).resolve())
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print_row("Work", "Earlier", "Now", "Ratio", "Start-up: earlier", "Now", "Ratio without it")
    if options.projects:
        compare_extraction(options.data, options.out, options.checkout, options.projects)
    else:
        compare_prediction(options.data, options.out, options.checkout)


if __name__ == "__main__":
    main()
