"""`relabel compare`: runs for several variants and seeds, and a table of their scores."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Unpack

from more_itertools import collapse

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, read_json, write_atomically, write_json
from relabel_plugin.runs.run_directory import DEV_PREFIX, RunDirectory
from relabel_plugin.tasks.task import find_config_task, make_config_parser
from relabel_plugin.workflows.configs import COMPARED_RELABELERS, ConfigArguments
from relabel_plugin.workflows.gold_labels import GoldLabels, collect_gold_labels, score_corrections
from relabel_plugin.workflows.review.run_examples import load_run_examples
from relabel_plugin.workflows.review_simulation import (
    ReviewCurves,
    ReviewSimulation,
    get_final_error_rates,
    plot_review_curves,
)
from relabel_plugin.workflows.train import Overrides, build_config, train_config

_INPUT_KEYS = ("train_data_path", "validation_data_path", "test_data_path", "verified_path")
# Table 5 of Zhang et al.: the options of the "automatic" relabeler, by variant name.
ABLATIONS: dict[str, dict[str, Any]] = {
    "automatic": {},
    "no-kl-loss": {"kl_weight": 0},
    "no-distant-loss": {"distant_weight": 0},
    "no-ce-loss": {"ce_weight": 0},
    "random-table": {"initial_table": "random"},
    "no-sharpening-loss": {"sharpening_weight": 0},
}


@dataclass(frozen=True)
class Comparison:
    runs: dict[str, list[RunDirectory]]  # by variant, then by seed
    scores: dict[str, list[dict[str, float]]]  # likewise; the content of comparison.json
    table: str  # the content of comparison.md
    reviews: dict[str, list[ReviewCurves]]  # like `scores`; the content of review_simulation.json


@dataclass(frozen=True)
class _Variant:
    name: str
    relabeler: str
    relabeler_options: dict[str, Any] = field(default_factory=dict)
    remove_clean: float = 0.0


def compare(
    config: PathLike,
    serialization_dir: PathLike,
    *,
    relabelers: Sequence[str] = COMPARED_RELABELERS,
    seeds: Sequence[int] = (1, 2, 3),
    ablations: bool = False,
    remove_clean: Sequence[float] = (),
    truth: PathLike | None = None,
    decisions: int | None = None,
    overrides: Overrides = None,
    include_package: Sequence[str] = (),
    verbose: bool = True,
    **arguments: Unpack[ConfigArguments],
) -> Comparison:
    """Train each variant with each seed, skipping finished runs. See also `train`.

    ablations: run Table 5 of Zhang et al. instead of `relabelers`.
    remove_clean: fractions of the one-label training examples to drop (their Figure 4).
    truth: the training file with its true labels, used only for scoring and simulation.
    decisions: simulate a review of this many examples on each run, answered from `truth`.
    """
    if decisions is not None and (decisions < 1 or truth is None):
        raise InputError(f"decisions ({decisions}) must be at least 1, and requires truth")
    directory, planned_runs = Path(serialization_dir), []
    cache_directory = RunDirectory(directory.resolve()).feature_cache_directory
    runs: dict[str, list[RunDirectory]] = {}
    for variant in _list_variants(relabelers, ablations, remove_clean):
        runs[variant.name] = []
        options = arguments.get("relabeler_options", {}) | variant.relabeler_options
        for seed in dict.fromkeys(seeds):
            run = RunDirectory(directory / variant.name / f"seed-{seed}")
            values = {"relabeler": variant.relabeler, "relabeler_options": options, "seed": seed}
            run_config = build_config(config, {**arguments, **values}, overrides)
            if variant.remove_clean:
                run_config["remove_clean"] = variant.remove_clean
            if not run.config_path.exists():  # the runs share a frozen encoder's features
                run_config.setdefault("feature_cache", str(cache_directory))
            elif _omit_cache(run.read_config()) != _omit_cache(run_config):
                raise InputError(f"{run} was run with other settings; choose another directory")
            else:
                run_config = run.read_config()
            if run.is_finished():
                _check_input_digests(run, run_config)
            runs[variant.name].append(run)
            planned_runs.append((len(runs[variant.name]), run, run_config))
    if not planned_runs:
        raise InputError("compare needs at least one relabeler and one seed")
    parser = make_config_parser(run_config)
    gold_labels = None if truth is None else collect_gold_labels(parser.read_corpus(truth))
    planned_runs.sort(key=lambda planned: planned[0])  # every variant's first seed runs first
    for number, (_, run, run_config) in enumerate(planned_runs, 1):
        if not run.is_finished():
            if verbose:
                print(f"\nRun {number} of {len(planned_runs)}: {run}", file=sys.stderr)
            digests = _compute_input_digests(run_config)
            train_config(run_config, run, run.config_path.exists(), include_package, verbose)
            write_json(run.input_digests_path, digests)

    scores = {name: [_read_scores(run, gold_labels) for run in runs[name]] for name in runs}
    table, reviews = _format_table(scores), {}
    if DEV_PREFIX in table and run.has_noisy_dev_set():
        table += f"\n\nWithout --dev, {DEV_PREFIX}* is only the agreement with the given labels."
    if decisions and gold_labels:
        reviews = _simulate_reviews(runs, gold_labels, decisions, directory)
        error_rates = {name: list(map(get_final_error_rates, reviews[name])) for name in reviews}
        count = next(iter(reviews.values()))[0].decision_counts[-1]
        table += f"\n\nWrong labels after {count} simulated decisions:\n\n"
        table += _format_table(error_rates)
    write_json(directory / "comparison.json", scores)
    with write_atomically(directory / "comparison.md") as stream:
        stream.write(f"{table}\n".encode())
    return Comparison(runs, scores, table, reviews)


def _omit_cache(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key != "feature_cache"}


def _list_variants(
    relabelers: Sequence[str], ablations: bool, remove_clean: Sequence[float]
) -> list[_Variant]:
    if not all(0 <= fraction < 1 for fraction in remove_clean):
        raise InputError(f"remove_clean must be from 0 to below 1, not {list(remove_clean)}")
    if ablations:
        variants = [_Variant(name, "automatic", options) for name, options in ABLATIONS.items()]
        return [*variants, _Variant("none", "none")]
    return [
        _Variant(f"{name}-{100 * fraction:g}pct-removed", name, remove_clean=fraction)
        for fraction in remove_clean
        for name in relabelers
    ] or [_Variant(name, name) for name in relabelers]


def _compute_input_digests(config: Mapping[str, Any]) -> dict[str, str]:
    """By path, for the corpora and reviews that `config` names."""
    digests = {}
    for path in collapse(config.get(key) or () for key in _INPUT_KEYS):
        for file in sorted(Path(path).rglob("*")) if Path(path).is_dir() else [path]:
            if not Path(file).is_dir():
                with open(file, "rb") as stream:
                    digests[str(file)] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digests


def _check_input_digests(run: RunDirectory, config: Mapping[str, Any]) -> None:
    """A run without stored digests is checked by modification time."""
    stored = read_json(run.input_digests_path) if run.input_digests_path.exists() else None
    for path, digest in _compute_input_digests(config).items():
        is_newer = Path(path).stat().st_mtime > run.metrics_path.stat().st_mtime
        if is_newer if stored is None else stored.get(path) != digest:
            raise InputError(f"{path} has changed since {run} was run; choose another directory")


def _read_scores(run: RunDirectory, gold_labels: GoldLabels | None) -> dict[str, float]:
    prefix, values = run.read_scores(find_config_task(run.read_config()).metric_titles)
    scores = {prefix + name: value for name, value in values.items()}
    return scores if gold_labels is None else scores | score_corrections(run, gold_labels)


def _simulate_reviews(
    runs: Mapping[str, Sequence[RunDirectory]],
    gold_labels: GoldLabels,
    decision_count: int,
    directory: Path,
) -> dict[str, list[ReviewCurves]]:
    """Writes review_simulation.json, and a plot in the directory of each variant."""
    reviews: dict[str, list[ReviewCurves]] = {name: [] for name in runs}
    for name, curves in reviews.items():
        for seed, run in enumerate(runs[name]):
            if not run.examples_directory.is_dir():
                raise InputError(f"{run.examples_directory} is missing; train that run again")
            corpus, arrays = load_run_examples(run)
            simulation = ReviewSimulation(arrays, corpus, gold_labels, seed)
            curves.append(simulation.run_strategies(decision_count))
        plot_review_curves(directory / name / "review_simulation.png", curves)
    content = {name: list(map(asdict, curves)) for name, curves in reviews.items()}
    write_json(directory / "review_simulation.json", content)
    return reviews


def _format_table(scores: Mapping[str, Sequence[Mapping[str, float]]]) -> str:
    columns = list(next(iter(scores.values()))[0])
    rows = [["", *columns]] + [
        [name, *(format_scores([run[column] for run in runs]) for column in columns)]
        for name, runs in scores.items()
    ]
    return format_markdown_table(rows)


def format_markdown_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def format_scores(values: list[float]) -> str:
    """The mean and the sample standard deviation over seeds, in percent."""
    if not values:
        return "n/a"
    deviation = f" ± {100 * stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * fmean(values):.1f}{deviation}"
