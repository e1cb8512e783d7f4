"""The commands, on a sample and on a real corpus: `python benchmarks/commands.py DATA [PART ...]`.

DATA is as for quality.py, with ner/conll and extraction/wiki. Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from itertools import product
from pathlib import Path

from common import VECTORS, decompress_lines, measure_command, print_row, train_quietly

import relabel_plugin
from relabel_plugin.io.files import read_json_lines, write_json_lines
from relabel_plugin.runs.run_directory import RunDirectory

FIXTURES = Path(__file__).parents[1] / "fixtures"
CORPORA = {"typing": "typing/fewnerd", "relations": "relations/trex", "ner": "ner/conll"}
COPY_COUNT = 10  # of the training file, in the large input of `predict`


def write_text_and_names(corpus, directory):
    """The sentences of a NER corpus as paragraphs, and its names as a knowledge base."""
    records = list(read_json_lines(corpus))
    (directory / "text.txt").write_text("\n\n".join(" ".join(r["tokens"]) for r in records))
    names = {
        " ".join(record["tokens"][m["start"] : m["end"]]): m["labels"][0]
        for record in records
        for m in record["mentions"]
    }
    rows = (f"{name}\t{label}\n" for name, label in names.items() if '"' not in name)
    (directory / "kb.tsv").write_text("name\ttype\n" + "".join(rows))
    return directory / "kb.tsv", directory / "text.txt"


def measure_task_commands(task, train, test, vectors, directory):
    """Cells by command. Models have word vectors, so that the encoder hides no other cost."""
    run, output = directory / "run", ["--output", directory / "output.jsonl", "--force"]
    files = ["--train", train, "--test", test, "--vectors", vectors]
    yield "check", measure_command("check", task, train, test)
    yield "convert", measure_command("convert", task, train, "--to", "records", *output)
    yield "train", measure_command("train", task, "-s", run, *files, "--set", "epochs=1")
    yield "predict", measure_command("predict", run, test)
    yield "evaluate", measure_command("evaluate", run, test)
    yield "report", measure_command("report", run)
    review = relabel_plugin.open_review(run)
    for item in review.get_next_items(25):
        review.add_decision(item["id"], item["suggested_label"])
    review_path = RunDirectory(run).review_path
    yield "apply", measure_command("apply", review_path, "--corpus", train, *output)
    if task == "relations":
        yield "curve", measure_command("curve", run, "--output", directory / "curve.png")
    if task == "ner":
        kb, text = write_text_and_names(train, directory)
        yield "align", measure_command("align", task, "--kb", kb, "--text", text, *output)
        yield "extract", measure_command("extract", "--ner", run, "--kb", kb, text, *output)


def measure_commands(data, directory):
    for task, name in CORPORA.items():
        sizes = []
        for source, suffix in ((FIXTURES / task, ".jsonl"), (data / name, ".jsonl.gz")):
            files = (source / f"{split}{suffix}" for split in ("train", "test"))
            work_directory = Path(tempfile.mkdtemp(dir=directory))
            sizes.append(measure_task_commands(task, *files, data / VECTORS, work_directory))
        for (command, small), (_, large) in zip(*sizes, strict=True):
            print_row(task, command, *small, *large)


def measure_project_commands(kb, documents, test, project):
    """Cells by command. No model is pretrained, so that the encoders hide no other cost."""
    inputs = "--kb", kb, "--text", documents, "--pretrained", "none"
    yield "build", measure_command("build", project, *inputs)
    yield "build, unchanged", measure_command("build", project)
    review = relabel_plugin.open_review(project)
    for item in review.get_next_items(25):
        review.add_decision(item, item["label"])
    yield "build, after decisions", measure_command("build", project)
    yield "export", measure_command("export", project, "--output", project / "export.csv")
    yield "extract", measure_command("extract", "--project", project, documents)
    yield "evaluate", measure_command("evaluate", project, test)


def measure_projects(data, directory):
    sample, wiki = FIXTURES / "project", data / "extraction/wiki"
    small_files = sample / "kb.csv", sample / "documents.jsonl", sample / "test_true.jsonl"
    large_files = wiki / "kb.csv", wiki / "train_documents.jsonl.gz", wiki / "test_true.jsonl.gz"
    for (command, small), (_, large) in zip(
        measure_project_commands(*small_files, directory / "sample"),
        measure_project_commands(*large_files, directory / "wiki"),
        strict=True,
    ):
        print_row("project", command, *small, *large)


def measure_prediction(data, directory):
    """The command against the functions. Speed does not depend on how long a model was trained."""
    embedders = {"default": {}, "vectors": {"vectors": data / VECTORS}}
    for (task, name), (embedder, options) in product(CORPORA.items(), embedders.items()):
        subset = decompress_lines(data / name / "dev.jsonl.gz", directory / "subset", 100)
        run = train_quietly(task, directory / task / embedder, train=subset, epochs=1, **options)
        records = list(read_json_lines(data / name / "train.jsonl.gz"))
        records = (records * COPY_COUNT)[: 100_000 if options else 4_000]
        for index, record in enumerate(records if task == "relations" else ()):
            records[index] = record | {"h": record["h"] | {"id": index}}  # a bag for each record
        write_json_lines(directory / "small", records[:2])
        write_json_lines(directory / "large", records)
        small, large = (measure_command("predict", run, directory / f) for f in ("small", "large"))
        model = relabel_plugin.load(run)
        one = min(timeit.repeat(partial(model.predict, records[0]), number=20, repeat=3)) / 20
        many = timeit.timeit(partial(model.predict_many, records), "gc.enable()", number=1)
        cells = f"{many:.1f} s", f"{1000 * one:.1f} ms"
        print_row(task, embedder, f"{len(records):,}", small[0], *large, *cells)


def measure_start_up(*_):
    """Loading a small model and predicting one record, against `import torch`; best of 3."""
    archive = FIXTURES / "stored/format-1/archive-typing.tar.gz"
    load = f"import relabel_plugin; relabel_plugin.load({str(archive)!r})"
    programs = {
        "import torch": "import torch",
        "tokens": load + ".predict({'tokens': ['Oslo'], 'mentions': [{'start': 0, 'end': 1}]})",
        "raw text": load + ".predict_text('Oslo', [(0, 4)])",
    }
    seconds = {name: [] for name in programs}
    for _, (name, program) in product(range(3), programs.items()):
        run_program = partial(subprocess.run, [sys.executable, "-c", program], check=True)
        seconds[name].append(timeit.timeit(run_program, number=1))
    for name, values in seconds.items():
        print_row(f"start-up, {name}", min(values), min(values) / min(seconds["import torch"]))


PARTS = {
    "commands": measure_commands,
    "project": measure_projects,
    "predict": measure_prediction,
    "start-up": measure_start_up,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as directory:
            PARTS[part](options.data, Path(directory))


if __name__ == "__main__":
    main()
