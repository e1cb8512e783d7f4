import numpy as np
import torch

from relabel_plugin.corpus.base import Split
from relabel_plugin.nn.network import Network
from relabel_plugin.nn.registry import Factory
from relabel_plugin.tasks.entity_typing.formats import TypingParser
from relabel_plugin.tasks.entity_typing.windows import collate_windows, make_shared_passages
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.training.loader import BatchLoader
from tests.helpers import make_typing_record, write_jsonl


def make_corpus(directory, lengths):
    """Each sentence is repeated on three lines, with one mention each."""
    rng, records = np.random.default_rng(0), []
    for length in lengths:
        sentence = " ".join(rng.choice(list("abcdefgh"), length))
        for start in rng.integers(0, length, 3).tolist():
            end = min(start + int(rng.integers(1, 40)), length)
            records.append(make_typing_record(sentence, start, end, "xy"[start % 2]))
    return TypingParser().read_corpus(write_jsonl(directory / "corpus", records))


def test_shared_passages_contain_every_window(tmp_path):
    corpus = make_corpus(tmp_path, [*range(1, 400, 7)])
    indices = np.random.default_rng(0).permutation(len(corpus))
    window_batch, windows = collate_windows(corpus, indices, 10, 9, 30)
    batch, token_indices = make_shared_passages(corpus, indices, windows, 30)
    assert batch.word_ids[token_indices].tolist() == window_batch.word_ids.tolist()
    assert batch.lengths.max() == 124


def test_sentence_is_embedded_once_and_mentions_stay_independent(tmp_path, tiny_encoder):
    TASKS["typing"].register_components()
    config = {
        "type": "nfetc",
        "embedder": {"type": "transformer", "pretrained_file": str(tiny_encoder)},
        "encoders": ["mention_average"],
        "mlp": {"hidden_sizes": []},
        "share_sentences": True,
    }
    factory, corpus = Factory.from_config(Network, config, "model"), make_corpus(tmp_path, [9, 20])
    network = factory.build(classes=["x", "y"], directory=tmp_path, training_words={}).eval()
    torch.nn.init.normal_(network.embedder.roles)
    batches = []
    network.embedder.register_forward_pre_hook(lambda _, inputs: batches.extend(inputs))
    together = network.predict(corpus, np.arange(6)).log_probs
    assert len(batches[0].word_offsets) == 9 + 20
    alone = [network.predict(corpus, np.array([index])).log_probs for index in range(6)]
    torch.testing.assert_close(together, torch.cat(alone))

    corpus = make_corpus(tmp_path, range(10, 30))
    loader = BatchLoader(split := Split(corpus, np.arange(60)), 6, shuffle=True)
    loader.group_ids, loader._classes = network.get_batch_group_ids(split), network.classes
    order = np.concatenate([inputs["batch"].local_indices for inputs in loader])
    assert order.tolist() != sorted(order) == list(range(60))
    assert np.ptp(order.reshape(20, 3) // 3, axis=1).max() == 0
