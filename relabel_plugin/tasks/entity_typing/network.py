"""The network for entity typing."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Split
from relabel_plugin.corpus.mentions import MentionCorpus
from relabel_plugin.errors import InputError
from relabel_plugin.formats.hierarchy import build_hierarchy_matrix
from relabel_plugin.nn.embedders import Embedder, WordEmbedder
from relabel_plugin.nn.feature_cache import Passages, PooledEncoder
from relabel_plugin.nn.layers import TokenDropout, make_xavier_linear
from relabel_plugin.nn.network import MIN_PROBABILITY, Network, Prediction
from relabel_plugin.nn.registry import Factory
from relabel_plugin.nn.segments import to_device
from relabel_plugin.tasks.entity_typing.backoff import (
    BACKOFF_THRESHOLDS,
    DEFAULT_THRESHOLD,
    TypeTree,
)
from relabel_plugin.tasks.entity_typing.encoders import MentionEncoder, Mlp
from relabel_plugin.tasks.entity_typing.windows import (
    Windows,
    collate_windows,
    get_block_ids,
    make_shared_passages,
)


class WindowInputs(NamedTuple):
    words: Any  # the embedder's input
    windows: Windows
    token_indices: Tensor | None = None  # of the windows' tokens, if `words` are shared passages


@Network.register("nfetc")
@Network.register("pooled_typing", backoff=True)
class TypingNetwork(Network):
    """Predicts one type per mention. Registered as "nfetc" and, with `backoff`, as "pooled_typing".

    encoder: a perceptron on pooled features, which are cached unless the embedder is fine-tuned.
    encoders, mlp: in its place, NFETC (Xu and Barbosa 2018). Each encodes the mention or its
        context, and `mlp` reads their concatenated outputs.
    hierarchy_weight: alpha, the fraction of an ancestor's probability that is added to a type.
    hierarchical_prediction: predict from those adjusted scores, as plain NFETC does.
    left_context, right_context, max_length: the window of `encoders` around a mention, in tokens.
    mixed_prediction: on a CPU, predict in the training `precision`, which speeds up large LSTMs.
    backoff: predict the deepest type that holds a threshold of the probability, in place of the
        most probable type. A dev set with correct labels selects the threshold.
    share_sentences: embed each sentence once for all its mentions, without entity markers, and
        train on a sentence's mentions in one batch. It speeds up a contextual embedder.
    passage_sizes, neighbor_count: the window of the pooled features, and their near context.
    """

    TASK_NAME = "typing"
    threshold_index: Tensor
    hierarchy_matrix: Tensor | None

    def __init__(
        self,
        classes: list[str],
        directory: Path,
        training_words: dict[str, int] | None,
        embedder: Factory[Embedder],
        encoder: Factory[PooledEncoder] | None = None,
        encoders: list[Factory[MentionEncoder]] = [],  # noqa: B006
        mlp: Factory[Mlp] | None = None,
        hierarchy_weight: float = 0.0,
        hierarchical_prediction: bool = False,
        left_context: int = 10,
        right_context: int = 9,
        max_length: int = 30,
        masking: TokenDropout | None = None,
        precision: str = "auto",
        mixed_prediction: bool = False,
        backoff: bool = False,
        share_sentences: bool = False,
        passage_sizes: tuple[int, int, int] = (40, 40, 100),
        neighbor_count: int = 4,
    ) -> None:
        if max_length <= left_context:
            raise InputError(
                f"model.max_length ({max_length}) must be greater than "
                f"model.left_context ({left_context})"
            )
        words = embedder.build(directory=directory, training_words=training_words)
        super().__init__(classes, words, masking, precision, mixed_prediction)
        if encoder and not (encoders or mlp):
            self.encoder = encoder.build()
            self.use_passage_features(self.encoder.feature_dim, directory)
            output_dim = self.encoder.output_dim
        elif encoders and mlp and not encoder:
            modules = [factory.build(input_dim=words.output_dim) for factory in encoders]
            self.encoders = nn.ModuleList(modules)
            self.mlp = mlp.build(input_dim=sum(module.output_dim for module in modules))
            output_dim = self.mlp.output_dim
        else:
            raise InputError("model requires either encoder, or both encoders and mlp")
        self.classifier = make_xavier_linear(output_dim, len(classes))
        matrix = None
        if hierarchy_weight:
            matrix = torch.from_numpy(build_hierarchy_matrix(classes, hierarchy_weight))
        self.register_buffer("hierarchy_matrix", matrix, persistent=False)
        self._tree = TypeTree(classes)
        self._thresholds = BACKOFF_THRESHOLDS if backoff and not self._tree.is_flat else (None,)
        default_index = self._thresholds.index(DEFAULT_THRESHOLD) if self._thresholds[1:] else 0
        self.register_buffer("threshold_index", torch.tensor(default_index), persistent=backoff)
        self._hierarchical_prediction = hierarchical_prediction
        self._window_sizes = (left_context, right_context, max_length)
        self._share_sentences = share_sentences
        self._passage_sizes, self._neighbor_count = passage_sizes, neighbor_count

    def collate(self, corpus: MentionCorpus, example_indices: IntArray) -> Any:
        if self.features:
            return self.features.collate(corpus, example_indices)
        batch, windows = collate_windows(corpus, example_indices, *self._window_sizes)
        if not self._share_sentences:
            is_lookup = type(self.embedder) is WordEmbedder  # a subclass may add context
            if is_lookup and not self.training:
                windows.static_word_ids = torch.from_numpy(batch.word_ids)
            return WindowInputs(self.embedder.collate(self.mask_tokens(batch)), windows)
        batch, rows = make_shared_passages(corpus, example_indices, windows, self._window_sizes[2])
        self.mask_tokens(batch)
        batch.entity_marker_ids[:] = 0  # or a prediction would depend on the other mentions
        return WindowInputs(self.embedder.collate(batch), windows, to_device(rows, self.device))

    def forward(self, inputs: Any) -> Prediction:
        with self.make_autocast():
            if self.features:
                hidden = self.encoder(self.features(inputs))
            else:
                words = self.embedder(inputs.words)  # (tokens, embedding_dim)
                if inputs.token_indices is not None:
                    words = words.index_select(0, inputs.token_indices)
                hidden = self.mlp(torch.cat([f(words, inputs.windows) for f in self.encoders], 1))
        log_probs = self.classifier(hidden).log_softmax(1)  # Eq. 1
        if self.features and self.hierarchy_matrix is None:
            return Prediction(log_probs, log_probs, features=hidden)
        log_scores = compute_hierarchical_scores(log_probs, self.hierarchy_matrix)
        return Prediction(log_scores, log_probs, features=hidden)

    def get_passages(self, corpus: MentionCorpus, passage_indices: IntArray) -> Passages:
        """The segments are the mention, its left and right neighbors, and the whole window."""
        batch, windows = collate_windows(corpus, passage_indices, *self._passage_sizes)
        distances = windows.distances.numpy()
        is_near = abs(distances) <= self._neighbor_count
        masks = [distances == 0, is_near & (distances < 0), is_near & (distances > 0)]
        return Passages(batch, np.stack([*masks, np.ones_like(is_near)]))

    def get_batch_group_ids(self, split: Split) -> IntArray | None:
        assert isinstance(split.corpus, MentionCorpus)
        return get_block_ids(split.corpus, split.example_indices) if self._share_sentences else None

    def compute_ranking_scores(self, prediction: Prediction) -> Tensor:
        """(mentions, classes): the log scores whose argmax is the predicted type."""
        threshold = self._thresholds[int(self.threshold_index)]
        return self._tree.merge_subtypes(self._get_type_scores(prediction), threshold)

    def select_types(self, prediction: Prediction) -> Tensor:
        """(mentions, thresholds): the predicted class at each backoff threshold."""
        scores = self._get_type_scores(prediction)
        merged = (self._tree.merge_subtypes(scores, threshold) for threshold in self._thresholds)
        return torch.stack([values.argmax(1) for values in merged], 1)

    def _get_type_scores(self, prediction: Prediction) -> Tensor:
        return prediction.log_scores if self._hierarchical_prediction else prediction.log_probs


def compute_hierarchical_scores(log_probs: Tensor, hierarchy_matrix: Tensor | None) -> Tensor:
    """log q, where q adds to each type a fraction of its ancestors' mass, without normalizing."""
    probs = log_probs.exp()
    scores = probs if hierarchy_matrix is None else probs @ hierarchy_matrix
    return scores.clamp(MIN_PROBABILITY, 1).log()
