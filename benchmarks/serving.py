"""The throughput of `relabel serve` and of `relabel extract` on the same documents.

    python benchmarks/serving.py PROJECT_OR_NER_MODEL DOCUMENTS [--count N] [--clients N ...]

Loading the models is excluded from both. Each is warmed up on other documents. The server's CPU
time is read from /proc, and does not include that of the clients.
"""

import json
import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.request import urlopen

from common import print_row

import relabel_plugin
from relabel_plugin.cli.process import configure_process
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.text.sources import read_documents

WARM_UP_COUNT = 8


def read_cpu_seconds(process_id):
    fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure_rates(extract_texts, texts, process_id):
    """Documents per second of wall time, and per CPU second of the process."""
    list(extract_texts(texts[:WARM_UP_COUNT]))
    wall_start, cpu_start = time.perf_counter(), read_cpu_seconds(process_id)
    count = len(list(extract_texts(texts[WARM_UP_COUNT:])))
    cpu_seconds = read_cpu_seconds(process_id) - cpu_start
    return count / (time.perf_counter() - wall_start), count / cpu_seconds


def post_text(url, text):
    with urlopen(url, json.dumps({"text": text}).encode()) as response:
        return json.load(response)


def measure_server(path, texts, client_count):
    command = [sys.executable, "-m", "relabel_plugin", "serve", path, "--port", "0"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, **options) as process, ThreadPoolExecutor(client_count) as pool:
        try:
            url = process.stdout.readline().strip() + "extract"
            return measure_rates(partial(pool.map, partial(post_text, url)), texts, process.pid)
        finally:
            process.terminate()


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("documents")
    parser.add_argument("--count", type=int, default=192)
    parser.add_argument("--clients", type=int, nargs="+", default=[16, 1])
    arguments = parser.parse_args()
    documents = islice(read_documents([arguments.documents]), WARM_UP_COUNT + arguments.count)
    texts = [document.text for document in documents]
    configure_process()  # as the commands do
    parameter = "project" if ProjectDirectory(arguments.path).is_project() else "ner"
    extractor = relabel_plugin.Extractor(**{parameter: arguments.path})
    baseline = measure_rates(extractor.extract_texts, texts, os.getpid())
    print_row("", "Documents/s", "Of `extract`", "Documents per CPU second", "Of `extract`")
    print_row("`extract`", baseline[0], "", baseline[1], "")
    for client_count in arguments.clients:
        wall_rate, cpu_rate = measure_server(arguments.path, texts, client_count)
        ratios = f"{wall_rate / baseline[0]:.0%}", f"{cpu_rate / baseline[1]:.0%}"
        print_row(f"`serve`, {client_count} clients", wall_rate, ratios[0], cpu_rate, ratios[1])


if __name__ == "__main__":
    main()
