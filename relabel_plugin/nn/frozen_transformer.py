"""A frozen Hugging Face encoder, and the choice of the default one."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import TokenBatch
from relabel_plugin.errors import InputError
from relabel_plugin.io.files import write_atomically
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.precision import to_autocast_dtype
from relabel_plugin.nn.pretrained import load_encoder
from relabel_plugin.nn.transformer import SubwordEmbedder

logger = logging.getLogger(__name__)

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CASED_ENGLISH_MODEL = "distilbert/distilroberta-base"
CASED_MULTILINGUAL_MODEL = "distilbert/distilbert-base-multilingual-cased"
_DEFAULT_LAYER_COUNT = 6  # of the multilingual model's 12, so that both cost the same
# Frequent in English, and rare in other languages.
_ENGLISH_WORDS = {"the", "and", "with", "that", "from", "by", "which", "were", "this", "his", "it"}
_MIN_ENGLISH_FRACTION = 0.03


def choose_default_model(word_counts: dict[str, int], cased: bool = False) -> str:
    english_count = sum(n for word, n in word_counts.items() if word.lower() in _ENGLISH_WORDS)
    is_english = english_count >= _MIN_ENGLISH_FRACTION * sum(word_counts.values())
    if cased:
        return CASED_ENGLISH_MODEL if is_english else CASED_MULTILINGUAL_MODEL
    return ENGLISH_MODEL if is_english else MULTILINGUAL_MODEL


@Embedder.register("frozen_transformer")
class FrozenTransformerEmbedder(SubwordEmbedder):
    """Registered as "frozen_transformer". Its weights are stored once, outside of checkpoints.

    Its output is the input embedding and the means of the lower and the upper half of the layers.

    pretrained_file: the model's name on the hub, or its directory; see `choose_default_model`.
    cased: choose a default model that distinguishes upper and lower case.
    """

    PART_COUNT = 3
    device_marker: Tensor

    def __init__(
        self,
        directory: Path,
        training_words: dict[str, int] | None,
        pretrained_file: str | None = None,
        cased: bool = False,
    ) -> None:
        path = directory / "encoder.th"
        if training_words is not None and not path.exists():
            _store_encoder(pretrained_file, training_words, cased, path)
        encoder, tokenizer = load_encoder(None, directory)
        super().__init__(encoder, tokenizer)
        encoder.load_state_dict(torch.load(path, "cpu", weights_only=True))
        self._weights_path = path
        vars(self)["encoder"] = encoder.eval().requires_grad_(False)  # not a submodule
        self.register_buffer("device_marker", torch.zeros(1), persistent=False)
        self.output_dim = self.PART_COUNT * encoder.config.hidden_size

    def forward(self, batch: TokenBatch) -> Tensor:  # (tokens, output_dim)
        reference = to_autocast_dtype(self.device_marker)
        weight = self.encoder.get_input_embeddings().weight
        if (weight.device, weight.dtype) != (reference.device, reference.dtype):
            self.encoder.to(reference.device, reference.dtype)
        return super().forward(batch)

    def compute_digest(self) -> str:
        with self._weights_path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def _combine_layers(self, layers: Sequence[Tensor]) -> Tensor:
        middle = len(layers) // 2
        parts = layers[:1], layers[1 : middle + 1], layers[middle + 1 :] or layers[-1:]
        return torch.cat(list(map(super()._combine_layers, parts)), -1)


def _store_encoder(
    name: str | None, training_words: dict[str, int], cased: bool, path: Path
) -> None:
    max_layers = None if name or cased else _DEFAULT_LAYER_COUNT
    name = name or choose_default_model(training_words, cased)
    logger.info(f"Using the pretrained model {name}")
    try:
        encoder, _ = load_encoder(name, path.parent, max_layers)
    except InputError as error:
        raise InputError(
            f"{error} Without the hub, use --pretrained DIRECTORY for a local model, "
            "--vectors FILE, or --pretrained none to train from scratch"
        ) from None
    with write_atomically(path) as stream:
        torch.save(encoder.half().state_dict(), stream)
