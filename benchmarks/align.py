"""`align` and `extract --kb` against spaCy's EntityRuler: `python benchmarks/align.py DATA`.

speed: the sentences of four corpora, and 100,000 names made from their mentions.
quality: exact-span scores of the bc5cdr dictionary on the dev part.
"""

import argparse
import csv
import gc
import json
import os
import random
import re
import tempfile
import time
from itertools import accumulate
from pathlib import Path

import spacy
from common import print_row

import relabel_plugin
from relabel_plugin.io.files import encode_json_line, read_json_lines

CORPORA = ("typing/fewnerd", "typing/bbn", "ner/conll", "ner/bc5cdr")


def write_speed_inputs(data_directory, directory, name_count):
    """One sentence on each line. Names beyond the real ones recombine their words."""
    lines, names = {}, {}
    for corpus in CORPORA:
        for split in ("train", "dev", "test"):
            for record in read_json_lines(data_directory / corpus / f"{split}.jsonl.gz"):
                lines[attach_punctuation(record["tokens"])] = None
                for mention in record["mentions"]:
                    name = attach_punctuation(record["tokens"][mention["start"] : mention["end"]])
                    names[name] = mention["labels"][-1]
    rng, real_names = random.Random(0), list(names)
    words = [word for name in real_names for word in name.split()]
    while len(names) < name_count:
        names.setdefault(" ".join(rng.sample(words, rng.randint(2, 3))), "other")
    (directory / "text.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    with open(directory / "kb.csv", "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("name", "type"), *list(names.items())[:name_count]])
    word_count = sum(line.count(" ") + 1 for line in lines)
    print(f"{len(lines):,} lines, {word_count:,} words, {len(real_names):,} real names")


def attach_punctuation(tokens):
    return re.sub(r" (?=[.,;:!?)]|'s\b|n't\b)|(?<=\() ", "", " ".join(tokens))


def run_entity_ruler(kb, text, output, processes=1, ignore_case=False):
    """The least that spaCy needs for the same records, as its docs advise for many patterns."""
    nlp = spacy.blank("en")
    config = {"phrase_matcher_attr": "LOWER" if ignore_case else None}
    with open(kb, encoding="utf-8", newline="") as stream:
        patterns = [{"label": r["type"], "pattern": r["name"]} for r in csv.DictReader(stream)]
    nlp.add_pipe("entity_ruler", config=config).add_patterns(patterns)
    nlp.add_pipe("sentencizer")
    with open(text, encoding="utf-8") as lines, open(output, "wb") as stream:
        for doc in nlp.pipe((line.rstrip("\n") for line in lines), n_process=processes):
            entities = doc.ents
            for sentence in doc.sents:
                start, end = sentence.start, sentence.end
                mentions = [
                    {"start": e.start - start, "end": e.end - start, "labels": [e.label_]}
                    for e in entities
                    if start <= e.start and e.end <= end
                ]
                tokens = [token.text for token in sentence]
                stream.write(encode_json_line({"tokens": tokens, "mentions": mentions}))


def run_align(kb, text, output, processes=1, ignore_case=False):
    options = {"processes": processes, "ignore_case": ignore_case, "force": True}
    relabel_plugin.align("ner", kb, text, output, **options)


def run_extract(kb, text, output, processes=1):
    """It always uses one process."""
    relabel_plugin.extract(text, kb=kb, output=output, force=True, progress=False)


def count_mentions(path):
    records = map(json.loads, path.read_bytes().splitlines())
    return sum(len(record.get("mentions") or record.get("entities", ())) for record in records)


SYSTEMS = {"relabel align": run_align, "EntityRuler": run_entity_ruler}


def time_in_child(function, *arguments):
    """CPU and wall-clock seconds. The fork shares the imports, but leaves no warm cache."""
    start = time.perf_counter()
    if not (process_id := os.fork()):
        try:
            function(*arguments)
            os._exit(0)
        except BaseException as error:
            print(repr(error), flush=True)
            os._exit(1)
    _, status, usage = os.wait4(process_id, 0)
    assert status == 0, function.__name__
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start


def measure_speed(options, directory):
    write_speed_inputs(options.data_directory, directory, options.names)
    paths = [directory / name for name in ("kb.csv", "text.txt", "output.jsonl")]
    gc.freeze()
    print_row("System", "Processes", "CPU seconds", "Seconds", "Mentions")
    for processes in options.processes:
        systems = SYSTEMS | ({"relabel extract --kb": run_extract} if processes == 1 else {})
        times, mention_counts = {name: [] for name in systems}, {}
        for _ in range(options.repeats):
            for name, run_system in systems.items():
                times[name].append(time_in_child(run_system, *paths, processes))
                mention_counts[name] = count_mentions(paths[2])
        for name, samples in times.items():
            print_row(name, processes, *map(min, zip(*samples, strict=True)), mention_counts[name])


def collect_spans(records):
    """In non-whitespace characters from the start, so that they do not depend on the tokens."""
    spans, position = set(), 0
    for record in records:
        lengths = (len("".join(token.split())) for token in record["tokens"])
        offsets = list(accumulate(lengths, initial=position))
        spans |= {
            (offsets[m["start"]], offsets[m["end"]], *m["labels"]) for m in record["mentions"]
        }
        position = offsets[-1]
    return spans


def measure_quality(options, directory):
    corpus = options.data_directory / "ner/bc5cdr"
    records = list(read_json_lines(corpus / "dev.jsonl.gz"))
    text, output = directory / "dev.txt", directory / "dev.jsonl"
    text.write_text("".join(" ".join(r["tokens"]) + "\n" for r in records), encoding="utf-8")
    expected = collect_spans(records)
    print_row("System", "Ignoring case", "Precision", "Recall", "F1")
    for ignore_case in (False, True):
        for name, run_system in SYSTEMS.items():
            run_system(corpus / "kb.csv", text, output, ignore_case=ignore_case)
            found = collect_spans(read_json_lines(output))
            correct = 100 * len(found & expected)
            totals = len(found), len(expected), (len(found) + len(expected)) / 2
            print_row(name, ignore_case, *(correct / total for total in totals))


def main():
    measurements = {"speed": measure_speed, "quality": measure_quality}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--only", choices=measurements)
    parser.add_argument("--names", type=int, default=100_000)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name in [options.only] if options.only else measurements:
            measurements[name](options, Path(directory))


if __name__ == "__main__":
    main()
