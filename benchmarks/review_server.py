"""The latency of `relabel review` over HTTP: `python benchmarks/review_server.py [SIZE ...]`.

The runs are random, with 113 types. As on the page, progress is requested throughout.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import numpy as np
from common import print_row

from relabel_plugin.corpus.arrays import Sentences
from relabel_plugin.corpus.mentions import MentionCorpus
from relabel_plugin.io.files import write_json
from relabel_plugin.io.skipped_rows import SkippedRows
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.stored_corpus import save_corpus

CLASSES = [f"/t{index % 40}/s{index}" for index in range(113)]
SENTENCE_LENGTH, WORD_COUNT, DECISION_COUNT = 25, 100_000, 300


def write_run(run, size, rng):
    write_json(run.config_path, {"dataset_reader": "entity_typing", "model": {}})
    write_json(run.metrics_path, {})
    word_ids = rng.integers(WORD_COUNT, size=size * SENTENCE_LENGTH, dtype=np.int32)
    offsets = np.arange(size + 1) * SENTENCE_LENGTH
    labels = rng.integers(len(CLASSES), size=size)
    corpus = MentionCorpus(
        sentences=Sentences([f"w{index}" for index in range(WORD_COUNT)], word_ids, offsets),
        label_sets=[(label,) for label in CLASSES],
        candidate_set_ids=labels,
        known_set_ids=labels,
        verified=np.zeros(size, bool),
        skipped_rows=SkippedRows(),
        sentence_indices=np.arange(size),
        spans=np.tile([9, 10], (size, 1)),
        ids=[None] * size,
    )
    save_corpus(corpus, run.corpus_directory)
    rows = rng.integers(10_000, size=size)  # repeated rows keep the set-up fast
    probs = (rng.dirichlet(np.full(len(CLASSES), 0.05), 10_000) / 2).astype(np.float16)[rows]
    probs[np.arange(size), labels] += 0.5
    embeddings = rng.normal(size=(10_000, 256)).astype(np.float16)[rows]
    label_sets, links = np.eye(len(CLASSES), dtype=bool), corpus.get_link_ids()
    arrays = ExampleArrays(CLASSES, label_sets, *[labels] * 3, probs, probs, embeddings, links)
    arrays.save(run.examples_directory)


def time_call(url, path, body=None):
    start = time.perf_counter()
    data = body and json.dumps(body).encode()
    headers = {"Content-Type": "application/json", "X-Tab-Id": "benchmark"}
    with urlopen(Request(f"{url}api/{path}", data, headers)) as reply:
        return json.load(reply), time.perf_counter() - start


def accept_item(url, item):
    target = {"index": item["index"], "origin": item["origin"]}
    body = {"label": item["suggested_label"], "targets": [target], "expected": {}}
    return time_call(url, "decisions", body)[1]


def measure_server(run):
    start = time.perf_counter()
    command = [sys.executable, "-m", "relabel_plugin", "review", run]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            item, _ = time_call(url, "next")
            start_seconds, latencies, progress = time.perf_counter() - start, [], None
            with ThreadPoolExecutor(1) as pool:
                for _ in range(DECISION_COUNT):
                    if progress is None or progress.done():
                        progress = pool.submit(time_call, url, "progress")
                    save_seconds = accept_item(url, item)
                    item, next_seconds = time_call(url, "next")
                    latencies.append(save_seconds + next_seconds)
            accept_item(url, item)
            requests = [("progress",), ("list?text=w77", {"indices": []}), ("groups",)]
            views = [time_call(url, *arguments)[1] for arguments in requests]
        finally:
            server.kill()
    return start_seconds, *np.percentile(latencies, [50, 95]).tolist(), *views


if __name__ == "__main__":
    print_row("examples", "start", "next item: median", "95th", "progress", "search", "groups")
    for example_count in map(int, sys.argv[1:] or (100_000, 2_000_000)):
        with tempfile.TemporaryDirectory() as directory:
            write_run(RunDirectory(directory), example_count, np.random.default_rng(0))
            print_row(f"{example_count:,}", *measure_server(directory))
