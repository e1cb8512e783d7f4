"""AllenNLP models, which are made by mixing `TaskModel` into a task's `Network`."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import Model
from allennlp.nn import RegularizerApplicator
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.nn.network import Network, Prediction, parse_network_config
from relabel_plugin.relabeling.labels import BatchLabels
from relabel_plugin.relabeling.losses import compute_best_candidate_loss
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.training.distributed import gather_objects
from relabel_plugin.training.loader import Batch

LossFunction = Callable[[Prediction, BatchLabels], dict[str, Tensor]]


class TaskModel(Model):
    """Adds AllenNLP's interface to a `Network`, whose state-dict keys stay unchanged."""

    type_name: ClassVar[str]
    network_class: ClassVar[type[Network]]

    def __init__(self) -> None:
        super().__init__(Vocabulary())
        self.loss_function: LossFunction = _compute_distant_loss  # `RelabelCallback` replaces it
        self.tunes_decoding = False  # set by `RelabelCallback`, so `allennlp evaluate` never tunes
        self._evaluated_batches: list[tuple[IntArray, np.ndarray]] = []

    @classmethod
    def from_params(
        cls,
        params: Params,
        vocab: Vocabulary,
        serialization_dir: str,
        training_words: dict[str, int] | None = None,
        **_: Any,
    ) -> "TaskModel":
        regularizer = RegularizerApplicator.from_params(params.pop("regularizer", None))
        run = RunDirectory(serialization_dir)
        factory = parse_network_config(params.as_dict(quiet=True) | {"type": cls.type_name}, run)
        factory.component_class = cls
        model: Any = factory.build(
            classes=list(vocab.get_token_to_index_vocabulary("labels")),
            directory=run.embedder_directory,
            training_words=training_words,
        )
        model.vocab, model._regularizer = vocab, regularizer
        model.task_scorer = TASKS[model.TASK_NAME].make_scorer(model)
        model.language = run.read_language()
        model.resolved_config = factory.to_config()
        return model

    def extend_embedder_vocab(self, embedding_sources_mapping: Any = None) -> None:
        """Embedders keep their own vocabulary, so the model's must not resize them."""

    def forward(self, *inputs: Any, batch: Batch | None = None) -> Any:
        """AllenNLP passes `batch`. The network's own calls pass its collated `inputs`."""
        if batch is None:
            return self.network_class.forward(self, *inputs)
        prediction = self.predict(batch.split.corpus, batch.local_indices)
        if not self.training:
            outputs = self.task_scorer.select_outputs(prediction).detach().cpu()
            self._evaluated_split = batch.split
            self._evaluated_batches.append((batch.local_indices, outputs.numpy()))
            return {"outcomes": outputs, **_compute_distant_loss(prediction, batch.labels)}
        terms = self.loss_function(prediction, batch.labels)
        if prediction.auxiliary_loss is not None:
            terms["loss"] = terms["loss"] + prediction.auxiliary_loss
        return {
            "loss": terms["loss"].clone(),  # the trainer adds any penalty in place
            "terms": {name: term.detach() for name, term in terms.items()},
            "prediction": torch.stack([prediction.log_scores, prediction.log_probs], 1).detach(),
        }

    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        """Computed only at the end of an evaluation, over the batches of all processes."""
        if not (reset and self._evaluated_batches):
            return {}
        batches = [batch for local in gather_objects(self._evaluated_batches) for batch in local]
        self._evaluated_batches = []
        indices, outputs = map(np.concatenate, zip(*batches, strict=True))
        order = indices.argsort()
        split = replace(self._evaluated_split, example_indices=indices[order])
        if self.tunes_decoding and (self.task_scorer.TUNES_ON_NOISY_LABELS or not split.is_noisy):
            self.task_scorer.tune_decoding(split, outputs[order])
        metrics = self.task_scorer.evaluate_split(split, outputs[order])
        if not self.tunes_decoding:  # `allennlp evaluate` logs them only with --output-file
            print(json.dumps(metrics, indent=2))
        return metrics


def make_model_class(type_name: str, network_class: type[Network]) -> type:
    predictor_name = TASKS[network_class.TASK_NAME].package
    attributes = {
        "type_name": type_name,
        "network_class": network_class,
        "default_predictor": predictor_name,
        "forward": TaskModel.forward,
    }
    return type(network_class.__name__, (network_class, TaskModel), attributes)


def _compute_distant_loss(prediction: Prediction, batch: BatchLabels) -> dict[str, Tensor]:
    """The mean best-candidate loss of the examples that have a label among the classes."""
    has_label = batch.candidates.any(1)
    losses = compute_best_candidate_loss(prediction.log_scores, batch.candidates)
    return {"loss": losses.where(has_label, 0).sum() / has_label.sum().clamp(min=1)}
