"""The figures of docs/annotation.md: `python benchmarks/annotation.py DATA OUT PART ...`.

DATA holds TASK/NAME, each with train, train_true and test as .jsonl.gz, and for `replay` train_llm.
The items come from the queue of `relabel annotate`; no server is involved. It resumes.
"""

import argparse
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from common import print_row, train_quietly
from ner import ITEMS_PER_REQUEST, compute_f1, read_spans

from relabel_plugin.io.files import read_json, write_json
from relabel_plugin.review.annotation_queue import AnnotationQueue
from relabel_plugin.review.annotations import AnnotationEvidence
from relabel_plugin.review.error_model import ErrorModel
from relabel_plugin.runs.decisions import make_review_record
from relabel_plugin.runs.review_file import Decision, append_review_records
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import make_config_parser
from relabel_plugin.workflows.annotation.requests import BATCH_SIZE
from relabel_plugin.workflows.gold_labels import collect_gold_labels, get_gold_labels
from relabel_plugin.workflows.review.run_examples import load_run_examples

TASKS = {"conll": "ner", "bc5cdr": "ner", "wikigold": "ner"}
TASKS |= {"crowd_types": "typing", "gids": "relations"}
ANNOTATION_COUNT = 1000
# The counts of annotations and of true decisions, of each run that is trained.
REPLAYS = {
    "conll": [(0, 0), (1000, 0), (1000, 100), (0, 300)],
    "bc5cdr": [(0, 0), (1000, 0), (1000, 100), (0, 100)],
}
CURVE_CORPORA, CURVE_COUNTS = ("crowd_types", "gids", "wikigold"), (100, 300, 1000)


class Simulation:
    def __init__(self, data: Path, out: Path, name: str, feature_cache: Path) -> None:
        self.files, self.out = data / TASKS[name] / name, out / name
        self._feature_cache, self._task = feature_cache, TASKS[name]
        if not (run := RunDirectory(self.out / "seed-1")).metrics_path.exists():
            self.train_run(run.path)
        self._parser = make_config_parser(run.read_config())
        self.corpus, self.arrays = load_run_examples(run)
        self.truth = self.read_answers("train_true")

    def train_run(self, directory: Path, **arguments) -> RunDirectory:
        shutil.rmtree(directory, ignore_errors=True)
        arguments |= {split: self.files / f"{split}.jsonl.gz" for split in ("train", "test")}
        with patch("allennlp.commands.train.archive_model"):  # the archive is not needed
            return train_quietly(
                self._task, directory, feature_cache=self._feature_cache, seed=1, **arguments
            )

    def read_answers(self, name: str) -> np.ndarray:
        """Each example's class in this file. A span that the file does not mark is O."""
        corpus = self._parser.read_corpus(self.files / f"{name}.jsonl.gz")
        labels, classes = collect_gold_labels(corpus), self.arrays.classes
        examples = map(self.corpus.serialize_example, range(len(self.corpus)))
        return np.array([classes.index(min(get_gold_labels(labels, x))) for x in examples])

    def make_systematic_answers(self, accuracy: float) -> np.ndarray:
        """In each true class, one side of a random hyperplane gets one wrong class."""
        rng, answers, count = np.random.default_rng(1), self.truth.copy(), len(self.arrays.classes)
        for label in range(count):
            indices, embeddings = np.flatnonzero(self.truth == label), self.arrays.embeddings
            scores = embeddings[indices] @ rng.normal(size=embeddings.shape[1])
            wrong_label = (label + rng.integers(1, count)) % count
            answers[indices[scores > np.quantile(scores, accuracy)]] = wrong_label
        return answers

    def annotate(self, answers: np.ndarray) -> list[tuple[int, Decision]]:
        queue, annotations = AnnotationQueue(self.arrays), {}
        while len(annotations) < ANNOTATION_COUNT:
            for index, origin in queue.select_examples(BATCH_SIZE, annotations, {}).items():
                label = self.arrays.classes[answers[index]]
                annotations[index] = Decision(label, origin, language_model="replay")
        return list(annotations.items())

    def review(self, annotations: list, count: int) -> tuple[dict[int, Decision], int]:
        """True decisions on the person's queue, and the number of wrong labels after them."""
        evidence, decisions, model = AnnotationEvidence(self.arrays, dict(annotations)), {}, None
        while True:
            arrays = evidence.adjust_arrays(decisions)
            if model is None or model.arrays is not arrays:
                model = ErrorModel(arrays, annotations=evidence)
            model.set_decisions(decisions)
            if len(decisions) >= count:
                labels = model.predict(np.arange(len(self.truth)))[0]
                return decisions, int((labels != self.truth).sum())
            for index, origin in model.select_examples(ITEMS_PER_REQUEST).items():
                decisions[index] = Decision(arrays.classes[self.truth[index]], origin)


def print_replays(simulation: Simulation) -> None:
    annotations = simulation.annotate(simulation.read_answers("train_llm"))
    truth = read_spans(simulation.files / "train_true.jsonl.gz")
    for annotation_count, decision_count in REPLAYS[simulation.out.name]:
        directory = simulation.out / f"{annotation_count}-{decision_count}"
        if not (scores_path := directory.with_suffix(".json")).exists():
            run = RunDirectory(simulation.out / "seed-1")
            if annotation_count or decision_count:
                pairs = annotations[:annotation_count]
                pairs += simulation.review(pairs, decision_count)[0].items()
                labels, path = set(simulation.arrays.classes), directory.with_suffix(".jsonl")
                path.unlink(missing_ok=True)
                records = [make_review_record(simulation.corpus, *pair, labels) for pair in pairs]
                append_review_records(path, records)
                run = simulation.train_run(directory, verified=path)
            label_f1 = compute_f1(read_spans(run.relabeled_path), truth)
            write_json(scores_path, [100 * run.read_metrics()["test_f1"], label_f1])
        scores = "test F1 {:.2f}, label F1 {:.2f}".format(*read_json(scores_path))
        print_row(simulation.out.name, annotation_count, decision_count, scores)


def print_curves(simulation: Simulation) -> None:
    """Wrong labels after each of CURVE_COUNTS annotations, and then after 100 true decisions."""
    name = simulation.out.name
    print_row(name, "0, 100, 300 decisions", *(simulation.review([], n)[1] for n in (0, 100, 300)))
    for accuracy in (0.7, 0.85, 0.95):
        annotations = simulation.annotate(simulation.make_systematic_answers(accuracy))
        error_counts = [simulation.review(annotations[:count], 0)[1] for count in CURVE_COUNTS]
        print_row(name, f"{accuracy:.0%}", *error_counts, simulation.review(annotations, 100)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="+", choices=["replay", "curves"])
    parser.add_argument("--feature-cache", type=Path, help="default: OUT/features")
    options = parser.parse_args()
    torch.set_num_threads(1)
    feature_cache = options.feature_cache or options.out / "features"
    parts = {"replay": (print_replays, REPLAYS), "curves": (print_curves, CURVE_CORPORA)}
    for print_results, names in map(parts.get, options.parts):
        for name in names:
            print_results(Simulation(options.data, options.out, name, feature_cache))


if __name__ == "__main__":
    main()
