"""Building AllenNLP's stock modules from a config, which may come from an untrusted archive."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from allennlp.common import Params
from allennlp.common.checks import ConfigurationError
from allennlp.data import Batch, Instance, Token, TokenIndexer, Vocabulary
from allennlp.data.fields import TextField
from allennlp.modules import Seq2SeqEncoder, Seq2VecEncoder, TextFieldEmbedder
from allennlp.nn.util import move_to_device
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import TokenBatch
from relabel_plugin.errors import InputError
from relabel_plugin.io.files import write_json
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.segments import to_device

_BASE_CLASSES = {"seq2seq_encoder": Seq2SeqEncoder, "seq2vec_encoder": Seq2VecEncoder}
_INPUT_DIM_PARAMETERS = {"input_size", "input_dim", "embedding_dim"}
_PROBE_LENGTH = 32
# These load files or models that an archive does not contain.
_EXTERNAL_TYPES = {"bert_pooler", "elmo_token_embedder", "spacy"}
_MASKED_WORD = "_"


def build_encoder(key: str, config: Any, input_dim: int) -> tuple[nn.Module, int]:
    """The "seq2seq_encoder" or "seq2vec_encoder", and its output dimension."""
    given = config if isinstance(config, dict) else {}
    for name in given.keys() & _INPUT_DIM_PARAMETERS:
        if given[name] != input_dim:
            raise InputError(
                f"{key}.{name} is {given[name]}, but its input has dimension {input_dim}"
            )
    dims = dict.fromkeys(_INPUT_DIM_PARAMETERS - given.keys(), input_dim)
    encoder = _build_object(_BASE_CLASSES[key], config, key, **dims)
    inputs = torch.zeros(1, _PROBE_LENGTH, input_dim)
    try:  # `get_output_dim` fails on "augmented_lstm"
        output = encoder.eval()(inputs, torch.ones(1, _PROBE_LENGTH, dtype=torch.bool))
    except RuntimeError as error:
        raise InputError(f"{key} fails on inputs of dimension {input_dim}: {error}") from None
    return encoder.train(), output.shape[-1]


class TextFieldModule(Embedder):
    """Indexes and embeds a `TokenBatch`. With `training_words` of `None`, it loads no vectors."""

    def __init__(
        self,
        embedder_config: dict[str, Any],
        indexer_configs: dict[str, Any],
        vocabulary_options: dict[str, Any],
        directory: Path,
        training_words: dict[str, int] | None,
    ) -> None:
        super().__init__()
        self._indexers = {
            name: _build_object(TokenIndexer, config, f"token_indexers.{name}")
            for name, config in indexer_configs.items()
        }
        completion_marker = directory.with_suffix(".json")
        if training_words is not None and not completion_marker.exists():
            vocabulary = Vocabulary(self._count_items(training_words), **vocabulary_options)
            vocabulary.save_to_files(str(directory))
            write_json(completion_marker, sorted(vocabulary.get_namespaces()))
        self._vocabulary = Vocabulary.from_files(directory)
        if training_words is None:
            embedder_config = _remove_pretrained_files(embedder_config)
        self.embedder = _build_object(
            TextFieldEmbedder, embedder_config, "text_field_embedder", vocab=self._vocabulary
        )
        self.output_dim = self.embedder.get_output_dim()

    def collate(self, batch: TokenBatch) -> tuple[Any, Tensor]:
        """The padded `TextFieldTensors`, and the (sequences, steps) mask of their tokens."""
        words = np.array([batch.sentences.words[i] for i in batch.word_ids.tolist()], object)
        if batch.token_dropout_mask is not None:
            words[batch.token_dropout_mask] = _MASKED_WORD
        instances = Batch(
            Instance({"text": TextField(list(map(Token, sequence)), self._indexers)})
            for sequence in np.split(words, np.cumsum(batch.lengths)[:-1])
        )
        instances.index_instances(self._vocabulary)
        mask = np.arange(batch.lengths.max()) < batch.lengths[:, None]
        tensors = move_to_device(instances.as_tensor_dict()["text"], self.device)
        return tensors, to_device(mask, self.device)

    def forward(self, inputs: tuple[Any, Tensor]) -> Tensor:  # (tokens, output_dim)
        tensors, mask = inputs
        with torch.autocast(self.device.type, enabled=False):
            return self.embedder(tensors)[:, : mask.shape[1]][mask]

    def _count_items(self, word_counts: dict[str, int]) -> dict[str, Counter[str]]:
        """By namespace."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for word, word_count in word_counts.items():
            counts: dict[str, Counter[str]] = defaultdict(Counter)
            for indexer in self._indexers.values():
                indexer.count_vocab_items(Token(word), counts)
            for namespace, items in counts.items():
                totals[namespace].update({item: n * word_count for item, n in items.items()})
        return totals


def _build_object(base_class: Any, config: Any, key: str, **extras: Any) -> Any:
    _check_self_contained(config, key)
    params = Params({"type": config} if isinstance(config, str) else config).duplicate()
    try:
        return base_class.from_params(params, **extras)
    except (ConfigurationError, TypeError, ValueError, AssertionError, OSError) as error:
        cause = str(error).partition(" You should either use")[0]
        raise InputError(f"{key}: {' '.join(cause.split())}") from None


def _check_self_contained(config: Any, key: str) -> None:
    """AllenNLP imports the module of any type name that contains a dot."""
    if isinstance(config, str) and ("." in config or config in _EXTERNAL_TYPES):
        raise InputError(
            f"{key} is {config!r}, which would make the archive load an external module or file; "
            "select a class of your own by its registered name"
        )
    if isinstance(config, dict | list):
        for name, value in config.items() if isinstance(config, dict) else enumerate(config):
            if name in ("_pretrained", "model_name"):
                raise InputError(f"{key}.{name} would make the archive load an external model")
            if not (name == "pretrained_file" and isinstance(value, str)):
                _check_self_contained(value, f"{key}.{name}")


def _remove_pretrained_files(config: Any) -> Any:
    if isinstance(config, list):
        return list(map(_remove_pretrained_files, config))
    if not isinstance(config, dict):
        return config
    return {k: _remove_pretrained_files(v) for k, v in config.items() if k != "pretrained_file"}
