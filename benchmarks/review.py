"""The tables of docs/error_model.md: `python benchmarks/review.py DATA OUT [PART ...]`.

DATA is as for quality.py. Finished runs in OUT are reused. The part `quality` needs cleanlab.
"""

import argparse
import resource
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from common import measure_time, print_row, train_quietly
from scipy.special import softmax
from selections import LIST_SELECTIONS, QUEUE_SELECTIONS, SimulatedReviewer

import relabel_plugin
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.files import read_json_lines, write_json_lines
from relabel_plugin.review.error_model import ErrorModel
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.review_file import Decision
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import make_config_parser
from relabel_plugin.workflows.gold_labels import GoldLabels, collect_gold_labels
from relabel_plugin.workflows.review.items import compute_full_state
from relabel_plugin.workflows.review.run_examples import load_run_examples
from relabel_plugin.workflows.review_simulation import ReviewSimulation

TASKS = {
    "crowd_types": "typing",
    "expert_types": "typing",
    "chemdisgene": "relations",
    "bbn": "typing",
    "gids": "relations",
    "trex": "relations",
    "fewnerd": "typing",
    **dict.fromkeys(["wikigold", "bc5cdr", "hausa", "crowd", "expert", "estonian"], "ner"),
}
DECISION_COUNT = 300
REVIEW_SIZES = [1, 3, 10, 30, 100, 300, 1000]


@dataclass
class Run:
    arrays: ExampleArrays
    corpus: Corpus
    gold_labels: GoldLabels
    directory: RunDirectory
    truth_path: Path

    def make_simulation(self, seed: int, mistake_rate: float = 0.0) -> ReviewSimulation:
        return ReviewSimulation(self.arrays, self.corpus, self.gold_labels, seed, mistake_rate)


def write_audited_bags(train_path: Path, audit_path: Path, output_path: Path) -> None:
    def get_pair(record):
        return record["h"]["id"], record["t"]["id"]

    pairs = set(map(get_pair, read_json_lines(audit_path)))
    write_json_lines(output_path, (r for r in read_json_lines(train_path) if get_pair(r) in pairs))


def load_run(data: Path, out: Path, name: str, seed: int) -> Run:
    files = data / TASKS[name] / name
    train_path, truth_path = files / "train.jsonl.gz", files / "train_true.jsonl.gz"
    if not truth_path.exists():
        truth_path, train_path = files / "train_audit.jsonl.gz", out / f"{name}.jsonl"
        write_audited_bags(files / "train.jsonl.gz", truth_path, train_path)
    if not (run := RunDirectory(out / name / f"seed-{seed}")).is_finished():
        settings = {"train": train_path, "dev": files / "dev.jsonl.gz", "seed": seed}
        if TASKS[name] == "ner":
            del settings["dev"]
        train_quietly(TASKS[name], run, **settings, feature_cache=out / "features")
    parser = make_config_parser(run.read_config())
    gold_labels = collect_gold_labels(parser.read_corpus(truth_path))
    corpus, arrays = load_run_examples(run)
    return Run(arrays, corpus, gold_labels, run, truth_path)


def iter_cleanlab_rankings(arrays: ExampleArrays):
    """By each of its three scores, for the most probable candidates and for the exported labels."""
    from cleanlab.rank import get_label_quality_scores

    probs = arrays.pred_probs.astype(np.float64)
    probs /= probs.sum(1, keepdims=True)
    given_labels = np.where(arrays.label_sets[arrays.candidate_set_ids], probs, -1).argmax(1)
    methods = "self_confidence", "normalized_margin", "confidence_weighted_entropy"
    for labels, method in product([given_labels, np.array(arrays.labels)], methods):
        yield np.argsort(get_label_quality_scores(labels, probs, method=method), kind="stable")


def measure_quality(runs: dict[int, Run]) -> dict[str, str]:
    """Counts of wrong labels. The last two columns are relative to the wrong given labels."""
    rows = []
    for seed, run in runs.items():
        simulation, counts = run.make_simulation(seed), [DECISION_COUNT]
        errors = simulation.run_strategies(DECISION_COUNT).error_counts
        orders = list(iter_cleanlab_rankings(run.arrays))
        given_errors = simulation.count_given_errors(np.arange(len(run.corpus)))
        cleanlab_fixes = max(simulation.count_given_errors(o[:DECISION_COUNT]) for o in orders)
        net_fixes = given_errors - errors["error_model"][-1]
        rows.append(
            {
                "given": given_errors,
                "no review": errors["error_model"][0],
                "most suspicious": errors["most_suspicious"][-1],
                "cleanlab": min(simulation.run_ranking(order, counts)[0] for order in orders),
                "random, learning": errors["random_items"][-1],
                "error model": errors["error_model"][-1],
                "fixes of cleanlab alone": cleanlab_fixes,
                "net fixes": net_fixes,
                "removed, %": 100 * net_fixes / given_errors,
            }
        )
    cells = {name: f"{np.mean([row[name] for row in rows]):.0f}" for name in rows[0]}
    if run.corpus.count_candidates().max() > 1:  # `given` omits wrong choices among candidates
        return cells | {"net fixes": "", "removed, %": ""}
    percentages = [row["removed, %"] for row in rows]
    deviation = f" ± {np.std(percentages, ddof=1):.1f}" if len(rows) > 1 else ""
    return cells | {"removed, %": f"{np.mean(percentages):.1f}{deviation}"}


def measure_robustness(runs: dict[int, Run]) -> dict[str, str]:
    """Net fixes over the run's own labels: the mean, and the minimum over the seeds."""
    cells = {}
    for count, mistake_rate in (20, 0.0), (20, 0.1), (DECISION_COUNT, 0.1):
        simulations = [run.make_simulation(seed, mistake_rate) for seed, run in runs.items()]
        fixes = [np.subtract(*s.run_error_model([0, count])[0]) for s in simulations]
        cells[f"{count}, {mistake_rate:.0%} mistaken"] = f"{np.mean(fixes):.0f} ({min(fixes)})"
    return cells


def measure_coverage(
    runs: dict[int, Run], counts: list[int], review_count: int = 100
) -> dict[str, str]:
    """Each review has its own seed, and takes its items 25 at a time."""
    rows, run_list = [], list(runs.values())
    for seed in range(review_count):
        run = run_list[seed % len(run_list)]
        results = zip(*run.make_simulation(seed).run_error_model(counts, 25), strict=True)
        rows.append([(n / len(run.corpus), e.fraction, e.lower, e.upper) for n, e in results])
    cells = {}
    for count, columns in zip(counts, 100 * np.transpose(rows, (1, 2, 0)), strict=True):
        actual, _, lower, upper = columns
        cells[f"{count}: covered"] = f"{((lower <= actual) & (actual <= upper)).sum()}/{len(rows)}"
        cells[f"{count}: actual; estimate, %"] = "{:.1f}; {:.1f} ({:.1f}-{:.1f})".format(
            *columns.mean(1)
        )
    return cells


def measure_selections(runs: dict[int, Run]) -> dict[str, str]:
    """Errors removed: by 100 decisions, and by the worst review of any size and seed.

    In NER, also the worst change of the labels' F1.
    """
    cells, review_count, harmful_count, f1_changes = {}, 0, 0, []
    reviewers = {seed: SimulatedReviewer(r.directory, r.truth_path) for seed, r in runs.items()}
    for selection in (*LIST_SELECTIONS, *QUEUE_SELECTIONS):
        gains: list[tuple[int, int]] = []
        for seed, reviewer in reviewers.items():
            for size, review in reviewer.iter_reviews(selection, REVIEW_SIZES, seed):
                score, initial = reviewer.score_review(review), reviewer.initial_score
                gains.append((size, initial.error_count - score.error_count))
                f1_changes += [] if score.f1 is None else [score.f1 - initial.f1]
        review_count += len(gains)
        harmful_count += sum(gain < 0 for _, gain in gains)
        at_100 = [gain for size, gain in gains if size == 100]
        mean = f"{np.mean(at_100):.0f}" if at_100 else "-"
        cells[selection] = f"{mean} ({min(gain for _, gain in gains)})" if gains else ""
    errors = np.mean([reviewer.initial_score.error_count for reviewer in reviewers.values()])
    cells["harmful reviews"] = f"{harmful_count}/{review_count}"
    cells["worst change of F1"] = f"{min(f1_changes):.2f}" if f1_changes else ""
    return {"no review": f"{errors:.0f}"} | cells


def measure_outputs(runs: dict[int, Run]) -> dict[str, str]:
    """For the first seed: the errors in the files of `apply` and of `train --verified`."""
    (seed, run), *_ = runs.items()
    reviewer, config = SimulatedReviewer(run.directory, run.truth_path), run.directory.read_config()
    cells = {"no review": str(reviewer.score_file(run.directory.relabeled_path).error_count)}
    for selection in ("fixes", "confirmations", "rejections", "missed spans"):
        cells[selection] = ""
        for _, review in reviewer.iter_reviews(selection, [100], seed):
            with tempfile.TemporaryDirectory() as directory:
                output, retrained = Path(directory, "corpus"), RunDirectory(Path(directory, "run"))
                relabel_plugin.apply(review.run, corpus=config["train_data_path"], output=output)
                train_quietly(
                    str(run.directory.config_path), retrained, verified=review.run.review_path
                )
                scores = map(reviewer.score_file, (output, retrained.relabeled_path))
                cells[selection] = ", ".join(str(score.error_count) for score in scores)
    return cells


def write_random_arrays(directory: Path, example_count: int, class_count: int = 113) -> None:
    rng = np.random.default_rng(0)
    logits = 4 * rng.normal(size=(50_000, class_count))
    rows = rng.integers(len(logits), size=example_count)
    labels, probs = logits.argmax(1)[rows], softmax(logits, 1).astype(np.float16)[rows]
    embeddings = rng.normal(size=(len(logits), 256)).astype(np.float16)[rows]
    classes, label_sets = list(map(str, range(class_count))), np.eye(class_count, dtype=bool)
    arrays = ExampleArrays(classes, label_sets, *[labels] * 3, probs, probs, embeddings, rows)
    arrays.save(directory)


def measure_latency(directory: Path, decision_count: int) -> dict[str, str]:
    """CPU time to resume with `decision_count` decisions, and for each of 100 more."""
    arrays, rng, seconds = ExampleArrays.load(directory), np.random.default_rng(0), {}
    indices = rng.choice(len(arrays.labels), decision_count + 300, replace=False).tolist()
    decisions = {
        index: Decision(arrays.classes[arrays.labels[index]], "queue") for index in indices[300:]
    }
    with measure_time(seconds, "resume", time.process_time):
        model = ErrorModel(arrays)
        model.set_decisions(decisions)
        [index] = model.select_examples(1)
    milliseconds = []
    for _ in range(100):
        start = time.process_time()
        decisions[index] = Decision(str(rng.integers(len(arrays.classes))), "queue")
        model.set_decisions(decisions)
        [index] = model.select_examples(1)
        model.predict([index])
        milliseconds.append(1000 * (time.process_time() - start))
    with measure_time(seconds, "group of 300", time.process_time):
        model.set_decisions(decisions | dict.fromkeys(indices[:300], Decision("0", "group")))
        model.predict(list(model.select_examples(1)))
    with measure_time(seconds, "all labels", time.process_time):
        compute_full_state(model)
    cells = {"next item, ms (maximum)": f"{np.median(milliseconds):.0f} ({max(milliseconds):.0f})"}
    cells |= {f"{name}, s": f"{value:.1f}" for name, value in seconds.items()}
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return cells | {"peak memory so far, GB": f"{peak_gigabytes:.1f}"}


def iter_latency_rows(out: Path):
    for example_count in (100_000, 2_000_000):
        write_random_arrays(out / "random", example_count)
        for decision_count in (200, 1500, 50_000):
            name = f"{example_count:,} examples, {decision_count:,} decisions"
            yield name, measure_latency(out / "random", decision_count)


def print_table(rows) -> None:
    for number, (name, cells) in enumerate(rows):
        if not number:
            print_row("", *cells)
        print_row(name, *cells.values())
    print()


PARTS = {
    "quality": measure_quality,
    "robustness": measure_robustness,
    "coverage": measure_coverage,
    "selections": measure_selections,
    "outputs": measure_outputs,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", default=[*PARTS, "latency"])
    parser.add_argument("--corpora", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--decisions", nargs="+", type=int, default=[100, 300], help="for coverage")
    options = parser.parse_args()
    parts = PARTS | {"coverage": partial(measure_coverage, counts=options.decisions)}

    def load_runs(name: str) -> dict[int, Run]:
        return {seed: load_run(options.data, options.out, name, seed) for seed in options.seeds}

    for part in options.parts:
        if part == "latency":
            print_table(iter_latency_rows(options.out))
        else:
            print_table((name, parts[part](load_runs(name))) for name in options.corpora)


if __name__ == "__main__":
    main()
