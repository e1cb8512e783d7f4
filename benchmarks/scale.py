"""Time and peak memory at the size of the papers' corpora: `python benchmarks/scale.py DATA PART`.

`nyt_att` trains on 16 copies of trex, and `transformer` fine-tunes on gids. The corpora of `random`
are shaped like Wiki and NYT10, at a tenth of their size and in full.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from common import MINILM, VECTORS, decompress_lines, measure_command, print_row

from relabel_plugin.io.files import read_json_lines, write_json_lines

ONE_EPOCH = ["--set", "epochs=1"]
WORDS = np.array([f"w{number}" for number in range(100_000)], object)


def generate_sentences(count, length, rng):
    for start in range(0, count, 10_000):
        shape = min(10_000, count - start), length
        yield from WORDS[rng.zipf(1.2, shape) % len(WORDS)].tolist()


def generate_mentions(fraction, rng):
    """2,000,000 mentions of 113 types, one to a sentence; a third have two candidates."""
    for number, tokens in enumerate(generate_sentences(round(2_000_000 * fraction), 25, rng)):
        types = [number % 113] + [number // 113 % 113] * (number % 3 == 0)
        labels = [f"/t{type_index % 40}/s{type_index}" for type_index in types]
        yield {"tokens": tokens, "mentions": [{"start": 9, "end": 11, "labels": labels}]}


def generate_relation_rows(fraction, rng):
    """522,611 sentences in 281,270 bags, of 53 relations."""
    for number, tokens in enumerate(generate_sentences(round(522_611 * fraction), 40, rng)):
        bag = number % round(281_270 * fraction)
        h, t = {"id": f"h{bag}", "pos": [5, 6]}, {"id": f"t{bag}", "pos": [20, 21]}
        yield {
            "token": tokens,
            "h": h,
            "t": t,
            "relation": f"r{bag % 53}" if bag % 4 == 0 else "NA",
        }


def measure_random_corpora(_, directory):
    tasks = (
        ("typing", generate_mentions, "automatic", "{phases: [0, 1, 0]}"),
        ("relations", generate_relation_rows, "posterior", "{}"),
    )
    for fraction, (task, generate, relabeler, options) in product((0.1, 1), tasks):
        corpus, run = directory / "corpus", directory / f"{task}-{fraction}"
        write_json_lines(corpus, generate(fraction, np.random.default_rng(0)))
        settings = ["--relabeler", relabeler, "--set", f"relabeler_options={options}", *ONE_EPOCH]
        for command in (
            ["train", task, "-s", run, "--train", corpus, "--pretrained", "none", *settings],
            ["predict", run, corpus],
            ["report", run],
        ):
            print_row(task, f"{fraction:.0%}", command[0], *measure_command(*command))


def measure_paper_config(data, directory):
    copies = (
        record | {key: record[key] | {"id": f"{copy}-{record[key]['id']}"} for key in "ht"}
        for copy in range(16)
        for record in read_json_lines(data / "relations/trex/train.jsonl.gz")
    )
    write_json_lines(directory / "corpus", copies)
    files = ["--train", directory / "corpus", "--vectors", data / VECTORS, "-s", directory / "run"]
    print_row("nyt_att", *measure_command("train", "nyt_att", *files, *ONE_EPOCH))


def measure_transformer(data, directory):
    corpus = decompress_lines(data / "relations/gids/train.jsonl.gz", directory / "corpus", 1500)
    files = ["--train", corpus, "--transformer", MINILM, "-s", directory / "run"]
    print_row("transformer", *measure_command("train", "relations", *files, *ONE_EPOCH))


PARTS = {
    "nyt_att": measure_paper_config,
    "transformer": measure_transformer,
    "random": measure_random_corpora,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=PARTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        PARTS[options.part](options.data, Path(directory))


if __name__ == "__main__":
    main()
