"""Speed beside the peers: `python benchmarks/speed.py DATA [--opennre DIR] [--nfetc DIR PYTHON]`.

DATA is as for quality.py. A peer is a working checkout of your own. Run nothing else meanwhile.
With `--papers CORPORA`, as for `relabel reproduce`, it times samples of NYT10 and BBN instead.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import zlib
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
from relabel_plugin.tasks.task import get_task
from relabel_plugin.workflows.reproduce import list_experiments

PEERS = Path(__file__).with_name("peers")
MENTIONS_BY_UNITS = {180: 8192, 300: 6144, 1024: 2048}
BBN_UNITS = 300
NYT10_PAIR_INTERVAL = 40  # one entity pair in so many is sampled, with all its lines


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


def write_nyt10_sample(paths, directory):
    def is_sampled(record):
        pair = f"{record['h']['id']} {record['t']['id']}"
        has_entities = "pos" in record["h"] and "pos" in record["t"]
        return has_entities and zlib.crc32(pair.encode()) % NYT10_PAIR_INTERVAL == 0

    files = {split: directory / split for split in ("train", "dev", "test")}
    for split in ("train", "test"):
        records = get_task("relations").load_parser_class()().read_records(paths[split])
        write_json_lines(files[split], filter(is_sampled, records))
    decompress_lines(files["test"], files["dev"], 50)
    return files


def compare_with_opennre(name, files, vectors, checkout, directory):
    settings = {"train": files["train"], "dev": files["dev"], "vectors": vectors}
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


def compare_with_nfetc(data, corpus_path, all_units, checkout, python, work_directory):
    import torch
    from peers import plain_allennlp

    words, vectors, _ = read_vectors(data / VECTORS, [], 30_000)
    wide = (
        f"{w} {' '.join(map(str, v.tolist() * 6))}\n" for w, v in zip(words, vectors, strict=True)
    )
    (work_directory / "wide").write_text("".join(wide))  # 300 wide, as in the paper
    records = list(read_json_lines(corpus_path))
    dev = decompress_lines(corpus_path, work_directory / "dev", 10)
    for units in all_units:
        size = MENTIONS_BY_UNITS[units]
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


def compare_on_small_sets(options, directory):
    data = options.data
    if options.opennre:
        for name in ("nyt", "trex"):
            files = write_relation_files(data / "relations" / name, directory / name)
            compare_with_opennre(name, files, data / VECTORS, options.opennre, directory / name)
        compare_with_opennre_bert(data, options.opennre, directory)
    if options.nfetc:
        corpus_path = data / "typing/fewnerd/train.jsonl.gz"
        compare_with_nfetc(data, corpus_path, MENTIONS_BY_UNITS, *options.nfetc, directory)


def compare_on_paper_corpora(options, directory):
    def find_paths(config):
        return list_experiments(options.papers, [config], options.data / VECTORS, {})[0].arguments

    if options.opennre:
        files = write_nyt10_sample(paths := find_paths("nyt_att"), directory)
        compare_with_opennre("NYT10", files, paths["vectors"], options.opennre, directory)
    if options.nfetc:
        corpus_path = find_paths("bbn_nfetc")["train"]
        compare_with_nfetc(options.data, corpus_path, [BBN_UNITS], *options.nfetc, directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--opennre", metavar="DIR")
    parser.add_argument("--nfetc", nargs=2, metavar=("DIR", "PYTHON"))
    parser.add_argument("--papers", type=Path, metavar="CORPORA")
    options = parser.parse_args()
    compare = compare_on_paper_corpora if options.papers else compare_on_small_sets
    with tempfile.TemporaryDirectory() as directory:
        compare(options, Path(directory))


if __name__ == "__main__":
    main()
