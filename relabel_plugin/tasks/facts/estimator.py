"""The label estimate of the `facts` task."""

from relabel_plugin.corpus.base import Corpus
from relabel_plugin.nn.embedders import Embedder, WordEmbedder
from relabel_plugin.relabeling.estimator import NoiseEstimator


class PairEstimator(NoiseEstimator):
    """On static word vectors: a window has hundreds of pairs, too many to encode one by one."""

    def is_deferrable(self) -> bool:
        return True

    def get_embedder(self, corpus: Corpus) -> Embedder:
        words = corpus.sentences.count_words(corpus.get_passage_sentence_indices())
        return WordEmbedder(self.run.feature_cache_directory, words).to(self.network.device)
