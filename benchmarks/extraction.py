"""The figures of docs/extraction.md: `python benchmarks/extraction.py DATA OUT MEASURE`.

DATA holds ner/bc5cdr and extraction/*. Models in OUT are reused.

project: the time and the peak memory of `relabel build`, and its scores on unseen documents.
sources: the table, the NER model and both, on held-out text.
speed: NER against `--onnx FILE`, a token classifier on distilroberta-base; it needs onnxruntime.
"""

import argparse
import time
from collections import defaultdict
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch
from common import measure_command, print_row, train_quietly

import relabel_plugin
from relabel_plugin.cli.process import configure_process
from relabel_plugin.io.files import read_json_lines
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.nn.pretrained import CASED_ENGLISH_MODEL
from relabel_plugin.runs.run_directory import RunDirectory

SCORES = "precision recall f1 average_precision recall_at_80_precision entity_f1".split()
SPEED_SENTENCE_COUNT = 256


def train_once(task: str, run: Path, corpus: Path) -> Path:
    if not RunDirectory(run).is_finished():
        train_quietly(task, run, train=str(corpus))
    return run


def print_recovery(title: str, proposals: list[set], *gold_sets: set) -> None:
    """Each proposal is the set of gold items that it may denote."""
    gold, found = set().union(*gold_sets), set().union(*proposals)
    precision = 100 * sum(bool(p & gold) for p in proposals) / max(len(proposals), 1)
    recalls = (f"{len(found & items)} of {len(items)}" for items in gold_sets)
    print_row(title, f"proposed {len(proposals)}", f"precision {precision:.1f}", *recalls)


def measure_project(data: Path, out: Path, split: str) -> None:
    """Builds each set from its training documents, and scores it on those of `split`."""
    print_row("set", "build", "peak memory", "second build", "withheld rows recovered", *SCORES)
    for files in sorted((data / "extraction").iterdir()):
        project, inputs = out / files.name, ["--kb", files / "kb.csv"]
        inputs += ["--text", files / "train_documents.jsonl.gz"]
        was_started = project.exists()
        costs = measure_command("build", project, *inputs)
        second_time, _ = measure_command("build", project)
        report = relabel_plugin.build(project, verbose=False).report
        scores = relabel_plugin.evaluate(project, files / f"{split}_true.jsonl.gz")
        print_row(
            files.name,
            *(("reused", "") if was_started else costs),
            second_time,
            f"{report.sum_counts('recovered')} of {report.sum_counts('withheld')}",
            *(f"{100 * scores[name]:.1f}" for name in SCORES),
        )


def read_sentences(path: Path) -> tuple[list[str], set[tuple]]:
    """The texts, and each mention's line, character offsets and type."""
    texts, spans = [], set()
    for line, record in enumerate(read_json_lines(path)):
        texts.append(" ".join(record["tokens"]))
        starts = [0, *accumulate(len(token) + 1 for token in record["tokens"])]
        for m in record["mentions"]:
            spans.add((line, starts[m["start"]], starts[m["end"]] - 1, m["labels"][-1]))
    return texts, spans


def measure_sources(data: Path, out: Path, split: str) -> None:
    files = data / "ner" / "bc5cdr"
    ner, kb = train_once("ner", out / "bc5cdr", files / "train.jsonl.gz"), files / "kb.csv"
    texts, gold = read_sentences(files / f"{split}.jsonl.gz")
    listed = {name.casefold() for name, _ in KnowledgeBase.from_files(kb).names}

    def list_unlisted_names(spans: set[tuple]) -> set[tuple[str, str]]:
        names = {(texts[line][start:end].casefold(), label) for line, start, end, label in spans}
        return {name for name in names if name[0] not in listed}

    pipelines = {"table": {"kb": kb}, "model": {"ner": ner}, "both": {"kb": kb, "ner": ner}}
    for title, options in pipelines.items():
        records = relabel_plugin.Extractor(**options).extract_texts(texts)
        found = {(r["id"], e["start"], e["end"], e["type"]) for r in records for e in r["entities"]}
        totals = len(found), len(gold), (len(found) + len(gold)) / 2  # precision, recall, F1
        print_row(title, *(f"{100 * len(found & gold) / total:.1f}" for total in totals))
        proposals = [{name} for name in list_unlisted_names(found)]
        print_recovery(f"{title}: unlisted names", proposals, list_unlisted_names(gold))


def measure_speed(data: Path, out: Path, split: str, onnx_path: Path | None = None) -> None:
    """Sentences per CPU second, from raw text to entities. The best of three interleaved rounds."""
    files = data / "ner" / "bc5cdr"
    ner = train_once("ner", out / "bc5cdr", files / "train.jsonl.gz")
    student = train_once("ner_student", out / "student", RunDirectory(ner).relabeled_path)
    texts = read_sentences(files / f"{split}.jsonl.gz")[0][:SPEED_SENTENCE_COUNT]
    contenders = {}
    for title, run in (("ner", ner), ("ner_student", student)):
        extractor = relabel_plugin.Extractor(ner=run)
        batched = [record["entities"] for record in extractor.extract_texts(texts)]
        pairs = zip(texts[:100], batched, strict=False)
        equal_count = sum(extractor(text)["entities"] == entities for text, entities in pairs)
        print_row(title, "identical alone and in a batch", f"{equal_count} of 100")
        contenders[title] = lambda texts, extract=extractor.extract_texts: list(extract(texts))
    if onnx_path:
        from peers.onnx_classifier import TokenClassifier

        peer = TokenClassifier(onnx_path, CASED_ENGLISH_MODEL)
        for size in (1, 8, 32):
            contenders[f"ONNX Runtime, batch {size}"] = partial(peer.tag_texts, batch_size=size)
    seconds = defaultdict(list)
    for _ in range(3):
        for title, run in contenders.items():
            start = time.process_time()
            run(texts)
            seconds[title].append(time.process_time() - start)
    for title, values in seconds.items():
        print_row(title, f"{len(texts) / min(values):.0f} sentences/s")


def main() -> None:
    measures = {"project": measure_project, "sources": measure_sources, "speed": measure_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--split", default="test", choices=["dev", "test"], help="dev for tuning")
    parser.add_argument("--onnx", type=Path)
    options = parser.parse_args()
    measures["speed"] = partial(measure_speed, onnx_path=options.onnx)
    torch.set_num_threads(1)
    configure_process()
    options.out.mkdir(parents=True, exist_ok=True)
    measures[options.measure](options.data, options.out, options.split)


if __name__ == "__main__":
    main()
