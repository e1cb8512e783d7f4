"""The project tables of docs/error_model.md: `python benchmarks/fact_review.py PART ...`.

SET is a directory of DATA/extraction. PROJECT was built from its table and training documents,
and is not changed. The raw records of the unseen documents are cached in OUT.
"""

import argparse
import os
import shutil
import tempfile
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from common import format_values, print_row
from synthetic_project import Oracle, write_synthetic_project

import relabel_plugin
from relabel_plugin.inference.project_pipeline import ProjectPipeline
from relabel_plugin.inference.rescorer import Rescorer
from relabel_plugin.io.files import read_json_lines, write_json_lines
from relabel_plugin.review.precision import compute_min_sample_size
from relabel_plugin.runs.project_config import MIN_STORED_SCORE, read_built_config
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.review_file import Decision
from relabel_plugin.text.sources import read_documents
from relabel_plugin.workflows.export import select_facts
from relabel_plugin.workflows.project.evaluation import ExtractionScorer
from relabel_plugin.workflows.project_review.progress import rank_undecided_rows

SAMPLE = Path(__file__).parents[1] / "fixtures" / "project"
PRECISIONS = [0.7, 0.8, 0.9]


class Study:
    def __init__(self, project, set_directory, output_directory, split="dev"):
        self.project, self.config = project, read_built_config(project)
        self.set_directory, self.split = set_directory, split
        symmetric = [name for name, relation in self.config.relations.items() if relation.symmetric]
        self.oracle = Oracle(read_json_lines(set_directory / "train_true.jsonl.gz"), symmetric)
        self.documents = list(read_documents([set_directory / f"{split}_true.jsonl.gz"]))
        self.unseen = ProjectDirectory(output_directory / f"{set_directory.name}-{split}")
        if not self.unseen.embeddings_path.exists():
            self._extract_unseen_records()
        records = read_json_lines(project.records_path)
        self.is_true = np.array(
            [self.oracle.is_true(r["id"], fact) for r in records for fact in r["relations"]]
        )

    @contextmanager
    def open_copy(self, seed):
        """A review without decisions."""
        with tempfile.TemporaryDirectory() as directory:
            copy = ProjectDirectory(directory)
            copy.build_directory.mkdir()
            shutil.copytree(self.project.table_directory, copy.table_directory)
            for name in ("config", "built_config", "documents", "records", "embeddings"):
                source = getattr(self.project, f"{name}_path")
                os.symlink(source.resolve(), getattr(copy, f"{name}_path"))
            review = relabel_plugin.open_review(copy)
            review.seed = seed
            yield review

    def score_unseen_documents(self, rescorer):
        scorer, start = ExtractionScorer(self.config.schema), 0
        embeddings = np.load(self.unseen.embeddings_path)
        records = read_json_lines(self.unseen.records_path)
        for document, record in zip(self.documents, records, strict=True):
            rows = embeddings[start : (start := start + len(record["relations"]))]
            scorer.add_document(document, rescorer.rescore_record(record, rows, self.config.schema))
        scores = scorer.compute_scores(self.config.min_score)
        return [100 * scores[key] for key in ("f1", "best_f1", "average_precision")]

    def answer_random_items(self, review, count):
        """Uniformly from all items that the queue could offer, and as its answers."""
        indices = np.random.default_rng(review.seed).permutation(
            np.flatnonzero(review.state.is_open)
        )
        subjects = [review.state.get_subject(index) for index in indices[:count]]
        for item in [review.get_item(subject.id) for subject in subjects]:
            review.add_decision(item, self.oracle.get_label(item), origin="queue")

    def annotate_items(self, review, count, accuracy):
        """The errors are systematic: they depend on the relation and the tail's name."""
        for _ in range(count // 100):
            annotations = []
            for item in review.get_annotation_items(100):
                label, name = self.oracle.get_label(item), item.get("tail") or item["text"]
                proposed, negative = item.get("relation") or item["type"], item["labels"][-1]
                if zlib.crc32(f"{review.seed} {proposed} {name}".encode()) % 100 >= 100 * accuracy:
                    label = negative if label == proposed else proposed
                annotations.append((item, Decision(label, item["origin"], language_model="test")))
            review.write_annotations(annotations)

    def _extract_unseen_records(self):
        pipeline, texts = (
            ProjectPipeline.from_project(self.project, None),
            [d.text for d in self.documents],
        )
        entities = pipeline.find_entities(texts)
        relations, embeddings = zip(
            *pipeline.find_relations(texts, entities, MIN_STORED_SCORE), strict=True
        )
        rows = zip(self.documents, entities, relations, strict=True)
        records = ({"id": d.id, "entities": e, "relations": r} for d, e, r in rows)
        write_json_lines(self.unseen.records_path, records)
        np.save(self.unseen.embeddings_path, np.concatenate(embeddings).astype(np.float16))


def measure_learning(study, seeds, decision_count):
    print_row("Decisions", "F1", "Best F1", "Average precision")
    print_row("none", *study.score_unseen_documents(Rescorer()))
    strategies = {"random": study.answer_random_items, "queue": study.oracle.answer_items}
    for name, answer_items in strategies.items():
        scores = []
        for seed in seeds:
            with study.open_copy(seed) as review:
                answer_items(review, decision_count)
                scores.append(study.score_unseen_documents(review.get_model().make_rescorer()))
        print_row(name, *map(format_values, zip(*scores, strict=True)))


def measure_retraining(study, seeds, decision_count):
    """`build --retrain` after the queue's decisions. Each seed's project is kept in OUT."""
    print_row("Seed", "Scores", "F1", "Best F1", "Average precision")
    print_row("", "before the review", *study.score_unseen_documents(Rescorer()))
    for seed in seeds:
        directory = study.unseen.path.with_name(f"retrained-{study.set_directory.name}-{seed}")
        if not (project := ProjectDirectory(directory / "project")).path.exists():
            shutil.copytree(study.project, project)
            review = relabel_plugin.open_review(project)
            review.seed = seed
            study.oracle.answer_items(review, decision_count)
            inputs = (study.set_directory / name for name in ("kb.csv", "train_documents.jsonl.gz"))
            relabel_plugin.build(project, *inputs, retrain=True)
        retrained = Study(project, study.set_directory, directory, study.split)
        print_row(seed, "retrained", *retrained.score_unseen_documents(Rescorer()))
        rescorer = Rescorer.load(project.rescorer_path)
        print_row(seed, "retrained and rescored", *retrained.score_unseen_documents(rescorer))


def measure_annotations(study, seeds, decision_count):
    print_row("Accuracy", "Decisions", "F1", "Best F1", "Average precision")
    for accuracy in (None, 0.5, 0.7, 0.85, 0.95):
        scores = {0: [], decision_count // 3: []}
        for seed in seeds:
            with study.open_copy(seed) as review:
                study.annotate_items(review, 1000 if accuracy else 0, accuracy)
                for count, values in scores.items():
                    study.oracle.answer_items(review, count)
                    values.append(study.score_unseen_documents(review.get_model().make_rescorer()))
        for count, values in scores.items():
            print_row(accuracy, count, *map(format_values, zip(*values, strict=True)))


def check_export(study, review, precision):
    """The export's true precision, its size, and the largest size for this ranking."""
    accepted_count = review.state.accepted_new_count
    ranked = rank_undecided_rows(review.state, review.get_model())
    correct = accepted_count + np.append(0, study.is_true[ranked].cumsum())
    totals = accepted_count + np.arange(len(correct))
    count = len(select_facts(review, precision).indices)
    limit = totals[correct >= precision * totals][-1]
    return correct[count] / max(totals[count], 1), totals[count], limit


def measure_precision(study, seeds, decision_count):
    estimates, exports = [], {precision: [] for precision in PRECISIONS}
    for seed in seeds:
        with study.open_copy(seed) as review:
            study.oracle.answer_items(review, decision_count)
            estimate = review.get_progress()["precision"]
            actual = study.is_true[review.make_report().listed_indices].mean()
            estimates.append([actual, *(estimate[key] for key in ("fraction", "lower", "upper"))])
            for precision, results in exports.items():
                if estimate["sample_size"] >= compute_min_sample_size(precision):
                    results.append(check_export(study, review, precision))
    actual, _, lower, upper = columns = np.transpose(estimates)
    covered = f"{((lower <= actual) & (actual <= upper)).sum()} of {len(seeds)}"
    print_row("Covered", "Actual", "Estimate", "Lower", "Upper")
    print_row(covered, *(100 * columns.mean(1)).tolist())
    print_row("Asked", "Reached", "And 70% of the limit", "Precision", "Facts", "Limit")
    for precision, results in exports.items():
        actual, counts, limits = np.transpose(results)
        is_reached = actual >= precision
        successes = is_reached.sum(), (is_reached & (counts >= 0.7 * limits)).sum()
        sizes = round(counts.mean()), round(limits.mean())
        print_row(
            precision, *(f"{n} of {len(results)}" for n in successes), 100 * actual.mean(), *sizes
        )


def measure_latency(fact_count=100_000):
    """On copies of the sample's documents, with simulated scores and 768-wide embeddings."""
    originals = list(read_json_lines(SAMPLE / "documents_true.jsonl"))
    with tempfile.TemporaryDirectory() as directory:
        project = write_synthetic_project(directory, originals, SAMPLE / "kb.csv", 0, 768)
        records, embeddings = (
            list(read_json_lines(project.records_path)),
            np.load(project.embeddings_path),
        )
        copies = range(-(-fact_count // len(embeddings)))
        documents = [d | {"id": f"{d['id']} {n}"} for n in copies for d in originals]
        write_json_lines(project.documents_path, documents)
        write_json_lines(project.records_path, (_rename(r, n) for n in copies for r in records))
        np.save(project.embeddings_path, np.tile(embeddings, (len(copies), 1)))
        oracle, start = Oracle(originals), time.process_time()
        review = relabel_plugin.open_review(project)
        print_row("Facts", len(copies) * len(embeddings), "Opening, s", time.process_time() - start)
        print_row("Decisions", "Decision and next item, median ms", "Maximum", "Progress, ms")

        def answer_items(count):
            for item in review.get_next_items(count):
                label = oracle.get_label(item | {"document": item["document"].rpartition(" ")[0]})
                review.add_decision(item, label)

        for count in (300, 2000):
            while (missing := count - review.state.count_answers()) > 0:
                answer_items(min(missing, 500))
            times = [time.process_time()]
            for _ in range(36):
                answer_items(1)
                times.append(time.process_time())
            review.get_progress()
            durations = 1000 * np.diff([*times, time.process_time()])
            print_row(
                count,
                *(
                    round(x)
                    for x in (np.median(durations[:-1]), max(durations[:-1]), durations[-1])
                ),
            )


def _rename(record, number):
    """Each copy has its own rows of facts.csv."""
    relations = [r | {"head_ids": [f"{r['head']} {number}"]} for r in record["relations"]]
    return record | {"id": f"{record['id']} {number}", "relations": relations}


PARTS = {
    "learning": measure_learning,
    "retraining": measure_retraining,
    "precision": measure_precision,
    "annotations": measure_annotations,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", metavar="PART", nargs="+", choices=[*PARTS, "latency"])
    parser.add_argument("--project", type=ProjectDirectory)
    parser.add_argument("--set", type=Path)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--split", default="dev", choices=["dev", "test"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--decisions", type=int, default=300)
    options = parser.parse_args()
    if "latency" in options.parts:
        measure_latency()
    if parts := [PARTS[name] for name in options.parts if name in PARTS]:
        if None in (options.project, options.set, options.out):
            parser.error("these parts need --project, --set and --out")
        study = Study(options.project, options.set, options.out, options.split)
        for measure in parts:
            measure(study, range(options.seeds), options.decisions)


if __name__ == "__main__":
    main()
