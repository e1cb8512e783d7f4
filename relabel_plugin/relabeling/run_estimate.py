"""Writing a run's label estimate: before training, or when a review first needs it."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.disk_array import DiskArray
from relabel_plugin.nn.determinism import use_host_seed
from relabel_plugin.nn.embedders import WordEmbedder
from relabel_plugin.nn.feature_extractor import FeatureExtractor
from relabel_plugin.nn.network import Network
from relabel_plugin.relabeling.estimation import LabelEstimator
from relabel_plugin.relabeling.labels import EXAMPLES_PER_CHUNK, LabelTable
from relabel_plugin.runs.run_directory import RunDirectory

logger = logging.getLogger(__name__)

GetFeatures = Callable[[IntArray], Tensor]

_FEATURE_DIM = 512  # for a network that has no fixed features of its own
_EMBEDDING_DIM = 256


@contextmanager
def open_example_features(
    network: Network, corpus: Corpus, run: RunDirectory
) -> Iterator[GetFeatures]:
    """Yields the examples' fixed features by index. The leading ones are stored as embeddings."""
    extractor = getattr(network, "features", None)
    is_temporary = extractor is None
    if extractor is None:
        extractor = FeatureExtractor(network, _FEATURE_DIM)
        extractor.build_caches([corpus], run.feature_cache_directory)
    get_features = partial(extractor.get_example_features, corpus)
    dim = min(_EMBEDDING_DIM, extractor.dim)
    chunks = torch.arange(len(corpus)).split(EXAMPLES_PER_CHUNK)
    embeddings = (get_features(indices.numpy())[:, :dim].numpy() for indices in chunks)
    DiskArray.from_chunks(run.embeddings_path, (len(corpus), dim), embeddings)
    yield get_features
    if is_temporary:
        shutil.rmtree(run.feature_cache_directory, ignore_errors=True)


def write_label_estimate(
    corpus: Corpus,
    classes: list[str],
    get_features: GetFeatures,
    train_indices: IntArray,
    round_count: int,
    run: RunDirectory,
) -> None:
    logger.info("Estimating the label noise")
    table = LabelTable(corpus, classes, torch.device("cpu"))
    group_ids = corpus.get_link_ids(), corpus.get_fold_group_ids()
    estimator = LabelEstimator(table, get_features, *group_ids)
    estimator.fit(train_indices, round_count)
    estimator.write_estimate(run)


def can_estimate_from_archive(network: Network) -> bool:
    """Whether its archive keeps the initial embedder, and loads without a user's package."""
    classes = {*type(network).__bases__, *map(type, list(network.modules())[1:])}
    packages = {module_class.__module__.partition(".")[0] for module_class in classes}
    has_lexicon = type(network.embedder) is WordEmbedder and not hasattr(network, "features")
    return has_lexicon and packages <= {"relabel_plugin", "torch"}


def write_deferred_estimate(network: Network, corpus: Corpus, run: RunDirectory) -> None:
    """`network` is loaded from the archive of `run`. Its word vectors are reset."""
    assert isinstance(network.embedder, WordEmbedder)
    network.embedder.trained = None  # the labels have influenced these vectors
    network.eval()
    with open_example_features(network, corpus, run) as get_features, use_host_seed(0):
        indices = np.arange(len(corpus))
        write_label_estimate(corpus, network.classes, get_features, indices, 1, run)
