"""The table of tasks. Code outside a task's package accesses the task only through it."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from relabel_plugin.errors import InputError, check_choice

if TYPE_CHECKING:
    from relabel_plugin.corpus.parser import CorpusParser
    from relabel_plugin.relabeling.estimator import LabelEstimator
    from relabel_plugin.tasks.scorer import Scorer


@dataclass(frozen=True)
class Task:
    """Classes are named, not imported, so that commands without a model never import torch."""

    name: str  # in commands, and of the recommended config
    package: str  # under `tasks`; also the registered name of its AllenNLP reader and predictor
    parser: str  # the `CorpusParser` in the package's `formats` module
    labeler: str | None  # the `Labeler` in its `labeler` module, for `relabel align`
    predictor: str  # the `Predictor` in its `predictor` module
    scorer: str  # the `Scorer` in its `scorer` module
    metric_titles: dict[str, str]  # the headline metrics
    estimator: str | None = None  # the `LabelEstimator` in its `estimator` module, if it has one

    def load_parser_class(self) -> type["CorpusParser"]:
        return resolve_name(f"{__package__}.{self.package}.formats:{self.parser}")

    def make_parser(self, options: dict[str, Any]) -> "CorpusParser":
        """`options` are those of a config's `dataset_reader`."""
        from relabel_plugin.nn.registry import Factory

        options = {k: v for k, v in options.items() if k not in ("type", "max_set_aside")}
        return Factory.from_config(self.load_parser_class(), options, "dataset_reader").build()

    def load_labeler_class(self) -> Any:
        if self.labeler is None:
            raise InputError(f"the corpus of the task {self.name} is written by `relabel build`")
        return resolve_name(f"{__package__}.{self.package}.labeler:{self.labeler}")

    def load_predictor_class(self) -> Any:
        return resolve_name(f"{__package__}.{self.package}.predictor:{self.predictor}")

    def make_scorer(self, network: Any) -> "Scorer":
        return resolve_name(f"{__package__}.{self.package}.scorer:{self.scorer}")(network)

    def load_estimator_class(self) -> type["LabelEstimator"]:
        if self.estimator is None:
            return resolve_name("relabel_plugin.relabeling.estimator:NoiseEstimator")
        return resolve_name(f"{__package__}.{self.package}.estimator:{self.estimator}")

    def register_components(self) -> None:
        import_module(f"{__package__}.{self.package}.network")


TASKS = {
    task.name: task
    for task in (
        Task(
            name="typing",
            package="entity_typing",
            parser="TypingParser",
            labeler="TypeLabeler",
            predictor="TypingPredictor",
            scorer="TypingScorer",
            metric_titles={
                "strict_accuracy": "Strict accuracy",
                "macro_f1": "Macro F1",
                "micro_f1": "Micro F1",
            },
        ),
        Task(
            name="relations",
            package="relations",
            parser="RelationParser",
            labeler="RelationLabeler",
            predictor="RelationPredictor",
            scorer="RelationScorer",
            metric_titles={"auc": "AUC", "max_f1": "Best F1", "p@100": "P@100"},
        ),
        Task(
            name="ner",
            package="ner",
            parser="NerParser",
            labeler="NerLabeler",
            predictor="NerPredictor",
            scorer="NerScorer",
            estimator="SpanEstimator",
            metric_titles={"f1": "F1", "precision": "Precision", "recall": "Recall"},
        ),
        Task(
            name="facts",
            package="facts",
            parser="FactParser",
            labeler=None,  # `relabel build` writes its corpus
            predictor="FactPredictor",
            scorer="FactScorer",
            estimator="PairEstimator",
            metric_titles={"auc": "AUC", "max_f1": "Best F1", "p@100": "P@100"},
        ),
    )
}


def get_task(name: str) -> Task:
    return TASKS[check_choice("task", name, TASKS)]


def find_config_task(config: dict[str, Any]) -> Task:
    """The task of an evaluated training config."""
    reader = config["dataset_reader"]
    reader_type = reader["type"] if isinstance(reader, dict) else reader
    for task in TASKS.values():
        if task.package == reader_type:
            return task
    raise InputError(f"dataset_reader.type is {reader_type!r}, which is not a task's reader")


def make_config_parser(config: dict[str, Any], overrides: Mapping[str, Any] = {}) -> "CorpusParser":
    """The parser with which an evaluated training config reads its files."""
    reader = config["dataset_reader"]
    options = reader if isinstance(reader, dict) else {}
    return find_config_task(config).make_parser({**options, **overrides})
