"""The transformer embedder, frozen or fine-tuned."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.io.files import write_atomically
from relabel_plugin.nn.bert import Bert
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.layers import Dropout, replace_dropout_modules
from relabel_plugin.nn.precision import to_autocast_dtype
from relabel_plugin.nn.pretrained import choose_default_model, load_encoder
from relabel_plugin.nn.subwords import SubwordEmbedder, SubwordInputs

logger = logging.getLogger(__name__)

_LAYER_COUNT, _CASED_LAYER_COUNT = 6, 8  # of the default multilingual models' 12
_MARKER_EMBEDDINGS = "roles"  # the state-dict key


@Embedder.register("transformer")
@Embedder.register("frozen_transformer", frozen=True)
class TransformerEmbedder(SubwordEmbedder):
    """A Hugging Face encoder. Registered as "transformer" and, `frozen`, as "frozen_transformer".

    pretrained_file: the model's name on the hub, or its directory; see `choose_default_model`.
    frozen: store the weights once, outside of checkpoints, and output the input embedding and the
        means of the lower and the upper half of the layers. Otherwise the output is the mean of
        all layers, and a learned marker is added to the entities' input embeddings.
    cased: choose a default model that distinguishes upper and lower case.
    dropout: applied to the output.
    encoder_dropout: replaces the probability of the encoder's own dropout layers.
    marker_count: the number of values of `TokenBatch.entity_marker_ids`.
    top_layer_count: of the layers that a fine-tuned encoder averages, if not all.
    layer_count: of the pretrained layers to keep, from the first. It requires BERT's architecture.
    """

    def __init__(
        self,
        directory: Path,
        training_words: dict[str, int] | None,
        pretrained_file: str | None = None,
        frozen: bool = False,
        cased: bool = False,
        dropout: float = 0.0,
        encoder_dropout: float | None = None,
        marker_count: int = 4,
        top_layer_count: int | None = None,
        layer_count: int | None = None,
    ) -> None:
        check_range("layers", layer_count, 1)
        self._weights_path = path = directory / "encoder.th"
        is_stored = training_words is None or (frozen and path.exists())
        if not is_stored:
            encoder, tokenizer = _load_pretrained(
                pretrained_file, training_words or {}, cased, layer_count, directory
            )
            if frozen:
                with write_atomically(path) as stream:
                    torch.save(encoder.half().state_dict(), stream)
        if is_stored or frozen:  # so that training uses the encoder exactly as an archive will
            encoder, tokenizer = load_encoder(None, directory)
        super().__init__(encoder, tokenizer)
        self._has_final_weights = frozen or is_stored
        self.is_fine_tuned, self.part_count = not frozen, 3 if frozen else 1
        self.output_dim = self.part_count * encoder.config.hidden_size
        self.dropout, self._first_layer = Dropout(dropout), -(top_layer_count or 0)
        if frozen:
            encoder.load_state_dict(torch.load(path, "cpu", weights_only=True))
            vars(self)["encoder"] = encoder.eval().requires_grad_(False)  # not a submodule
        else:
            self.encoder = encoder
            replace_dropout_modules(encoder.train(), encoder_dropout)
            # The subword embeddings are half of a small encoder, and a step updates few of them.
            dim = encoder.get_input_embeddings().requires_grad_(False).embedding_dim
            self.register_parameter(
                _MARKER_EMBEDDINGS, nn.Parameter(torch.zeros(marker_count, dim))
            )

    def allow_int8(self) -> None:
        if self._has_final_weights and isinstance(self.encoder, Bert):
            self.encoder.allows_int8 = True

    def forward(self, inputs: SubwordInputs) -> Tensor:  # (tokens, output_dim)
        uses_int8 = isinstance(self.encoder, Bert) and self.encoder.uses_int8(self.device)
        if not (self.is_fine_tuned or uses_int8):
            reference = to_autocast_dtype(self.device_marker)
            weight = self.encoder.get_input_embeddings().weight
            if (weight.device, weight.dtype) != (reference.device, reference.dtype):
                self.encoder.to(reference.device, reference.dtype)
        return self.dropout(super().forward(inputs))

    def compute_digest(self) -> str | None:
        if self.is_fine_tuned:
            return None
        with self._weights_path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def _embed_subwords(self, inputs: SubwordInputs) -> Tensor:
        embeddings = super()._embed_subwords(inputs)
        if not self.is_fine_tuned:
            return embeddings
        markers = self.get_parameter(_MARKER_EMBEDDINGS)
        return embeddings + markers.index_select(0, inputs.marker_ids)

    def _combine_layers(self, layers: Sequence[Tensor]) -> Tensor:
        if self.is_fine_tuned:
            return super()._combine_layers(layers[self._first_layer :])
        middle = len(layers) // 2
        parts = layers[:1], layers[1 : middle + 1], layers[middle + 1 :] or layers[-1:]
        return torch.cat(list(map(super()._combine_layers, parts)), -1)


def _load_pretrained(
    name: str | None,
    training_words: dict[str, int],
    cased: bool,
    layer_count: int | None,
    directory: Path,
) -> tuple[Any, Any]:
    max_layers = layer_count or (None if name else _CASED_LAYER_COUNT if cased else _LAYER_COUNT)
    name = name or choose_default_model(training_words, cased)
    logger.info(f"Using the pretrained model {name}")
    try:
        return load_encoder(name, directory, max_layers)
    except InputError as error:
        raise InputError(
            f"{error} Without the hub, use --pretrained DIRECTORY for a local model, "
            "--vectors FILE, or --pretrained none to train from scratch"
        ) from None
