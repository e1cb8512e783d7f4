"""Contextual word vectors from a Hugging Face encoder."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import (
    IntArray,
    Sentences,
    TokenBatch,
    concatenate_ranges,
    lengths_to_offsets,
)
from relabel_plugin.errors import check_range
from relabel_plugin.nn.allocator import limit_kernel_cache
from relabel_plugin.nn.bert import Bert
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.layers import Dropout, replace_dropout_modules
from relabel_plugin.nn.padding import PaddedBucket, Padding
from relabel_plugin.nn.pretrained import load_encoder
from relabel_plugin.nn.segments import Segments, to_device

_MAX_SUBWORDS_PER_WORD = 16
_MAX_STATE_RMS = 2.0
_ENTITY_MARKER_EMBEDDINGS = "roles"  # the state-dict key


class SubwordEmbedder(Embedder):
    """A word's vector is the mean over its subwords. A subclass combines the encoder's layers.

    A sequence that exceeds the encoder's limit is encoded in chunks, split between words.
    """

    encoder: Any

    def __init__(self, encoder: Any, tokenizer: Any, max_length: int | None = None) -> None:
        super().__init__()
        limit_kernel_cache()
        self.tokenizer = tokenizer
        self._unknown_id = tokenizer.unk_token_id or 0
        probe = tokenizer("a", return_special_tokens_mask=True)
        content = np.flatnonzero(np.equal(probe["special_tokens_mask"], 0))
        self._prefix = np.array(probe["input_ids"][: content[0]], np.int64)
        self._suffix = np.array(probe["input_ids"][content[-1] + 1 :], np.int64)
        # RoBERTa reserves its first two positions.
        limit = min(tokenizer.model_max_length, encoder.config.max_position_embeddings - 2)
        check_range("max_length", max_length, 2 * _MAX_SUBWORDS_PER_WORD)
        limit = min(limit, max_length or limit)
        self._chunk_size = limit - len(self._prefix) - len(self._suffix) - _MAX_SUBWORDS_PER_WORD
        self._subword_cache: WeakKeyDictionary[Sentences, tuple[IntArray, IntArray]]
        self._subword_cache = WeakKeyDictionary()

    def forward(self, batch: TokenBatch) -> Tensor:  # (tokens, output_dim)
        all_subword_ids, offsets = self._tokenize_words(batch.sentences)
        counts = offsets[batch.word_ids + 1] - offsets[batch.word_ids]  # subwords per token
        subword_ids = all_subword_ids[concatenate_ranges(offsets[batch.word_ids], counts)]
        if batch.token_dropout_mask is not None:
            mask_id = self.tokenizer.mask_token_id
            replacement_id = self._unknown_id if mask_id is None else mask_id
            subword_ids[batch.token_dropout_mask.repeat(counts)] = replacement_id

        content_lengths = self._compute_chunk_lengths(counts, batch.lengths)
        lengths = content_lengths + len(self._prefix) + len(self._suffix)
        bounds = lengths_to_offsets(lengths)
        positions = concatenate_ranges(bounds[:-1] + len(self._prefix), content_lengths)
        input_ids = np.empty(bounds[-1], np.int64)
        input_ids[positions] = subword_ids
        input_ids[bounds[:-1, None] + np.arange(len(self._prefix))] = self._prefix
        input_ids[bounds[1:, None] + np.arange(-len(self._suffix), 0)] = self._suffix
        marker_ids = np.zeros_like(input_ids)
        marker_ids[positions] = batch.entity_marker_ids.repeat(counts)

        inputs = self._embed_subwords(input_ids, marker_ids)
        device = inputs.device
        if isinstance(self.encoder, Bert):
            states = self._combine_layers(self.encoder(inputs, lengths))
            subword_states = states.index_select(0, to_device(positions, device))
        else:
            padding = Padding.from_lengths(lengths, 100 if device.type == "cpu" else math.inf, 8)
            buckets = list(map(self._encode_bucket, padding.pad(inputs), padding.buckets))
            subword_states = padding.unpad(buckets, positions)
        return Segments.from_lengths(counts, device).mean(subword_states.float())

    def _embed_subwords(self, input_ids: IntArray, marker_ids: IntArray) -> Tensor:
        embeddings = self.encoder.get_input_embeddings()
        return embeddings(to_device(input_ids, embeddings.weight.device))

    def _combine_layers(self, layers: Sequence[Tensor]) -> Tensor:
        return reduce(torch.add, map(_clip_norm, layers)) / len(layers)

    def _encode_bucket(self, inputs: Tensor, bucket: PaddedBucket) -> Tensor:
        """From and to (steps, sequences, dim)."""
        layers = self.encoder(
            inputs_embeds=inputs.transpose(0, 1),
            attention_mask=to_device(bucket.mask.T, inputs.device),
            output_hidden_states=True,
        ).hidden_states
        return self._combine_layers(layers).transpose(0, 1)

    def _compute_chunk_lengths(self, counts: IntArray, sequence_lengths: IntArray) -> IntArray:
        """In subwords. A word belongs to the chunk in which it starts."""
        starts = lengths_to_offsets(counts)[:-1]
        first_words = lengths_to_offsets(sequence_lengths)[:-1]
        chunks = (starts - np.repeat(starts[first_words], sequence_lengths)) // self._chunk_size
        return np.add.reduceat(counts, np.union1d(first_words, np.flatnonzero(np.diff(chunks)) + 1))

    def _tokenize_words(self, sentences: Sentences) -> tuple[IntArray, IntArray]:
        """The concatenated subword ids of `sentences.words`, and each word's offset in them."""
        if sentences not in self._subword_cache:
            encoded = self.tokenizer(
                [[word] for word in sentences.words],
                is_split_into_words=True,
                add_special_tokens=False,
                truncation=True,
                max_length=_MAX_SUBWORDS_PER_WORD,
            )
            words = [ids or [self._unknown_id] for ids in encoded["input_ids"]]
            offsets = lengths_to_offsets(np.array([len(ids) for ids in words]))
            self._subword_cache[sentences] = np.fromiter(chain(*words), np.int64), offsets
        return self._subword_cache[sentences]


@Embedder.register("transformer")
class TransformerWordEmbedder(SubwordEmbedder):
    """A fine-tuned encoder. Registered as "transformer".

    Its output is the mean over all layers. A learned marker embedding is added to the entities'
    input embeddings.

    pretrained_file: the model's name on the hub, or its directory. Unused when loading an archive.
    dropout: applied to the output.
    """

    def __init__(
        self,
        directory: Path,
        training_words: dict[str, int] | None,
        pretrained_file: str | None = None,
        dropout: float = 0.0,
    ) -> None:
        name = None if training_words is None else pretrained_file
        encoder, tokenizer = load_encoder(name, directory)
        super().__init__(encoder, tokenizer)
        self.encoder = encoder
        replace_dropout_modules(encoder.train())
        # The subword embeddings are half of a small encoder, and a step updates few of them.
        embedding_dim = encoder.get_input_embeddings().requires_grad_(False).embedding_dim
        markers = nn.Parameter(torch.zeros(4, embedding_dim))
        self.register_parameter(_ENTITY_MARKER_EMBEDDINGS, markers)
        self.dropout = Dropout(dropout)
        self.output_dim = encoder.config.hidden_size

    def forward(self, batch: TokenBatch) -> Tensor:  # (tokens, output_dim)
        return self.dropout(super().forward(batch))

    def _embed_subwords(self, input_ids: IntArray, marker_ids: IntArray) -> Tensor:
        markers = self.get_parameter(_ENTITY_MARKER_EMBEDDINGS)
        inputs = super()._embed_subwords(input_ids, marker_ids)
        return inputs + markers.index_select(0, to_device(marker_ids, markers.device))


def _clip_norm(states: Tensor) -> Tensor:
    """The inner states of some encoders, such as ModernBERT, reach magnitudes of thousands."""
    max_norm = _MAX_STATE_RMS * math.sqrt(states.shape[-1])
    return states / (states.norm(dim=-1, keepdim=True) / max_norm).clamp(min=1)
