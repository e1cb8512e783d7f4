"""Fixed features of tokens, and the embedding of a span for the error model."""

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray, Sentences, TokenBatch, concatenate_ranges
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.nn.feature_extractor import FeatureExtractor
from relabel_plugin.nn.segments import to_device
from relabel_plugin.tasks.ner.encoders import SpanInputs
from relabel_plugin.tasks.ner.ranges import find_sentence_indices

TOKENS_PER_CHUNK = 4096
MIN_FEATURE_DIM = _INNER_DIM = 96
_BOUNDARY_DIM = 40


class TokenFeatureExtractor(FeatureExtractor):
    """Its rows are the tokens of a corpus, each encoded within its sentence."""

    SAMPLE_CHUNK_COUNT = 4
    WHITENING = 0.5

    def _split_rows(self, corpus: Corpus) -> list[IntArray]:
        return split_tokens(corpus.sentences, np.arange(len(corpus.sentences.lengths)))

    def _pool(self, corpus: Corpus, row_indices: IntArray) -> Tensor:
        sentences, device = corpus.sentences, self._network.device
        lines = np.unique(find_sentence_indices(sentences, row_indices))
        tokens = concatenate_ranges(sentences.offsets[lines], sentences.lengths[lines])
        word_ids, lengths = sentences.word_ids[tokens], sentences.lengths[lines]
        batch = TokenBatch(sentences, word_ids, lengths, np.zeros_like(tokens))
        vectors = self._pooler.embed_tokens(batch, device)
        if len(tokens) == len(row_indices):
            return vectors
        return vectors[to_device(np.searchsorted(tokens, row_indices), device)]

    def _list_digest_inputs(self, corpus: Corpus, row_indices: IntArray) -> list[np.ndarray]:
        lines = find_sentence_indices(corpus.sentences, row_indices)
        return [corpus.sentences.word_ids[row_indices], lines]


def split_tokens(sentences: Sentences, lines: IntArray) -> list[IntArray]:
    """The token indices of the sentences `lines`, in chunks of whole sentences."""
    lines = lines[sentences.lengths[lines] > 0]
    chunk_ids = (sentences.lengths[lines].cumsum() - 1) // TOKENS_PER_CHUNK
    groups = np.split(lines, np.flatnonzero(np.diff(chunk_ids)) + 1) if len(lines) else []
    return [concatenate_ranges(sentences.offsets[g], sentences.lengths[g]) for g in groups]


def embed_spans(inputs: SpanInputs) -> Tensor:
    """(spans, 256): leading components of the mean, of the ends and of the neighbors."""
    parts = [inputs.average_inner(inputs.inner_features[:, :_INNER_DIM].float().contiguous())]
    for features, rows in (
        (inputs.start_features, inputs.start_rows),
        (inputs.end_features, inputs.end_rows),
    ):
        pairs = features.unflatten(1, (2, -1))[:, :, :_BOUNDARY_DIM].flatten(1)
        parts.append(pairs[to_device(rows, pairs.device)].float())
    return torch.cat(parts, 1)
