"""Transformer typing against one padded passage per mention, in CPU time on one thread.

`python benchmarks/transformer_typing.py CORPUS`. The baseline is the usual Hugging Face loop: each
mention's sentence is padded to the batch's longest, and a linear layer classifies the span's mean.
Both sides train the same encoder weights with fused AdamW. Their batches alternate, and the
faster of the baseline's two attention kernels counts.
"""

import argparse
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import MINILM, PRECISIONS, print_row
from transformers import AutoModel, AutoTokenizer

from relabel_plugin.cli.process import configure_process
from relabel_plugin.corpus.base import Split
from relabel_plugin.nn.network import Network
from relabel_plugin.nn.precision import make_autocast
from relabel_plugin.nn.registry import Factory
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.workflows.configs import evaluate_config

BATCH_SIZE = 32
MENTIONS_PER_PREDICTION = 256


class PaddedBaseline(torch.nn.Module):
    def __init__(self, name, class_count, precision, attention):
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
        self.encoder = AutoModel.from_pretrained(
            name, add_pooling_layer=False, attn_implementation=attention
        )
        self.encoder.get_input_embeddings().requires_grad_(False)
        self.classifier = torch.nn.Linear(self.encoder.config.hidden_size, class_count)
        self.precision = precision

    def forward(self, corpus, indices):
        sentences = [corpus.sentences.get_tokens(i) for i in corpus.sentence_indices[indices]]
        options = {"padding": True, "truncation": True, "return_tensors": "pt"}
        inputs = self.tokenizer(sentences, is_split_into_words=True, **options)
        word_ids = np.array([inputs.word_ids(i) for i in range(len(indices))], float)
        starts, ends = corpus.spans[indices].T[:, :, None]
        mask = torch.from_numpy((starts <= word_ids) & (word_ids < ends)).unsqueeze(2)
        with make_autocast(self.precision if self.training else "float32", self.encoder.device):
            states = self.encoder(**inputs).last_hidden_state
        return self.classifier((states * mask).sum(1) / mask.sum(1).clamp(min=1)).log_softmax(1)


def measure_precision(options, corpus, precision):
    classes, rng = sorted(corpus.count_labels()), np.random.default_rng(0)
    config = evaluate_config("typing", {"transformer": options.model, "precision": precision})
    with tempfile.TemporaryDirectory() as directory:
        factory = Factory.from_config(Network, config["model"], "model")
        network = factory.build(classes=classes, directory=Path(directory), training_words={})
    baselines = [
        PaddedBaseline(options.model, len(classes), precision, a) for a in ("eager", "sdpa")
    ]
    group_ids = network.get_batch_group_ids(Split(corpus, np.arange(len(corpus))))
    groups, group_indices = np.unique(group_ids, return_inverse=True)
    order = rng.permutation(len(groups))[group_indices].argsort(kind="stable")
    sides = [
        *((baseline, partial(baseline, corpus), BATCH_SIZE) for baseline in baselines),
        (
            network,
            lambda indices: network.predict(corpus, indices).log_probs,
            MENTIONS_PER_PREDICTION,
        ),
    ]
    optimizers = [torch.optim.AdamW(side[0].parameters(), 1e-5, fused=True) for side in sides]
    seconds = Counter()
    for step in range(options.steps + 1):  # step 0 is not counted
        # The baseline gets the same mentions, whose repeated sentences reduce its padding.
        indices = order[step * BATCH_SIZE :][:BATCH_SIZE]
        targets = torch.tensor([classes.index(corpus.get_candidates(i)[0]) for i in indices])
        for (model, predict, _), optimizer in zip(sides, optimizers, strict=True):
            start = time.process_time()
            model.train().zero_grad()
            torch.nn.functional.nll_loss(predict(indices), targets).backward()
            optimizer.step()
            seconds["training", model] += (time.process_time() - start) * (step > 0)
    for indices in np.split(order[: 3 * MENTIONS_PER_PREDICTION], 3):
        for model, predict, batch_size in sides:
            start = time.process_time()
            model.eval()
            with torch.no_grad():
                for batch in np.split(indices, len(indices) // batch_size):
                    predict(batch)
            seconds["prediction", model] += time.process_time() - start
    for work in ("training", "prediction"):
        theirs, ours = min(seconds[work, b] for b in baselines), seconds[work, network]
        print_row(work, precision if work == "training" else "float32", theirs, ours, theirs / ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a typing corpus with at least 800 mentions")
    parser.add_argument("--model", default=MINILM)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    configure_process()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    TASKS["typing"].register_components()
    corpus = TASKS["typing"].load_parser_class()().read_corpus(options.corpus)
    print(f"{len(corpus) / len(set(corpus.sentence_indices)):.1f} mentions per sentence")
    print_row("Work", "Precision", "Padded, s", "Ours, s", "Ratio")
    for precision in PRECISIONS:
        measure_precision(options, corpus, precision)


if __name__ == "__main__":
    main()
