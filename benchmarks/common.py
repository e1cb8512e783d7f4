"""Code shared by the benchmarks."""

import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import islice, pairwise
from statistics import fmean, stdev

import relabel_plugin
from relabel_plugin.cli.process import configure_process
from relabel_plugin.io.files import read_json_lines, write_json_lines
from relabel_plugin.nn.precision import has_bfloat16

VECTORS = "glove.6B.50d.subset.txt.gz"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PRECISIONS = ["float32", *["bfloat16"] * has_bfloat16("cpu")]
# A child's peak memory includes that of its parent, so a small process starts each command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def decompress_lines(path, target, line_count=None):
    write_json_lines(target, islice(read_json_lines(path), line_count))
    return target


def measure_command(*arguments):
    """The wall time and the peak memory of a `relabel` command, as two table cells."""
    command = [sys.executable, "-m", "relabel_plugin", *map(str, arguments)]
    process = subprocess.run([sys.executable, "-c", LAUNCHER, *command], capture_output=True)
    if process.returncode:
        sys.exit(process.stderr.decode()[-3000:])
    seconds, kibibytes = map(float, process.stdout.split())
    return f"{seconds:.1f} s", f"{kibibytes * 1024 / 1e9:.2f} GB"


def train_quietly(config, directory, overrides=None, **arguments):
    configure_process()  # as `relabel train` does
    return relabel_plugin.train(config, directory, overrides=overrides, verbose=False, **arguments)


def read_epoch_seconds(run) -> float:
    """The fastest epoch after the first, with its validation and its checkpoint."""
    end_times = []
    for epoch in range(run.read_metrics()["epoch"] + 1):
        duration = run.read_epoch_metrics(epoch)["training_duration"]
        hours, minutes, seconds = map(float, duration.split(":"))
        end_times.append(3600 * hours + 60 * minutes + seconds)
    return min(later - earlier for earlier, later in pairwise(end_times))


@contextmanager
def measure_time(results: dict, key: str, clock=time.perf_counter):
    start = clock()
    yield
    results[key] = clock() - start


def format_values(values: list[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def print_row(*cells) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)
