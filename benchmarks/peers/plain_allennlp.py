"""NFETC as one would first write it in AllenNLP, with Instances and packed LSTMs."""

import torch
from allennlp.data import Instance, Token, Vocabulary
from allennlp.data.data_loaders import SimpleDataLoader
from allennlp.data.fields import TensorField, TextField
from allennlp.data.token_indexers import SingleIdTokenIndexer
from allennlp.modules.seq2seq_encoders import LstmSeq2SeqEncoder
from allennlp.modules.seq2vec_encoders import LstmSeq2VecEncoder
from allennlp.nn.util import masked_mean, masked_softmax
from common import measure_time
from torch import nn


class PlainNfetc(nn.Module):
    def __init__(self, words, dim, units, classes):
        super().__init__()
        self.words = nn.Embedding(words, dim).requires_grad_(False)
        self.positions = nn.Embedding(61, 85).requires_grad_(False)
        self.context = LstmSeq2SeqEncoder(dim + 85, units, bidirectional=True)
        self.mention = LstmSeq2VecEncoder(dim, units)
        self.query = nn.Linear(units, 1, bias=False)
        self.drop_in, self.drop_out = nn.Dropout(0.3), nn.Dropout(0.1)
        size = 2 * units + dim
        self.head = nn.Sequential(
            nn.ReLU(), self.drop_in, nn.BatchNorm1d(size), nn.Linear(size, classes)
        )

    def forward(self, context, mention, positions, labels):
        context, mention = context["ids"]["tokens"], mention["ids"]["tokens"]
        inputs = torch.cat([self.words(context), self.positions(positions)], 2)
        states = sum(
            self.drop_out(self.context(self.drop_in(inputs), context > 0)).chunk(2, 2)
        ).tanh()
        weights = masked_softmax(self.query(states).squeeze(2), context > 0)
        name = self.words(mention)
        features = [
            (weights.unsqueeze(2) * states).sum(1),
            self.drop_out(self.mention(self.drop_in(name), mention > 0)),
            masked_mean(name, (mention > 0).unsqueeze(2), 1),
        ]
        log_probs = self.head(torch.cat(features, 1)).log_softmax(1)
        return -log_probs.masked_fill(labels == 0, -1e9).amax(1).mean()


def measure_run(arrays, units):
    """Seconds for an epoch, and for predicting. Building the Instances is not counted."""
    indexers = {"ids": SingleIdTokenIndexer()}

    def make_text_field(ids, length):
        return TextField([Token(str(n)) for n in ids[:length]], indexers)

    instances = [
        Instance(
            {
                "context": make_text_field(arrays["words"][row], length),
                "mention": make_text_field(arrays["mentions"][row], arrays["mention_lengths"][row]),
                "positions": TensorField(arrays["positions"][row, :length]),
                "labels": TensorField(arrays["labels"][row]),
            }
        )
        for row, length in enumerate(arrays["lengths"])
    ]
    vocab = Vocabulary.from_instances(instances)
    loader = SimpleDataLoader(instances, 512, shuffle=True, vocab=vocab)
    dim, classes = arrays["vectors"].shape[1], arrays["labels"].shape[1]
    model = PlainNfetc(vocab.get_vocab_size(), dim, units, classes)
    optimizer, seconds = torch.optim.Adam(model.parameters(), 2e-4), {}
    with measure_time(seconds, "epoch"):
        for batch in loader:
            optimizer.zero_grad()
            model(**batch).backward()
            optimizer.step()
    model.eval()
    with measure_time(seconds, "predict"), torch.no_grad():
        for batch in loader:
            model(**batch)
    return seconds
