"""The features of single tokens."""

import numpy as np

from relabel_plugin.corpus.arrays import IntArray, Sentences, TokenBatch
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.nn.feature_cache import FeatureCache
from relabel_plugin.nn.features import FeatureInputs

TOKENS_PER_CHUNK = 4096


class TokenFeatureCache(FeatureCache):
    """Its rows are the tokens of `corpus.sentences`, each encoded within its sentence."""

    SAMPLE_CHUNK_COUNT = 4
    WHITENING = 0.5

    def _split_rows(self, corpus: Corpus) -> list[IntArray]:
        return split_tokens(corpus.sentences)

    def _collate_text(self, corpus: Corpus, row_indices: IntArray) -> FeatureInputs:
        sentences = corpus.sentences
        indices = np.unique(sentences.find_sentence_indices(row_indices))
        tokens, lengths = sentences.list_token_indices(indices), sentences.lengths[indices]
        batch = TokenBatch(sentences, sentences.word_ids[tokens], lengths, np.zeros_like(tokens))
        segment = np.searchsorted(tokens, row_indices), np.arange(len(row_indices))
        return self.encoder.collate(batch, [segment])

    def _list_digest_inputs(self, corpus: Corpus, row_indices: IntArray) -> list[np.ndarray]:
        sentences = corpus.sentences
        return [sentences.word_ids[row_indices], sentences.find_sentence_indices(row_indices)]


def split_tokens(sentences: Sentences) -> list[IntArray]:
    """All token indices, in chunks of whole sentences."""
    indices = np.flatnonzero(sentences.lengths)
    chunk_ids = (sentences.lengths[indices].cumsum() - 1) // TOKENS_PER_CHUNK
    groups = np.split(indices, np.flatnonzero(np.diff(chunk_ids)) + 1) if len(indices) else []
    return list(map(sentences.list_token_indices, groups))
