"""Sentence encoders and bag selectors (Zeng et al. 2015; Liu et al. 2017, sections 2.1, 2.2)."""

import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import concatenate_ranges, lengths_to_offsets
from relabel_plugin.nn.feature_cache import PooledEncoder
from relabel_plugin.nn.layers import make_xavier_linear
from relabel_plugin.nn.precision import to_autocast_dtype
from relabel_plugin.nn.registry import Component
from relabel_plugin.nn.segments import Segments, to_device
from relabel_plugin.nn.stock import AllenNlpEncoder
from relabel_plugin.tasks.relations.contexts import Contexts
from relabel_plugin.tasks.relations.convolution import convolve_and_pool

_MAX_ELEMENTS_PER_CHUNK = 2**24


class SentenceEncoder(nn.Module, Component, namespace="sentence_encoders"):
    """`forward(words, contexts)` maps (tokens, input_dim) word vectors to (sentences, output_dim).

    The constructor receives `input_dim`.
    """

    output_dim: int


SentenceEncoder.register("pooled")(PooledEncoder)


@SentenceEncoder.register("pcnn")
class Pcnn(SentenceEncoder):
    """The piecewise convolutional encoder.

    Sentences are concatenated with `window - 1` zero rows between them. One convolution then
    computes the m + window - 1 windows of Eq. 1 for each sentence of m tokens.
    """

    def __init__(
        self,
        input_dim: int,
        filters: int = 230,
        window: int = 3,
        position_dim: int = 5,
        max_distance: int = 30,
        position_scale: float = 0.17,  # the initial standard deviation; Xavier's for 61 x 5
    ) -> None:
        super().__init__()
        self.output_dim = 3 * filters
        self.window = window
        self.max_distance = max_distance
        shape = (2 * max_distance + 1, position_dim)
        self.head_positions = nn.Parameter(position_scale * torch.randn(shape))
        self.tail_positions = nn.Parameter(position_scale * torch.randn(shape))
        self.convolution = make_xavier_linear(window * (input_dim + 2 * position_dim), filters)

    def forward(self, words: Tensor, contexts: Contexts) -> Tensor:
        head = self._embed_distances(self.head_positions, contexts.head_distances)
        tail = self._embed_distances(self.tail_positions, contexts.tail_distances)
        tokens = to_autocast_dtype(torch.cat([words, head, tail], 1))

        gap, lengths = self.window - 1, contexts.lengths.numpy()
        offsets = lengths_to_offsets(lengths + gap)  # of each sentence's windows
        count = int(offsets[-1])
        positions = to_device(concatenate_ranges(offsets[:-1] + gap, lengths), words.device)
        # oneDNN compiles and caches a kernel for each shape, so sizes are rounded up by at most 6%.
        row_count = count + -count % 2 ** max(count.bit_length() - 5, 4) + gap
        padded = tokens.new_zeros(row_count, tokens.shape[1]).index_copy_(0, positions, tokens)

        segment_lengths = (contexts.segment_lengths + torch.tensor([0, 0, gap])).ravel()
        segments = Segments.from_lengths(segment_lengths, words.device)
        pooled = convolve_and_pool(padded, self.convolution.weight, segments)  # Eq. 2 and 3
        is_nonempty = to_device(segment_lengths[:, None] > 0, words.device)
        return pooled.addcmul(is_nonempty, self.convolution.bias).view(-1, self.output_dim).tanh_()

    def _embed_distances(self, table: Tensor, distances: Tensor) -> Tensor:
        indices = distances.clip(-self.max_distance, self.max_distance) + self.max_distance
        return table.index_select(0, to_device(indices, table.device))


@SentenceEncoder.register("allennlp")
class AllenNlpSentenceEncoder(AllenNlpEncoder, SentenceEncoder):
    """Stock AllenNLP encoders over the sentence."""

    ENTITY_COUNT = 2

    def forward(self, words: Tensor, contexts: Contexts) -> Tensor:
        distances = [contexts.head_distances, contexts.tail_distances]
        return self.encode(words, contexts.lengths, distances)


class BagSelector(nn.Module, Component, namespace="bag_selectors"):
    """`forward(sentences, logits, bags)` aggregates sentences into bags, without any label.

    It takes (sentences, input_dim) vectors and (sentences, classes) logits. It returns
    (bags, classes) log scores, and the (sentences, classes) weight of each sentence in them.
    The constructor may declare `input_dim` and `class_count`.
    """


@BagSelector.register("at_least_one")
class AtLeastOne(BagSelector):
    """A relation's score is its maximum over the bag's sentences."""

    def forward(self, sentences: Tensor, logits: Tensor, bags: Segments) -> tuple[Tensor, Tensor]:
        log_probs = logits.log_softmax(1)
        maxima = bags.max(log_probs)
        is_max = (log_probs == bags.broadcast_to_rows(maxima)).float()
        return maxima, is_max / bags.broadcast_to_rows(bags.sum(is_max))


@BagSelector.register("relation_attention")
class RelationAttention(BagSelector):
    """A query per relation (Lin et al. 2016). Each relation is scored under its own query."""

    def __init__(self, input_dim: int, class_count: int) -> None:
        super().__init__()
        self.diagonal = nn.Parameter(torch.ones(input_dim))
        self.queries = nn.Parameter(nn.init.xavier_uniform_(torch.empty(input_dim, class_count)))

    def compute_weights(self, sentences: Tensor, bags: Segments) -> Tensor:
        """Eq. 4: (sentences, queries)."""
        return bags.softmax(sentences @ (self.diagonal.unsqueeze(1) * self.queries))

    def forward(self, sentences: Tensor, logits: Tensor, bags: Segments) -> tuple[Tensor, Tensor]:
        weights = self.compute_weights(sentences, bags)
        log_normalizers = []
        for chunk in weights.split(max(1, _MAX_ELEMENTS_PER_CHUNK // logits.numel()), dim=1):
            weighted = chunk.unsqueeze(2) * logits.unsqueeze(1)  # (sentences, queries, classes)
            bag_logits = bags.sum(weighted.flatten(1)).unflatten(1, weighted.shape[1:])
            log_normalizers.append(bag_logits.logsumexp(2))
        return bags.sum(weights * logits) - torch.cat(log_normalizers, 1), weights


@BagSelector.register("shared_attention")
class SharedAttention(RelationAttention):
    """Selective attention with one query for all relations, as in the authors' code."""

    def __init__(self, input_dim: int) -> None:
        super().__init__(input_dim, class_count=1)

    def forward(self, sentences: Tensor, logits: Tensor, bags: Segments) -> tuple[Tensor, Tensor]:
        weights = self.compute_weights(sentences, bags)
        # The classifier is linear and the weights sum to 1, so logits can be averaged directly.
        return bags.sum(weights * logits).log_softmax(1), weights.expand_as(logits)
