"""The network for NER."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray, Sentences, select_disjoint
from relabel_plugin.corpus.base import Split
from relabel_plugin.errors import check_range
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.features import FeatureEncoder
from relabel_plugin.nn.layers import make_host_rng
from relabel_plugin.nn.network import Network, Prediction
from relabel_plugin.nn.registry import Factory
from relabel_plugin.nn.segments import to_device
from relabel_plugin.nn.token_features import TOKENS_PER_CHUNK, TokenFeatureCache, split_tokens
from relabel_plugin.nn.transformer import TransformerEmbedder
from relabel_plugin.runs.example_arrays import OUTSIDE
from relabel_plugin.tasks.ner import ranges as span_ranges
from relabel_plugin.tasks.ner.corpus import SpanCorpus, TokenCorpus
from relabel_plugin.tasks.ner.encoders import MAX_SPAN_LENGTH, Spans, SpanScorer, collate_spans

MIN_FEATURE_DIM = 96
_MIN_MAX_LENGTH = 8
_FINE_TUNING_TOKEN_COUNT = 350_000  # in all epochs together


class SpanInputs(NamedTuple):
    tokens: Any  # the input of `SpanNetwork.features`
    spans: Spans
    example_count: int  # the later spans are sampled negatives


@dataclass
class DecodedSpans:
    """Disjoint spans, in ascending order."""

    ranges: IntArray  # (entities, 2)
    class_indices: IntArray  # (entities,)
    scores: np.ndarray  # (entities,)


@dataclass
class TokenPrediction(Prediction):
    """For a `TokenCorpus`: each token's prediction is that of its entity, or its own."""

    # (batch, 3): the start, end and class of the entity that starts at the token, or -1
    entities: Tensor = field(kw_only=True)


@Network.register("pooled_ner")
class SpanNetwork(Network):
    """Scores every span from the features of its tokens. Registered as "pooled_ner".

    It trains on the corpus's spans, and on as many random spans as negatives. The features are
    cached unless the embedder is fine-tuned.

    feature_dim: the number of principal components of a token.
    min_score: the total probability of the entity types from which a span is predicted.
    lowercase_fraction: of the training batches that are in lower case, if names are capitalized.
    """

    TASK_NAME = "ner"
    INFERENCE_BATCH_SIZE = TOKENS_PER_CHUNK
    negative_label = OUTSIDE
    features: TokenFeatureCache
    max_length: Tensor

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        feature_dim: int = 512,
        hidden_size: int = 256,
        input_dropout: float = 0.3,
        min_score: float = 0.5,
        precision: str = "auto",
        lowercase_fraction: float = 0.0,
    ) -> None:
        check_range("model.lowercase_fraction", lowercase_fraction, 0, 1)
        check_range("model.feature_dim", feature_dim, MIN_FEATURE_DIM)
        words = embedder.build(directory=directory, training_words=training_words)
        super().__init__(classes, words, None, precision, mixed_prediction=True)
        if not words.is_fine_tuned:
            words.requires_grad_(False)
        self._outside_index, self._min_score = classes.index(OUTSIDE), min_score
        self._lowercase_fraction = lowercase_fraction
        self._lowercase_sentences: Sentences | None = None  # those of the training corpus
        encoder = FeatureEncoder(words, precision, not isinstance(words, TransformerEmbedder))
        self.features = TokenFeatureCache(encoder, feature_dim, directory)
        self.scorer = SpanScorer(
            feature_dim, hidden_size, len(classes), self._outside_index, input_dropout
        )
        self.register_buffer("max_length", torch.tensor(_MIN_MAX_LENGTH))  # of a predicted span

    def fit_corpus(self, corpus: SpanCorpus) -> None:
        ranges, sentences = corpus.ranges[corpus.find_mentions()], corpus.sentences
        length = np.quantile(np.diff(ranges), 0.99) + 2
        self.max_length.fill_(int(np.clip(length, _MIN_MAX_LENGTH, MAX_SPAN_LENGTH)))
        is_capitalized = [
            sentences.words[i][:1].isupper() for i in sentences.word_ids[ranges[:, 0]]
        ]
        if self._lowercase_fraction and np.mean(is_capitalized) > 0.5:
            words = [word.lower() for word in sentences.words]
            self._lowercase_sentences = replace(sentences, words=words)

    def list_augmented_corpora(self, corpus: SpanCorpus) -> list[SpanCorpus]:
        sentences = self._lowercase_sentences
        return [] if sentences is None else [replace(corpus, sentences=sentences)]

    def choose_epoch_count(self, split: Split) -> int | None:
        count = math.ceil(_FINE_TUNING_TOKEN_COUNT / len(split.corpus.sentences.word_ids))
        return min(max(count, 2), 10) if self.embedder.is_fine_tuned else None

    def get_batch_group_ids(self, split: Split) -> IntArray | None:
        is_shared = self.embedder.is_fine_tuned  # a step then encodes each of its sentences
        return split.corpus.get_sentence_indices(split.example_indices) if is_shared else None

    def collate(self, corpus: SpanCorpus, example_indices: IntArray) -> SpanInputs:
        ranges, count = corpus.ranges[example_indices], len(example_indices)
        if self.training:
            rng, sentences = make_host_rng(), corpus.sentences
            if self.embedder.is_fine_tuned:
                indices = np.unique(corpus.sentence_indices[example_indices])
                starts = rng.choice(sentences.list_token_indices(indices), count)
            else:
                starts = rng.integers(len(sentences.word_ids), size=count)
            sampled = span_ranges.sample_ranges(sentences, starts, int(self.max_length), rng)
            is_example = span_ranges.match_ranges(sampled, corpus.sorted_range_keys)
            ranges = np.vstack([ranges, sampled[~is_example]])
            if self._lowercase_sentences is not None and rng.random() < self._lowercase_fraction:
                [corpus] = self.list_augmented_corpora(corpus)
        return self._collate_ranges(corpus, ranges)._replace(example_count=count)

    def forward(self, inputs: SpanInputs) -> Prediction:
        with self.make_autocast():
            logits = self.scorer((self.features(inputs.tokens), inputs.spans))[0]
        log_probs, negatives = logits.log_softmax(1).tensor_split([inputs.example_count])
        loss = -negatives[:, self._outside_index].sum() / len(log_probs)
        return Prediction(log_probs, log_probs, auxiliary_loss=loss)

    def predict(self, corpus: SpanCorpus, example_indices: IntArray) -> Prediction:
        if isinstance(corpus, TokenCorpus):
            return self._predict_tokens(corpus, example_indices)
        return super().predict(corpus, example_indices)

    @torch.no_grad()
    def find_entities(self, corpus: SpanCorpus) -> Iterator[DecodedSpans]:
        """Those of all sentences, one chunk of sentences at a time."""
        self.eval()
        for tokens in split_tokens(corpus.sentences):
            yield self._decode_sentences(corpus, tokens)[0]

    def _collate_ranges(self, corpus: SpanCorpus, ranges: IntArray) -> SpanInputs:
        token_indices, spans = collate_spans(corpus.sentences, ranges, self.device)
        return SpanInputs(self.features.collate(corpus, token_indices), spans, len(ranges))

    def _decode_sentences(
        self, corpus: SpanCorpus, tokens: IntArray
    ) -> tuple[DecodedSpans, Tensor]:
        """Also returns the (tokens, classes) log probabilities of `TokenPrediction`."""
        ranges = span_ranges.enumerate_ranges(corpus.sentences, tokens, int(self.max_length))
        log_probs = self(self._collate_ranges(corpus, ranges)).log_probs
        probs = log_probs.detach().exp().cpu().numpy()
        entity_probs = 1 - probs[:, self._outside_index]
        indices = np.flatnonzero(entity_probs > self._min_score)
        indices = indices[select_disjoint(ranges[indices], entity_probs[indices])]
        probs[:, self._outside_index] = -1
        entities = DecodedSpans(ranges[indices], probs[indices].argmax(1), probs[indices].max(1))
        rows, lengths = np.searchsorted(ranges[:, 0], tokens), np.diff(entities.ranges)[:, 0]
        covered = np.searchsorted(tokens, span_ranges.list_range_tokens(entities.ranges))
        rows[covered] = indices.repeat(lengths)
        return entities, log_probs[to_device(rows, self.device)]

    def _predict_tokens(self, corpus: SpanCorpus, token_indices: IntArray) -> TokenPrediction:
        tokens = corpus.sentences.list_token_indices(
            np.unique(corpus.sentence_indices[token_indices])
        )
        entities, log_probs = self._decode_sentences(corpus, tokens)
        tags = np.full((len(tokens), 3), -1)
        positions = np.searchsorted(tokens, entities.ranges[:, 0])
        tags[positions] = np.column_stack([entities.ranges, entities.class_indices])
        rows = np.searchsorted(tokens, token_indices)
        log_probs = log_probs[to_device(rows, self.device)]
        return TokenPrediction(log_probs, log_probs, entities=torch.from_numpy(tags[rows]))
