"""Prediction beside an earlier release: `python benchmarks/release.py DATA OUT CHECKOUT [PROJECT]`.

CHECKOUT is a checkout of 0.2.0, and PROJECT was built from DATA/extraction/wiki. The earlier
release trains its own models, in OUT. Times are CPU seconds of a command on one thread.
"""

import argparse
import os
import resource
import subprocess
import sys
from functools import partial
from pathlib import Path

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


def compare_commands(title, earlier, current, path, out):
    """Each of `earlier` and `current` runs a command on a file. The best round counts."""
    rounds = [(earlier(path), current(path)) for _ in range(ROUND_COUNT)]
    totals = list(map(min, zip(*rounds, strict=True)))
    small = decompress_lines(path, out / "small.jsonl", 1)
    start_ups = [earlier(small), current(small)]
    net = [total - start_up for total, start_up in zip(totals, start_ups, strict=True)]
    print_row(title, *totals, totals[0] / totals[1], *start_ups, net[0] / net[1])


def compare_prediction(data, out, checkout):
    """Speed does not depend on how long a model was trained."""
    for task, name in CORPORA.items():
        corpus = decompress_lines(data / name / "dev.jsonl.gz", out / f"{task}.jsonl", 100)
        path = decompress_lines(data / name / "train.jsonl.gz", out / "input.jsonl", RECORD_COUNT)
        runs = {
            root: train_once(root, task, out / f"{task}-{label}", corpus, "--set", "epochs=1")
            for label, root in (("earlier", checkout), ("current", CURRENT))
        }
        commands = (partial(run_command, root, "predict", run) for root, run in runs.items())
        compare_commands(f"predict, {task}", *commands, path, out)


def compare_extraction(data, out, checkout, project):
    files, options = data / "extraction" / "wiki", []
    documents = files / "train_documents.jsonl.gz"
    text = decompress_lines(documents, out / "documents.jsonl", TRAINING_DOCUMENT_COUNT)
    for task in ("ner", "relations"):
        if not (corpus := out / f"wiki-{task}.jsonl").exists():
            inputs = "--kb", files / "kb.csv", "--text", text
            run_command(checkout, "align", task, *inputs, "--output", corpus)
        options += [f"--{task}", train_once(checkout, task, out / f"wiki-{task}", corpus)]
    earlier = partial(run_command, checkout, "extract", *options)
    current = partial(run_command, CURRENT, "extract", "--project", project)
    compare_commands("extract", earlier, current, files / "dev_documents.jsonl.gz", out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "out", "checkout"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("project", nargs="?", type=lambda path: Path(path).resolve())
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print_row("Work", "Earlier", "Now", "Ratio", "Start-up: earlier", "Now", "Ratio without it")
    if options.project:
        compare_extraction(options.data, options.out, options.checkout, options.project)
    else:
        compare_prediction(options.data, options.out, options.checkout)


if __name__ == "__main__":
    main()
