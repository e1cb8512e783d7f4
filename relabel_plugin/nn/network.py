"""The base class of the tasks' networks: plain torch, shared by training and inference."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

import relabel_plugin.nn.transformer  # noqa: F401  (registers the transformer embedders)
from relabel_plugin.corpus.arrays import IntArray, TokenBatch
from relabel_plugin.corpus.base import Split
from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.io.files import read_json
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.feature_cache import FeatureCache, PassageFeatureCache, Passages
from relabel_plugin.nn.features import FeatureEncoder
from relabel_plugin.nn.layers import TokenDropout
from relabel_plugin.nn.precision import PRECISIONS, make_autocast
from relabel_plugin.nn.registry import Component, Factory, merge_configs
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.text.language import DEFAULT_LANGUAGE

FORMAT_VERSION = 1  # of archives and checkpoints
MIN_PROBABILITY = 1e-10


@dataclass
class Prediction:
    """A network's output for a batch. It is computed without any label."""

    log_scores: Tensor  # (batch, classes): the input of losses; not necessarily normalized
    log_probs: Tensor  # (batch, classes): normalized
    auxiliary_loss: Tensor | None = None  # added to the relabeler's loss
    features: Tensor | None = None  # (batch, dim): the classifier's input; only for the loss


class Network(nn.Module, Component, namespace="networks"):
    """`collate` turns examples into tensors, and `forward` maps those to a `Prediction`.

    The relabeler computes the training loss, and the task's `Scorer` the metrics.
    """

    TASK_NAME: ClassVar[str]
    INFERENCE_BATCH_SIZE = 512
    COUNTS_BATCH_IN_GROUPS = False  # whether `batch_size` counts those of `get_batch_group_ids`
    format_version: Tensor
    negative_label: str | None = None  # the class that stands for no label: NA, or O in NER
    language = DEFAULT_LANGUAGE  # of the training corpus
    features: FeatureCache | None = None  # set if the head reads projected features

    def __init__(
        self,
        classes: list[str],
        embedder: Embedder,
        masking: TokenDropout | None,
        precision: str,
        mixed_prediction: bool = False,
    ) -> None:
        super().__init__()
        self.classes = classes
        self.embedder = embedder
        self._token_dropout = masking
        self.precision = check_choice("precision", precision, PRECISIONS)
        self._mixed_prediction = mixed_prediction
        if precision == "auto":
            embedder.allow_int8()
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))
        self.register_load_state_dict_pre_hook(_check_format_version)

    def collate(self, corpus: Any, example_indices: IntArray) -> Any:
        """The input of `forward`: tensors, in tuples or dataclasses. In training it may sample."""
        raise NotImplementedError

    def predict(self, corpus: Any, example_indices: IntArray) -> Any:
        """The `Prediction` for these examples."""
        return self(self.collate(corpus, example_indices))

    def get_passages(self, corpus: Any, passage_indices: IntArray) -> Passages:
        """The input of a `FeatureCache`. `Corpus.get_passage_indices` defines the indices."""
        raise NotImplementedError

    def get_batch_group_ids(self, split: Split) -> IntArray | None:
        """(examples of `split`,): equal for examples that are cheaper to compute in one batch."""
        return None

    def choose_epoch_count(self, split: Split) -> int | None:
        """For a config without an epoch count. `None` leaves it to `TrainingSettings`."""
        return None

    def fit_corpus(self, corpus: Any) -> None:
        """Called before training, to store the statistics of the corpus that prediction needs."""

    def list_augmented_corpora(self, corpus: Any) -> list[Any]:
        """The altered copies of the training corpus whose features `collate` reads."""
        return []

    @property
    def device(self) -> torch.device:
        return self.format_version.device

    def make_autocast(self) -> torch.autocast:
        is_mixed = self.training or (self._mixed_prediction and self.device.type == "cpu")
        return make_autocast(self.precision if is_mixed else "float32", self.device)

    def use_passage_features(self, dim: int, directory: Path) -> None:
        """Called by a constructor, to set `features` to those of `get_passages`."""
        if self._token_dropout is not None:
            raise InputError("model.masking does not apply to a pooled encoder")
        encoder = FeatureEncoder(self.embedder, self.precision, hashes_words=False)
        self.features = PassageFeatureCache(encoder, self.get_passages, dim, directory)

    def mask_tokens(self, batch: TokenBatch) -> TokenBatch:
        """In training, applies the config's `masking`."""
        if self.training and self._token_dropout is not None:
            batch.token_dropout_mask = self._token_dropout.sample_mask(batch)
        return batch

    @torch.no_grad()
    def predict_in_batches(
        self, corpus: Any, example_indices: IntArray
    ) -> Iterator[tuple[IntArray, Any]]:
        """Switches to evaluation mode, and runs in this process only."""
        self.eval()
        for start in range(0, len(example_indices), self.INFERENCE_BATCH_SIZE):
            batch = example_indices[start : start + self.INFERENCE_BATCH_SIZE]
            yield batch, self.predict(corpus, batch)


def parse_network_config(config: dict[str, Any], run: RunDirectory) -> Factory[Network]:
    """Keys that `config` omits take the values stored in `run`, else the constructors' defaults."""
    if run.network_config_path.exists():
        config = merge_configs(read_json(run.network_config_path)["model"], config)
    return Factory.from_config(Network, config, "model")


def _check_format_version(_: Network, state: dict[str, Tensor], prefix: str, *__: Any) -> None:
    version = int(state.get(f"{prefix}format_version", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise InputError(
            f"the model was saved in format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade relabel_plugin"
        )
