"""Word vectors from the subword states of a Hugging Face encoder."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from relabel_plugin.corpus.arrays import (
    IntArray,
    Sentences,
    TokenBatch,
    concatenate_ranges,
    lengths_to_offsets,
)
from relabel_plugin.errors import check_range
from relabel_plugin.nn import transformer_hooks
from relabel_plugin.nn.bert import Bert
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.padding import Padding
from relabel_plugin.nn.segments import to_device

_MAX_SUBWORDS_PER_WORD = 16
_MAX_STATE_RMS = 2.0
_LONG_SEQUENCE_LENGTH = 128  # above it, attention to padding costs more than a further call


class SubwordInputs(NamedTuple):
    """Concatenated sequences of subwords, each with its special tokens."""

    input_ids: Tensor  # (subwords,)
    marker_ids: Tensor  # (subwords,): see `TokenBatch.entity_marker_ids`
    positions: Tensor  # (subwords,), from 0 in each sequence
    padding: Padding
    word_rows: Tensor  # the subwords that are not special tokens
    word_offsets: Tensor  # (tokens,), in `word_rows`


class SubwordEmbedder(Embedder):
    """A word's vector is the mean over its subwords. A subclass combines the encoder's layers.

    A sequence that exceeds the encoder's limit is encoded in chunks, split between words.
    """

    encoder: Any

    def __init__(self, encoder: Any, tokenizer: Any, max_length: int | None = None) -> None:
        super().__init__()
        for hook in transformer_hooks:
            hook()
        self.tokenizer = tokenizer
        self._unknown_id = tokenizer.unk_token_id or 0
        probe = tokenizer([["a"]], is_split_into_words=True, return_special_tokens_mask=True)
        content = np.flatnonzero(np.equal(probe["special_tokens_mask"], 0))
        self._prefix = np.array(probe["input_ids"][0][: content[0]], np.int64)
        self._suffix = np.array(probe["input_ids"][0][content[-1] + 1 :], np.int64)
        # RoBERTa reserves its first two positions.
        limit = min(tokenizer.model_max_length, encoder.config.max_position_embeddings - 2)
        check_range("max_length", max_length, 2 * _MAX_SUBWORDS_PER_WORD)
        limit = min(limit, max_length or limit)
        self._chunk_size = limit - len(self._prefix) - len(self._suffix) - _MAX_SUBWORDS_PER_WORD
        self._subword_cache: WeakKeyDictionary[Sentences, tuple[IntArray, IntArray]]
        self._subword_cache = WeakKeyDictionary()

    def collate(self, batch: TokenBatch) -> SubwordInputs:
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
        rows = concatenate_ranges(bounds[:-1] + len(self._prefix), content_lengths)
        input_ids = np.empty(bounds[-1], np.int64)
        input_ids[rows] = subword_ids
        input_ids[bounds[:-1, None] + np.arange(len(self._prefix))] = self._prefix
        input_ids[bounds[1:, None] + np.arange(-len(self._suffix), 0)] = self._suffix
        marker_ids = np.zeros_like(input_ids)
        marker_ids[rows] = batch.entity_marker_ids.repeat(counts)

        positions, device = concatenate_ranges(np.zeros_like(lengths), lengths), self.device
        call_cost, multiple = (200, 4) if isinstance(self.encoder, Bert) else (100, 8)
        if lengths.mean() > _LONG_SEQUENCE_LENGTH:
            call_cost, multiple = 20, 1
        return SubwordInputs(
            to_device(input_ids, device),
            to_device(marker_ids, device),
            to_device(positions, device),
            Padding.from_lengths(lengths, device, call_cost, multiple),
            to_device(rows, device),
            to_device(lengths_to_offsets(counts)[:-1], device),
        )

    def forward(self, inputs: SubwordInputs) -> Tensor:  # (tokens, output_dim)
        embeddings, padding = self._embed_subwords(inputs), inputs.padding
        if isinstance(self.encoder, Bert):
            states = self.encoder(embeddings, inputs.positions, padding, self._combine_layers)
        else:
            buckets = list(map(self._encode_bucket, padding.pad(embeddings), padding.masks))
            states = padding.unpad(buckets)
        return functional.embedding_bag(inputs.word_rows, states.float(), inputs.word_offsets)

    def _embed_subwords(self, inputs: SubwordInputs) -> Tensor:
        return self.encoder.get_input_embeddings()(inputs.input_ids)

    def _combine_layers(self, layers: Sequence[Tensor]) -> Tensor:
        return reduce(torch.add, map(_clip_norm, layers)) / len(layers)

    def _encode_bucket(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        """From and to (steps, sequences, dim)."""
        outputs = self.encoder(
            inputs_embeds=embeddings.transpose(0, 1),
            attention_mask=mask.T,
            output_hidden_states=True,
        )
        return self._combine_layers(outputs.hidden_states).transpose(0, 1)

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
                verbose=False,  # a long word is truncated below
            )["input_ids"]
            words = [ids[:_MAX_SUBWORDS_PER_WORD] or [self._unknown_id] for ids in encoded]
            offsets = lengths_to_offsets(np.array([len(ids) for ids in words]))
            self._subword_cache[sentences] = np.fromiter(chain(*words), np.int64), offsets
        return self._subword_cache[sentences]


def _clip_norm(states: Tensor) -> Tensor:
    """The inner states of some encoders, such as ModernBERT, reach magnitudes of thousands."""
    max_norm = _MAX_STATE_RMS * math.sqrt(states.shape[-1])
    return states / (states.norm(dim=-1, keepdim=True) / max_norm).clamp(min=1)
