"""`relabel reproduce`: the paper configs on the published corpora, beside the published scores."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.io.files import PathLike, write_atomically, write_json
from relabel_plugin.workflows.compare import compare, format_markdown_table, format_scores
from relabel_plugin.workflows.configs import ConfigArguments
from relabel_plugin.workflows.train import Overrides

logger = logging.getLogger(__name__)


class PublishedCorpus(NamedTuple):
    directory_names: tuple[str, ...]  # matched in any case
    vector_pattern: str
    metric_names: tuple[str, ...]
    arguments: Mapping[str, Any] = {}  # of the config


class PublishedResult(NamedTuple):
    corpus: PublishedCorpus
    relabeler: str
    scores: tuple[float, ...]  # in percent, for the leading `corpus.metric_names`


_TYPING = "glove.840B.300d*", ("strict_accuracy", "macro_f1", "micro_f1")
_WIKI = PublishedCorpus(("Wiki", "FIGER"), *_TYPING)
_ONTO = PublishedCorpus(("OntoNotes",), *_TYPING)
_BBN = PublishedCorpus(("BBN",), *_TYPING, {"dev_share": 0})
_NYT_METRICS = "one_p@mean", "two_p@mean", "all_p@mean", "auc"
_NYT = PublishedCorpus(("NYT10", "NYT"), "vec.*", _NYT_METRICS, {"patience": 2})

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


class PaperExperiment(NamedTuple):
    config: str
    arguments: dict[str, Any]  # of the config, with the files
    variant: str = ""  # of the training file, such as "570088" for train_570088.txt

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.config, self.variant)))


def reproduce(
    corpora: PathLike,
    serialization_dir: PathLike,
    *,
    configs: Sequence[str] = (),
    seeds: Sequence[int] = (1, 2, 3, 4, 5),
    typing_vectors: PathLike | None = None,
    overrides: Overrides = None,
    verbose: bool = True,
    **arguments: Unpack[ConfigArguments],
) -> Reproduction:
    """Train each config with each seed, skipping finished runs. See docs/papers.md.

    corpora: a directory with a subdirectory for each corpus, and the papers' word vectors.
    configs: by default, all whose corpus and vectors are present.
    typing_vectors: replaces GloVe 840B. `vectors` replaces the vectors of every corpus.
    """
    output_directory, rows = Path(serialization_dir), list[dict[str, Any]]()
    for experiment in list_experiments(Path(corpora), configs, typing_vectors, arguments):
        corpus, relabeler, scores = PUBLISHED_RESULTS[experiment.config]
        options: dict[str, Any] = {"seeds": seeds, "overrides": overrides, "verbose": verbose}
        comparison = compare(
            experiment.config,
            output_directory / experiment.name,
            relabelers=[relabeler],
            **options | experiment.arguments,
        )
        all_metrics = [run.read_metrics() for run in comparison.runs[relabeler]]
        for metric, score in zip_longest(corpus.metric_names, scores):
            ours = [m[f"test_{metric}"] for m in all_metrics if f"test_{metric}" in m]
            published = score and round(score / 100, 3)
            rows.append(
                {"config": experiment.name, "metric": metric, "ours": ours, "published": published}
            )
    cells = [
        [
            row["config"],
            row["metric"],
            format_scores(row["ours"]),
            format_scores([row["published"]] if row["published"] else []),
        ]
        for row in rows
    ]
    table = format_markdown_table([list(rows[0]), *cells])
    write_json(output_directory / "reproduction.json", rows)
    with write_atomically(output_directory / "reproduction.md") as stream:
        stream.write(f"{table}\n".encode())
    return Reproduction(rows, table)


def list_experiments(
    root: Path,
    configs: Sequence[str],
    typing_vectors: PathLike | None,
    arguments: Mapping[str, Any],
) -> list[PaperExperiment]:
    """One for each config and training file. `arguments` take precedence over the files found."""
    experiments, skipped = [], dict[str, None]()
    for name in configs or PUBLISHED_RESULTS:
        corpus = PUBLISHED_RESULTS[check_choice("config", name, PUBLISHED_RESULTS)].corpus
        if not (directory := _find_corpus_directory(root, corpus)):
            if configs:
                raise InputError(f"{name} needs the directory {root / corpus.directory_names[0]}")
            continue
        values = {**corpus.arguments, **_find_splits(directory), **arguments}
        is_typing = corpus is not _NYT
        vectors = (is_typing and typing_vectors) or _find_vectors(directory, corpus)
        if not values.setdefault("vectors", vectors):
            option = "--typing-vectors, such as en_core_web_lg" if is_typing else "--vectors"
            cause = f"{directory} and its parent have no {corpus.vector_pattern}"
            skipped[f"{cause}; add the paper's word vectors, or give {option}"] = None
            continue
        experiments.append(PaperExperiment(name, values))
        for path in () if "train" in arguments else sorted(directory.glob("train_[0-9]*.*")):
            variant = path.name.partition(".")[0].removeprefix("train_")
            experiments.append(PaperExperiment(name, values | {"train": path}, variant))
    if skipped and (configs or not experiments):
        raise InputError(next(iter(skipped)))
    if not experiments:
        raise InputError(f"{root} has none of the directories Wiki, OntoNotes, BBN and NYT10")
    for cause in skipped:
        logger.warning(f"Skipping a corpus: {cause}")
    return experiments


def _find_corpus_directory(root: Path, corpus: PublishedCorpus) -> Path | None:
    directories = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    return next(filter(None, (directories.get(n.lower()) for n in corpus.directory_names)), None)


def _find_splits(directory: Path) -> dict[str, Path]:
    """By config argument. OpenNRE names its files like nyt10_train.txt."""
    files: dict[str, Path] = {}
    for split in ("train", "dev", "test"):
        paths = sorted([*directory.glob(f"{split}.*"), *directory.glob(f"*_{split}.*")])
        if len(paths) > 1 or not (paths or split == "dev"):
            found = ", ".join(path.name for path in paths) or "none"
            raise InputError(f"{directory}: expected one file named {split}.*, found {found}")
        if paths:
            files[split] = paths[0]
    return files


def _find_vectors(directory: Path, corpus: PublishedCorpus) -> Path | None:
    paths = [
        p for d in (directory, directory.parent) for p in sorted(d.glob(corpus.vector_pattern))
    ]
    return min(paths, key=lambda path: path.suffix == ".zip", default=None)
