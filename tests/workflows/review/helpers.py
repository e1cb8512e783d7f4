"""Run directories with known contents, made without training."""

import json

import numpy as np

from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.runs.stored_corpus import save_corpus
from relabel_plugin.tasks.task import TASKS
from tests.helpers import make_typing_record, write_jsonl

# The 30 mentions of Japan are wrongly /org. All other labels are correct.
NAMES = {"Japan": "/org", "Oslo": "/place/city", "Acme": "/org", "Ada": "/person"}
TYPING_RECORDS = [
    make_typing_record(f"{name} is in line{n}", 0, 1, label)
    for n in range(30)
    for name, label in NAMES.items()
]


def make_run(directory, records=TYPING_RECORDS):
    """Predictions favor the given labels, and embeddings identify the names."""
    run, task = (
        RunDirectory(directory),
        TASKS["typing" if "mentions" in records[0] else "relations"],
    )
    directory.mkdir()
    corpus = task.make_parser({}).read_corpus(write_jsonl(directory / "train.jsonl", records))
    run.config_path.write_text(json.dumps({"dataset_reader": task.package, "model": {}}))
    run.metrics_path.write_text("{}")
    classes = sorted(corpus.count_labels())
    label_sets = np.array([np.isin(classes, labels) for labels in corpus.label_sets])
    weights = 20.0 * label_sets[corpus.candidate_set_ids] + 1
    probs = weights / weights.sum(1, keepdims=True)
    embeddings = np.random.default_rng(0).normal(size=(len(corpus), 32))[corpus.get_name_ids()]
    set_ids, links = (corpus.candidate_set_ids, corpus.known_set_ids), corpus.get_link_ids()
    arrays = ExampleArrays(
        classes, label_sets, *set_ids, probs.argmax(1), probs, probs, embeddings, links
    )
    arrays.save(run.examples_directory)
    save_corpus(corpus, run.corpus_directory)
    return run
