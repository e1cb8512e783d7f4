"""The adapter for AllenNLP's stock encoders and text field embedders, registered as "allennlp".

AllenNLP is imported only when one of these classes is built.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import TokenBatch
from relabel_plugin.errors import InputError, check_choice
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.layers import replace_dropout_modules
from relabel_plugin.nn.pretrained import load_encoder
from relabel_plugin.nn.registry import Factory
from relabel_plugin.nn.segments import Segments, to_device
from relabel_plugin.nn.subwords import SubwordEmbedder

Config = dict[str, Any]

_TRANSFORMER_TYPES = ("pretrained_transformer", "pretrained_transformer_mismatched")


@Embedder.register("pretrained_transformer_mismatched")
class AllenNlpTransformerEmbedder(SubwordEmbedder):
    """AllenNLP's token embedder of this name, which itself fails on current `transformers`.

    A word's vector is the mean of its subwords' states. With `last_layer_only` false, the states
    are a learned, softmax-weighted mix of the layers.
    """

    def __init__(
        self,
        directory: Path,
        training_words: dict[str, int] | None,
        model_name: str,
        max_length: int | None = None,
        train_parameters: bool = True,
        last_layer_only: bool = True,
        eval_mode: bool = False,
        sub_token_mode: str = "avg",
    ) -> None:
        check_choice("sub_token_mode", sub_token_mode, ("avg",))
        encoder, tokenizer = load_encoder(None if training_words is None else model_name, directory)
        super().__init__(encoder, tokenizer, max_length)
        self.encoder = encoder.requires_grad_(train_parameters)
        replace_dropout_modules(encoder)
        layer_logits = nn.Parameter(torch.zeros(encoder.config.num_hidden_layers))
        self.layer_logits = None if last_layer_only else layer_logits
        self.output_dim = encoder.config.hidden_size
        self._eval_mode = eval_mode
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode).encoder.train(mode and not self._eval_mode)
        return self

    def _combine_layers(self, layers: Sequence[Tensor]) -> Tensor:
        if self.layer_logits is None:
            return layers[-1]
        return (torch.stack(tuple(layers[1:]), -1) * self.layer_logits.softmax(0)).sum(-1)


@Embedder.register("allennlp")
class AllenNlpEmbedder(Embedder):
    """A stock `TextFieldEmbedder`. Its vocabulary is built from the training words.

    text_field_embedder, token_indexers: as in AllenNLP. A token embedder without an indexer of
        the same name gets "single_id". A pretrained transformer needs no indexer, and its output
        follows that of the others.
    min_count, max_vocab_size: those of AllenNLP's `Vocabulary`.
    """

    def __init__(
        self,
        directory: Path,
        training_words: dict[str, int] | None,
        text_field_embedder: Config,
        token_indexers: dict[str, Config | str] | None = None,
        min_count: dict[str, int] | None = None,
        max_vocab_size: int | dict[str, int] | None = None,
    ) -> None:
        super().__init__()
        configs = dict(text_field_embedder.get("token_embedders") or {})
        if not configs:
            raise InputError("model.embedder.text_field_embedder.token_embedders is required")
        if unknown := sorted((token_indexers or {}).keys() - configs.keys()):
            raise InputError(f"model.embedder.token_indexers has no token embedder for {unknown}")
        modules: list[Any] = []
        for name in sorted(configs):
            if isinstance(configs[name], dict) and configs[name].get("type") in _TRANSFORMER_TYPES:
                config = configs.pop(name) | {"type": "pretrained_transformer_mismatched"}
                key = f"model.embedder.text_field_embedder.token_embedders.{name}"
                factory = Factory.from_config(Embedder, config, key)
                subdirectory = directory / f"transformer_{len(modules)}"
                modules.append(factory.build(directory=subdirectory, training_words=training_words))
        if configs:
            module = _import_stock_modules().TextFieldModule(
                text_field_embedder | {"token_embedders": configs},
                {name: (token_indexers or {}).get(name, "single_id") for name in configs},
                {"min_count": min_count, "max_vocab_size": max_vocab_size},
                directory / "vocabulary",
                training_words,
            )
            modules.insert(0, module)
        self.parts: Any = nn.ModuleList(modules)
        self.output_dim = sum(module.output_dim for module in modules)

    def collate(self, batch: TokenBatch) -> list[Any]:
        return [part.collate(batch) for part in self.parts]

    def forward(self, inputs: list[Any]) -> Tensor:  # (tokens, output_dim)
        return torch.cat([part(x) for part, x in zip(self.parts, inputs, strict=True)], 1)


class AllenNlpEncoder(nn.Module):
    """A stock `Seq2SeqEncoder`, a stock `Seq2VecEncoder`, or the second applied to the first.

    An embedding of the distance to each entity is added to the word vectors, so the encoders'
    input dimension is the embedder's output dimension. A config may omit it.
    Without `seq2vec_encoder`, the output is each entity's mean state and the maximum of all states.
    """

    ENTITY_COUNT = 0  # per sequence; set by a task's subclass

    def __init__(
        self,
        input_dim: int,
        seq2seq_encoder: Config | str | None = None,
        seq2vec_encoder: Config | str | None = None,
        max_distance: int = 30,
    ) -> None:
        super().__init__()
        if seq2seq_encoder is None and seq2vec_encoder is None:
            raise InputError("an allennlp encoder needs seq2seq_encoder, seq2vec_encoder or both")
        stock_modules = _import_stock_modules()
        self.max_distance = max_distance
        shape = (self.ENTITY_COUNT, 2 * max_distance + 1, input_dim)
        self.positions = nn.Parameter(0.1 * torch.randn(shape))
        self.seq2seq, state_dim = stock_modules.build_encoder(
            "seq2seq_encoder", seq2seq_encoder or "pass_through", input_dim
        )
        self.seq2vec, self.output_dim = None, (self.ENTITY_COUNT + 1) * state_dim
        if seq2vec_encoder is not None:
            self.seq2vec, self.output_dim = stock_modules.build_encoder(
                "seq2vec_encoder", seq2vec_encoder, state_dim
            )
        convolutions = (module for module in self.modules() if isinstance(module, nn.Conv1d))
        self._min_length = max((module.kernel_size[0] for module in convolutions), default=1)

    def encode(self, words: Tensor, lengths: Tensor, distances: list[Tensor]) -> Tensor:
        """(sequences, output_dim). `distances` has a (tokens,) tensor for each entity."""
        device, limit = words.device, self.max_distance
        inputs = words.float()
        for table, values in zip(self.positions, distances, strict=True):
            inputs = inputs + table[to_device(values.clip(-limit, limit) + limit, device)]
        steps = torch.arange(max(int(lengths.max()), self._min_length))
        mask = to_device(steps < lengths[:, None], device)  # (sequences, steps)
        padded = inputs.new_zeros(*mask.shape, inputs.shape[1]).index_put((mask,), inputs)
        with torch.autocast(device.type, enabled=False):  # stock modules assume one dtype
            states = self.seq2seq(padded, mask)
            if self.seq2vec is not None:
                return self.seq2vec(states * mask.unsqueeze(2), mask)
        states, segments = states[mask], Segments.from_lengths(lengths, device)
        weights = (to_device(values[:, None] == 0, device).float() for values in distances)
        means = [segments.sum(states * weight) / segments.sum(weight) for weight in weights]
        return torch.cat([*means, segments.max(states)], 1)


def _import_stock_modules() -> Any:
    try:
        from relabel_plugin.nn import stock_modules
    except ImportError as error:
        pip = f"{sys.executable} -m pip install"
        raise InputError(
            f"the model uses stock AllenNLP modules, which need the [train] extra ({error}). "
            f"Run: {pip} 'relabel_plugin[train]' && {pip} --no-deps allennlp==2.10.1"
        ) from None
    return stock_modules
