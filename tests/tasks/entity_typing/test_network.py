import numpy as np
import pytest
import torch

from relabel_plugin.nn.embedders import WordEmbedder
from relabel_plugin.nn.network import Network
from relabel_plugin.nn.registry import Factory
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.workflows.configs import evaluate_config
from tests.helpers import TYPING_SAMPLE


class ContextualEmbedder(WordEmbedder):
    def forward(self, batch):
        vectors = super().forward(batch)
        return vectors + 10 * vectors.roll(1, 0)


@pytest.mark.parametrize("embedder_class", [WordEmbedder, ContextualEmbedder])
def test_wide_lstm_predicts_the_same_without_gradients(tmp_path, embedder_class):
    TASKS["typing"].register_components()
    corpus = TASKS["typing"].load_parser_class()().read_corpus(TYPING_SAMPLE / "dev.jsonl")
    config = evaluate_config("bbn_nfetc", {"precision": "float32"})["model"]
    words = dict.fromkeys(corpus.sentences.words, 2)
    network = Factory.from_config(Network, config, "model").build(
        classes=sorted(corpus.count_labels()), directory=tmp_path, training_words=words
    )
    network.embedder = embedder_class(tmp_path, None)
    expected = network.eval().predict(corpus, np.arange(20)).log_probs
    with torch.no_grad():
        torch.testing.assert_close(network.predict(corpus, np.arange(20)).log_probs, expected)
