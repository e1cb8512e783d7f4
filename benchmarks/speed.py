"""Speed beside the peers: `python benchmarks/speed.py DATA [--opennre DIR] [--nfetc DIR PYTHON]`.

DATA is as for quality.py. A peer is a working checkout of your own. Run nothing else meanwhile.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

import numpy as np
from common import (
    MINILM,
    PRECISIONS,
    VECTORS,
    decompress_lines,
    measure_time,
    print_row,
    read_epoch_seconds,
    train_quietly,
)

import relabel_plugin
from relabel_plugin.corpus.lexicon import Lexicon
from relabel_plugin.corpus.vectors import read_vectors
from relabel_plugin.io.files import encode_json_line, read_json_lines, write_json_lines
from relabel_plugin.tasks.entity_typing.formats import TypingParser

PEERS = Path(__file__).with_name("peers")
MENTIONS_BY_UNITS = {180: 8192, 300: 6144, 1024: 2048}


def run_peer(python, driver, *arguments):
    process = subprocess.run([python, PEERS / driver, *map(str, arguments)], capture_output=True)
    if process.returncode:
        sys.exit(process.stderr.decode()[-3000:])
    return json.loads(process.stdout.splitlines()[-1])


def measure_plugin(config, directory, input_path, overrides=None, **settings):
    """Seconds by precision, and the last run. Prediction includes reading and encoding JSON."""
    seconds = {}
    for precision in PRECISIONS:
        settings |= {"epochs": 2, "precision": precision}
        run = train_quietly(config, directory / precision, overrides, **settings)
        predict_file = relabel_plugin.load(run).predict_file
        for _ in range(2):  # the second pass counts
            with measure_time(times := {"epoch": read_epoch_seconds(run)}, "predict"):
                sum(map(len, map(encode_json_line, predict_file(input_path))))
        seconds[precision] = times
    return seconds, run


def print_comparison(title, plugin_seconds, peers):
    for work in ("epoch", "predict"):
        times = ", ".join(f"{name} {seconds[work]:.3g} s" for name, seconds in peers.items())
        for precision, ours in plugin_seconds.items():
            ratio = min(seconds[work] for seconds in peers.values()) / ours[work]
            print_row(title, work, precision, f"{ours[work]:.3g} s", times, f"{ratio:.1f} times")


def write_relation_files(source, directory, line_count=None):
    return {
        split: decompress_lines(source / f"{split}.jsonl.gz", directory / split, count)
        for split, count in (("train", line_count), ("dev", 50), ("test", line_count))
    }


def compare_with_opennre(data, checkout, work_directory):
    for name in ("nyt", "trex"):
        directory = work_directory / name
        files = write_relation_files(data / "relations" / name, directory)
        settings = {"train": files["train"], "dev": files["dev"], "vectors": data / VECTORS}
        seconds, run = measure_plugin("nyt_att", directory, files["test"], **settings)
        lexicon = Lexicon.load(run.embedder_directory / "lexicon.npz")
        rows, path = lexicon.trainable_count, directory / "vectors.npz"  # the same size for both
        np.savez(path, words=lexicon.words[: rows - 1], vectors=np.float32(lexicon.vectors[1:rows]))
        peer = run_peer(sys.executable, "opennre_driver.py", checkout, *files.values(), path, 160)
        print_comparison(f"PCNN-ATT on {name}", seconds, {"OpenNRE": peer})


def compare_with_opennre_bert(data, checkout, work_directory):
    directory = work_directory / "bert"
    files = write_relation_files(data / "relations/nyt", directory, 600)
    settings = {"train": files["train"], "dev": files["dev"], "transformer": MINILM}
    seconds, _ = measure_plugin("nyt_att", directory, files["test"], batch_size=16, **settings)
    peer = run_peer(sys.executable, "opennre_driver.py", checkout, *files.values(), MINILM, 16)
    print_comparison("transformer bags on nyt", seconds, {"OpenNRE": peer})


def make_padded_arrays(path, dim):
    corpus = TypingParser().read_corpus(path)
    sentences, classes = corpus.sentences, sorted(corpus.count_labels())
    rows = []
    for sentence, (start, end), given in zip(
        corpus.sentence_indices, corpus.spans, corpus.candidate_set_ids, strict=True
    ):
        ids = sentences.word_ids[sentences.offsets[sentence] : sentences.offsets[sentence + 1]] + 2
        first = max(0, start - 10)
        window, name = ids[first : end + 9][:30], np.pad(ids, 1)[start : end + 2][:15]
        positions = np.arange(first, first + 30)
        rows.append(
            {
                "words": np.pad(window, (0, 30 - len(window))),
                "lengths": len(window),
                "mentions": np.pad(name, (0, 15 - len(name))),
                "mention_lengths": len(name),
                "positions": (positions - positions.clip(start, end - 1)).clip(-30, 30) + 30,
                "labels": np.isin(classes, corpus.label_sets[given]).astype(np.float32),
            }
        )
    arrays = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return arrays | {"vectors": np.random.randn(len(sentences.words) + 2, dim).astype(np.float32)}


def compare_with_nfetc(data, checkout, python, work_directory):
    import torch
    from peers import plain_allennlp

    words, vectors, _ = read_vectors(data / VECTORS, [], 30_000)
    wide = (
        f"{w} {' '.join(map(str, v.tolist() * 6))}\n" for w, v in zip(words, vectors, strict=True)
    )
    (work_directory / "wide").write_text("".join(wide))  # 300 wide, as in the paper
    records = list(read_json_lines(data / "typing/fewnerd/train.jsonl.gz"))
    dev = decompress_lines(data / "typing/fewnerd/dev.jsonl.gz", work_directory / "dev", 10)
    for units, size in MENTIONS_BY_UNITS.items():
        totals = accumulate(len(record["mentions"]) for record in records)
        part = work_directory / f"part-{units}"
        write_json_lines(part, records[: sum(total <= size for total in totals)])
        sizes = {f"model.encoders.{n}.hidden_size": units for n in (0, 1)}
        overrides = sizes | {"dataset_reader.type_mapping": None}
        settings = {"train": part, "dev": dev, "vectors": work_directory / "wide"}
        directory = work_directory / str(units)
        seconds, _ = measure_plugin("wiki_nfetc", directory, part, overrides, **settings)
        arrays = make_padded_arrays(part, 300)
        np.savez(work_directory / "arrays.npz", **arrays)
        peer_result = run_peer(
            python,
            "nfetc_driver.py",
            checkout,
            work_directory / "arrays.npz",
            units,
            torch.get_num_threads(),
        )
        peers = {"authors": peer_result, "plain": plain_allennlp.measure_run(arrays, units)}
        print_comparison(f"NFETC, {units} units, {size:,} mentions", seconds, peers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--opennre", metavar="DIR")
    parser.add_argument("--nfetc", nargs=2, metavar=("DIR", "PYTHON"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if options.opennre:
            compare_with_opennre(options.data, options.opennre, Path(directory))
            compare_with_opennre_bert(options.data, options.opennre, Path(directory))
        if options.nfetc:
            compare_with_nfetc(options.data, *options.nfetc, Path(directory))


if __name__ == "__main__":
    main()
