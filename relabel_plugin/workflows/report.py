"""`relabel report`: one self-contained HTML page for one or several runs."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, read_json, write_atomically
from relabel_plugin.io.records import Record
from relabel_plugin.runs.run_directory import TEST_PREFIX, RunDirectory
from relabel_plugin.tasks.curve import read_curve
from relabel_plugin.tasks.task import find_config_task
from relabel_plugin.training.configuration import find_relabeler_config
from relabel_plugin.workflows.standalone_page import render_standalone_page

_MAX_CURVE_POINTS = 500
_MAX_TRANSITIONS = 200
_MODULES = (
    "elements",
    "format",
    "line_chart",
    "report/charts",
    "report/label_issues",
    "report/report",
)


def report(*run_directories: PathLike, suspects: int = 5000) -> Path:
    """Write report.html to the first directory. It lists the `suspects` top label issues."""
    if not run_directories:
        raise InputError("report needs at least one run directory")
    runs = [RunDirectory(path) for path in run_directories]
    root = os.path.commonpath([run.path.resolve().parent for run in runs])
    contents = [
        {"name": run.path.resolve().relative_to(root).as_posix()} | _summarize_run(run, suspects)
        for run in runs
    ]
    page = render_standalone_page("report/index.html", ["style"], _MODULES, contents)
    with write_atomically(runs[0].report_path) as stream:
        stream.write(page.encode())
    return runs[0].report_path


def _summarize_run(run: RunDirectory, max_issue_count: int) -> dict[str, Any]:
    metrics, config = run.read_metrics(), run.read_config()
    titles = find_config_task(config).metric_titles
    relabeler = find_relabeler_config(config)
    prefix, scores = run.read_scores(titles)
    validation_metric = config["trainer"]["validation_metric"][1:]
    dev_title = "Agreement with the given labels" if run.has_noisy_dev_set() else "Dev"
    epochs = [run.read_epoch_metrics(epoch) for epoch in range(metrics["epoch"] + 1)]
    return {
        "relabeler": relabeler if isinstance(relabeler, str) else relabeler["type"],
        "split": "Test" if prefix == TEST_PREFIX else dev_title,
        "devTitle": dev_title,
        "scores": {titles[name]: value for name, value in scores.items()},
        "skippedCount": metrics.get(f"{prefix}set_aside", 0),
        "bestEpoch": metrics["best_epoch"] + 1,
        "validationMetric": titles.get(validation_metric, validation_metric),
        "devScores": [epoch.get(f"validation_{validation_metric}") for epoch in epochs],
        "losses": [epoch["training_loss"] for epoch in epochs],
        "phases": [metrics["phases"][epoch["training_phase"] - 1] for epoch in epochs],
        "curve": _sample_curve(run.curve_path) if run.curve_path.exists() else [],
        "classScores": read_json(run.class_scores_path),
        **_summarize_label_issues(run, max_issue_count),
    }


def _sample_curve(path: Path) -> list[list[float]]:
    curve = read_curve(path)
    points = np.column_stack([curve.recall, curve.precision]).round(4)
    indices = np.linspace(0, len(points) - 1, _MAX_CURVE_POINTS).astype(int)
    return points[np.unique(indices)].tolist()


def _summarize_label_issues(run: RunDirectory, max_issue_count: int) -> dict[str, Any]:
    """The counts cover all examples; those of the review and `max_issue_count` are listed."""
    issues, labels, example_count, narrowed_count = [], set(), 0, 0
    transitions: Counter[tuple[str, str]] = Counter()
    read_issues = _read_reviewed_issues if run.review_path.exists() else _read_exported_issues
    for example_count, issue in enumerate(read_issues(run), 1):
        if example_count <= max_issue_count or issue["label_source"] == "decision":
            issues.append(issue | {"id": json.dumps(issue["id"])})  # JavaScript rounds long ids
        labels.update(issue["given"])
        if issue["label"] not in issue["given"]:
            transitions[", ".join(issue["given"]), issue["label"]] += 1
        elif issue["change"] != "none":
            narrowed_count += 1
    return {
        "exampleCount": example_count,
        "decisionCount": sum(issue["label_source"] == "decision" for issue in issues),
        "replacedCount": transitions.total(),
        "narrowedCount": narrowed_count,
        "labelTransitions": [[*pair, n] for pair, n in transitions.most_common(_MAX_TRANSITIONS)],
        "labels": sorted(labels),
        "labelIssues": issues,
    }


def _read_exported_issues(run: RunDirectory) -> Iterator[Record]:
    for issue in run.read_label_issues():
        source = "given" if issue["change"] == "none" else "run"
        source = "inferred" if issue.get("inferred") else source
        yield issue | {"label_source": "corpus" if issue.get("verified") else source}


def _read_reviewed_issues(run: RunDirectory) -> Iterator[Record]:
    """With the labels that `apply` would write now."""
    from relabel_plugin.workflows.review.session import Review  # slow to import
    from relabel_plugin.workflows.review.views import Filters, ReviewViews

    views = ReviewViews(Review(run, read_only_paths=[run.review_path]))
    for item in views.iter_items(views.find_examples(Filters()).tolist()):
        del item["evidence"], item["probabilities"]
        yield item | {"verified": item["decision"] is not None}
