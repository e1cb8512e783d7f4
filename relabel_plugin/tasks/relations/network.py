"""The network for relation extraction."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.errors import InputError
from relabel_plugin.formats.relation_records import NA_NAMES
from relabel_plugin.io.files import read_json, write_json
from relabel_plugin.nn.embedders import Embedder
from relabel_plugin.nn.feature_cache import Passages, PooledEncoder
from relabel_plugin.nn.layers import Dropout, TokenDropout, make_host_rng, make_xavier_linear
from relabel_plugin.nn.network import Network, Prediction
from relabel_plugin.nn.registry import Factory
from relabel_plugin.nn.segments import Segments
from relabel_plugin.tasks.relations.contexts import collate_contexts
from relabel_plugin.tasks.relations.corpus import BagCorpus
from relabel_plugin.tasks.relations.encoders import BagSelector, SentenceEncoder

logger = logging.getLogger(__name__)

_MAX_TOKENS_PER_CHUNK = 8192  # bounds the memory of inference for any bag size


class BagInputs(NamedTuple):
    chunks: list[Any]  # of consecutive sentences: features, or the embedder's input and `Contexts`
    bags: Segments


@dataclass
class BagPrediction(Prediction):
    sentence_weights: Tensor = field(kw_only=True)  # (sentences, classes), in the bag's score


@Network.register("bag_classifier")
@Network.register(
    "pooled_relations", encoder={"type": "pooled"}, dropout=0.0, max_length=60, max_training_bag=50
)
class RelationNetwork(Network):
    """Scores each relation for a bag. Registered as "bag_classifier" and as "pooled_relations".

    encoder: "pooled" is a perceptron on features that are cached unless the embedder is fine-tuned.
    na_label: the label for "no relation", if it is not one of `NA_NAMES`.
    max_length: longer sentences are reduced to the context of their entities.
    max_training_bag: in training, larger bags are resampled to this size at each step.
    neighbor_count: the tokens on each side of an entity that the pooled features average.
    """

    TASK_NAME = "relations"

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        encoder: Factory[SentenceEncoder],
        selector: Factory[BagSelector],
        dropout: float = 0.5,
        na_label: str | None = None,
        max_length: int = 200,
        max_training_bag: int = 500,
        masking: TokenDropout | None = None,
        precision: str = "auto",
        neighbor_count: int = 3,
    ) -> None:
        words = embedder.build(directory=directory, training_words=training_words)
        super().__init__(classes, words, masking, precision)
        self.negative_label = BagCorpus.find_negative_label(classes, na_label)
        if self.negative_label is None:
            if na_label is not None:
                raise InputError(f"na_label is {na_label!r}, which no training example has")
            logger.warning(
                f"Found no NA label ({', '.join(NA_NAMES)}), so every label counts as a relation. "
                "Set na_label to use another name"
            )
        self.encoder: Any = encoder.build(input_dim=words.output_dim)
        if isinstance(self.encoder, PooledEncoder):
            self.use_passage_features(self.encoder.feature_dim, directory)
        self.selector = selector.build(input_dim=self.encoder.output_dim, class_count=len(classes))
        self.dropout = Dropout(dropout)
        self.classifier = make_xavier_linear(self.encoder.output_dim, len(classes))
        self._max_length, self._max_training_bag = max_length, max_training_bag
        self._neighbor_count = neighbor_count
        self._argument_types_path = path = directory / "argument_types.json"
        rows = read_json(path) if path.exists() else []
        self.argument_types = msgspec.convert(rows, list[tuple[str, str, str]])  # see `BagCorpus`

    def fit_corpus(self, corpus: BagCorpus) -> None:
        self.argument_types = corpus.argument_types
        if self.argument_types:
            write_json(self._argument_types_path, self.argument_types)

    def collate(self, corpus: BagCorpus, example_indices: IntArray) -> BagInputs:
        if self.training:
            max_size = self._max_training_bag
            indices, sizes = corpus.sample_sentences(example_indices, max_size, make_host_rng())
            chunks = [indices]
        else:
            indices, sizes = corpus.get_passage_indices(example_indices)
            chunk_ids = np.cumsum(corpus.sentences.lengths[indices]) // _MAX_TOKENS_PER_CHUNK
            chunks = np.split(indices, np.flatnonzero(np.diff(chunk_ids)) + 1)
        inputs = [self._collate_sentences(corpus, chunk) for chunk in chunks]
        return BagInputs(inputs, Segments.from_lengths(sizes, self.device))

    def forward(self, inputs: BagInputs) -> BagPrediction:
        with self.make_autocast():
            encodings = list(map(self._encode_sentences, inputs.chunks))
        sentences = self.dropout(torch.cat(encodings))  # (sentences, encoder.output_dim)
        log_scores, weights = self.selector(sentences, self.classifier(sentences), inputs.bags)
        return BagPrediction(log_scores, log_scores.log_softmax(1), sentence_weights=weights)

    def get_passages(self, corpus: BagCorpus, passage_indices: IntArray) -> Passages:
        """The segments are each entity, its neighbors, the tokens between them, and all tokens."""
        batch, contexts = collate_contexts(corpus, passage_indices, self._max_length)
        head, tail = contexts.head_distances.numpy(), contexts.tail_distances.numpy()
        neighbors = [(abs(d) <= self._neighbor_count) & (head * tail != 0) for d in (head, tail)]
        masks = [head == 0, tail == 0, *neighbors, head * tail < 0, np.ones(len(head), bool)]
        return Passages(batch, np.stack(masks))

    def _collate_sentences(self, corpus: BagCorpus, sentence_indices: IntArray) -> Any:
        if self.features:
            return self.features.collate(corpus, sentence_indices)
        batch, contexts = collate_contexts(corpus, sentence_indices, self._max_length)
        return self.embedder.collate(self.mask_tokens(batch)), contexts

    def _encode_sentences(self, inputs: Any) -> Tensor:
        if self.features:
            return self.encoder(self.features(inputs))
        words, contexts = inputs
        return self.encoder(self.embedder(words), contexts)
