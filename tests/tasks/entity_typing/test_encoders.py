import numpy as np
import pytest
import torch
import torch.nn.functional as F

from relabel_plugin.corpus.mentions import MentionCorpusBuilder
from relabel_plugin.tasks.entity_typing.encoders import BiLstmAttention, MentionAverage, MentionLstm
from relabel_plugin.tasks.entity_typing.windows import collate_windows
from tests.nn.helpers import (
    DIM,
    assert_same_with_gradients,
    compute_distances,
    make_random_sentences,
)


def encode_context_naively(encoder, words, span):
    positions = range(max(0, span[0] - 10), min(len(words), span[1] + 9))[:30]
    inputs = torch.cat(
        [words[list(positions)], encoder.positions[compute_distances(positions, span) + 30]], 1
    )
    backward = encoder.leftward.lstm(inputs.flip(0))[0].flip(0)
    states = (encoder.rightward.lstm(inputs)[0] + backward).tanh()
    return ((states @ encoder.query).softmax(0) * states).sum(0)


def encode_mention_lstm_naively(encoder, words, span):
    return encoder.lstm.lstm(F.pad(words, (0, 0, 1, 1))[span[0] : span[1] + 2][:15])[0][-1]


def encode_average_naively(_, words, span):
    return words[span[0] : span[1]][:13].mean(0)


@pytest.mark.parametrize(
    ("build", "naive"),
    [
        (lambda: BiLstmAttention(DIM, 8, 3, train_positions=True), encode_context_naively),
        (lambda: MentionLstm(DIM, 8), encode_mention_lstm_naively),
        (lambda: BiLstmAttention(DIM, 180, 3, train_positions=True), encode_context_naively),
        (lambda: MentionLstm(DIM, 180), encode_mention_lstm_naively),
        (lambda: MentionAverage(DIM), encode_average_naively),
    ],
)
def test_mention_encoder_matches_naive_version(build, naive):
    encoder, builder = build(), MentionCorpusBuilder()
    sentences = list(make_random_sentences(130, 1))
    for tokens, [(start, end)] in sentences:
        builder.add_record(
            1, {"tokens": tokens, "mentions": [{"start": start, "end": end, "labels": "x"}]}
        )
    corpus, table = builder.build(), torch.randn(40, DIM, requires_grad=True)
    batch, windows = collate_windows(corpus, np.arange(len(corpus)), 10, 9, 30)
    fast = encoder(table[batch.word_ids], windows)
    index = corpus.sentences.words.index
    expected = [
        naive(encoder, table[list(map(index, tokens))], span) for tokens, [span] in sentences
    ]
    assert_same_with_gradients(fast, torch.stack(expected), [table, *encoder.parameters()])
    windows.static_word_ids = torch.from_numpy(batch.word_ids)
    with torch.no_grad():
        predicted = encoder.eval()(table[batch.word_ids], windows)
    torch.testing.assert_close(predicted, torch.stack(expected), atol=1e-5, rtol=1e-4)
