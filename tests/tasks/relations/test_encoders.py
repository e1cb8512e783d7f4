from math import exp

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from relabel_plugin.nn.segments import Segments
from relabel_plugin.tasks.relations.contexts import collate_contexts
from relabel_plugin.tasks.relations.corpus import BagCorpusBuilder
from relabel_plugin.tasks.relations.encoders import (
    AtLeastOne,
    Pcnn,
    RelationAttention,
    SharedAttention,
)
from tests.nn.helpers import (
    DIM,
    assert_same_with_gradients,
    compute_distances,
    make_random_sentences,
)

SENTENCES = torch.tensor([[2.0, 0.0], [0.0, 1.0]])

BAG = Segments(torch.tensor([0, 0]), 1)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def build_bags(sentences):
    builder = BagCorpusBuilder()
    for tokens, (head, tail) in sentences:
        builder.add_record(
            1, {"token": tokens, "h": {"pos": head}, "t": {"pos": tail}, "relation": "r"}
        )
    return builder.build()


def encode_pcnn_naively(encoder, words, head, tail):
    positions = range(len(words))
    to_head = encoder.head_positions[compute_distances(positions, head).clamp(-30, 30) + 30]
    to_tail = encoder.tail_positions[compute_distances(positions, tail).clamp(-30, 30) + 30]
    inputs = torch.cat([words, to_head, to_tail], 1).T
    kernel = encoder.convolution.weight.unflatten(1, (encoder.window, -1)).transpose(1, 2)
    features = F.conv1d(inputs, kernel, encoder.convolution.bias, padding=encoder.window - 1).tanh()
    subwords = features.tensor_split(sorted([head[1], tail[1]]), dim=1)
    return torch.cat([p.max(1).values if p.numel() else torch.zeros(len(p)) for p in subwords])


def test_at_least_one_matches_reference_value():
    log_scores, weights = AtLeastOne()(SENTENCES, SENTENCES, BAG)
    assert log_scores.exp()[0].tolist() == pytest.approx([sigmoid(2), sigmoid(1)])
    assert weights.tolist() == [[1, 0], [0, 1]]


def test_shared_attention_matches_reference_value():
    selector = SharedAttention(2)
    selector.diagonal.data, selector.queries.data = torch.tensor([0.5, 2.0]), torch.ones(2, 1)
    log_scores, weights = selector(SENTENCES, SENTENCES, BAG)
    first = sigmoid(1 - 2)
    assert weights[:, 0].tolist() == pytest.approx([first, 1 - first])
    assert log_scores.exp()[0, 0].item() == pytest.approx(sigmoid(2 * first - (1 - first)))


def test_relation_attention_matches_reference_value():
    selector = RelationAttention(2, class_count=2)
    selector.queries.data = torch.eye(2)
    log_scores, _ = selector(SENTENCES, SENTENCES, BAG)
    a, b = sigmoid(2), sigmoid(-1)  # the first sentence's weight under each query
    expected = [sigmoid(2 * a - (1 - a)), sigmoid((1 - b) - 2 * b)]
    assert log_scores.exp()[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("window", [1, 3, 4])
def test_pcnn_matches_naive_version(window):
    encoder, sentences = Pcnn(DIM, filters=7, window=window), list(make_random_sentences(60, 2))
    torch.nn.init.normal_(encoder.convolution.bias)
    corpus, table = build_bags(sentences), torch.randn(40, DIM, requires_grad=True)
    batch, contexts = collate_contexts(corpus, np.arange(len(sentences)), max_length=200)
    fast = encoder(table[batch.word_ids], contexts)
    index = corpus.sentences.words.index
    expected = [
        encode_pcnn_naively(encoder, table[list(map(index, t))], *spans) for t, spans in sentences
    ]
    assert_same_with_gradients(fast, torch.stack(expected), [table, *encoder.parameters()])
    with torch.no_grad():
        torch.testing.assert_close(encoder(table[batch.word_ids], contexts), fast)


def test_contexts_keep_both_entities_of_long_sentence():
    corpus = build_bags([([str(n) for n in range(1000)], [(900, 902), (5, 6)])])
    batch, contexts = collate_contexts(corpus, np.array([0]), max_length=8)
    kept = [corpus.sentences.words[n] for n in batch.word_ids]
    assert kept == "3 4 5 6 7 898 899 900 901 902 903".split()
    assert contexts.segment_lengths.tolist() == [[3, 6, 2]]
