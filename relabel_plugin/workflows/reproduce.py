"""`relabel reproduce`: the paper configs on the published corpora, beside the published scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from relabel_plugin.data.files import PathLike, write_atomically, write_json
from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.workflows.compare import compare, format_markdown_table, format_scores
from relabel_plugin.workflows.configs import ConfigArguments
from relabel_plugin.workflows.train import Overrides


class PublishedCorpus(NamedTuple):
    directory_names: tuple[str, ...]  # matched in any case
    vector_pattern: str
    metric_names: tuple[str, ...]


class PublishedResult(NamedTuple):
    corpus: PublishedCorpus
    relabeler: str
    scores: tuple[float, ...]  # in percent, for `corpus.metric_names`


_TYPING = "glove.840B.300d*", ("strict_accuracy", "macro_f1", "micro_f1")
_WIKI = PublishedCorpus(("Wiki", "FIGER"), *_TYPING)
_ONTO = PublishedCorpus(("OntoNotes",), *_TYPING)
_BBN = PublishedCorpus(("BBN",), *_TYPING)
_NYT = PublishedCorpus(("NYT10", "NYT"), "vec.*", ("one_p@mean", "two_p@mean", "all_p@mean"))

# By config. Table 1 of Zhang et al., with the hierarchical loss except on BBN, as in the configs;
# and the means of P@100, P@200 and P@300 in Table 2 of Liu et al.
PUBLISHED_RESULTS = {
    "wiki_nfetc": PublishedResult(_WIKI, "none", (68.9, 81.9, 79.0)),
    "wiki_ar": PublishedResult(_WIKI, "automatic", (70.1, 83.2, 80.1)),
    "onto_nfetc": PublishedResult(_ONTO, "none", (60.2, 76.4, 70.2)),
    "onto_clsc": PublishedResult(_ONTO, "clsc", (62.8, 77.8, 72.0)),
    "onto_ar": PublishedResult(_ONTO, "automatic", (64.0, 78.8, 73.0)),
    "bbn_nfetc": PublishedResult(_BBN, "none", (73.8, 78.4, 78.9)),
    "bbn_clsc": PublishedResult(_BBN, "clsc", (74.7, 80.7, 80.5)),
    "bbn_ar": PublishedResult(_BBN, "automatic", (76.7, 81.4, 81.5)),
    "nyt_one": PublishedResult(_NYT, "none", (65.0, 66.9, 68.7)),
    "nyt_one_soft": PublishedResult(_NYT, "soft_label", (72.4, 74.7, 79.7)),
    "nyt_att": PublishedResult(_NYT, "none", (67.8, 71.6, 72.2)),
    "nyt_att_soft": PublishedResult(_NYT, "soft_label", (75.9, 78.8, 82.8)),
}


@dataclass(frozen=True)
class Reproduction:
    rows: list[dict[str, Any]]  # the content of reproduction.json; scores are fractions
    table: str  # the content of reproduction.md


def reproduce(
    corpora: PathLike,
    serialization_dir: PathLike,
    *,
    configs: Sequence[str] = (),
    seeds: Sequence[int] = (1, 2, 3, 4, 5),
    overrides: Overrides = None,
    verbose: bool = True,
    **arguments: Unpack[ConfigArguments],
) -> Reproduction:
    """Train each config with each seed, skipping finished runs. See docs/corpora.md.

    corpora: a directory with a subdirectory for each corpus, and the papers' word vectors.
    configs: by default, all whose corpus is present.
    """
    root, output_directory = Path(corpora), Path(serialization_dir)
    files_by_config = {}
    for name in configs or PUBLISHED_RESULTS:
        corpus = PUBLISHED_RESULTS[check_choice("config", name, PUBLISHED_RESULTS)].corpus
        if directory := _find_corpus_directory(root, corpus):
            files_by_config[name] = _find_files(directory, corpus, "vectors" not in arguments)
        elif configs:
            raise InputError(f"{name} needs the directory {root / corpus.directory_names[0]}")
    if not files_by_config:
        raise InputError(f"{root} has none of the directories Wiki, OntoNotes, BBN and NYT10")

    rows: list[dict[str, Any]] = []
    for name, files in files_by_config.items():
        corpus, relabeler, scores = PUBLISHED_RESULTS[name]
        options: dict[str, Any] = {"seeds": seeds, "overrides": overrides, **files, **arguments}
        comparison = compare(
            name, output_directory / name, relabelers=[relabeler], verbose=verbose, **options
        )
        all_metrics = [run.read_metrics() for run in comparison.runs[relabeler]]
        for metric, score in zip(corpus.metric_names, scores, strict=True):
            ours = [
                metrics[f"test_{metric}"] for metrics in all_metrics if f"test_{metric}" in metrics
            ]
            rows.append(
                {"config": name, "metric": metric, "ours": ours, "published": round(score / 100, 3)}
            )
    cells = [
        [
            row["config"],
            row["metric"],
            format_scores(row["ours"]),
            format_scores([row["published"]]),
        ]
        for row in rows
    ]
    table = format_markdown_table([list(rows[0]), *cells])
    write_json(output_directory / "reproduction.json", rows)
    with write_atomically(output_directory / "reproduction.md") as stream:
        stream.write(f"{table}\n".encode())
    return Reproduction(rows, table)


def _find_corpus_directory(root: Path, corpus: PublishedCorpus) -> Path | None:
    directories = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    return next(filter(None, (directories.get(n.lower()) for n in corpus.directory_names)), None)


def _find_files(directory: Path, corpus: PublishedCorpus, needs_vectors: bool) -> dict[str, Path]:
    """By config argument. OpenNRE names its files like nyt10_train.txt."""
    files: dict[str, Path] = {}
    for split in ("train", "dev", "test"):
        paths = sorted([*directory.glob(f"{split}.*"), *directory.glob(f"*_{split}.*")])
        if len(paths) > 1 or not (paths or split == "dev"):
            found = ", ".join(path.name for path in paths) or "none"
            raise InputError(f"{directory}: expected one file named {split}.*, found {found}")
        if paths:
            files[split] = paths[0]
    if needs_vectors:
        paths = [
            p for d in (directory, directory.parent) for p in sorted(d.glob(corpus.vector_pattern))
        ]
        if not paths:
            raise InputError(
                f"{directory} and its parent have no {corpus.vector_pattern}; "
                "add the paper's word vectors, or give --vectors"
            )
        files["vectors"] = min(paths, key=lambda path: path.suffix == ".zip")
    return files
