"""Times OpenNRE's bag attention: CHECKOUT TRAIN DEV TEST EMBEDDER BATCH_SIZE. Prints JSON.

EMBEDDER is an .npz file of word vectors for the PCNN, or the name of a BERT model.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict

import numpy as np

checkout, train, dev, test, embedder, batch_size = sys.argv[1:]
sys.path.insert(0, checkout)
np.int, np.float = int, float  # it uses NumPy's old aliases

import opennre  # noqa: E402
from opennre.framework.data_loader import BagRELoader  # noqa: E402

if embedder.endswith(".npz"):
    with np.load(embedder) as stored:
        word_ids = {word: number for number, word in enumerate(stored["words"].tolist())}
        encoder = opennre.encoder.PCNNEncoder(word_ids, word2vec=stored["vectors"], dropout=0.5)
else:
    encoder = opennre.encoder.BERTEncoder(128, embedder)  # the length in its example
    encoder.hidden_size = encoder.bert.config.hidden_size  # it assumes 768
    encoder.bert.get_input_embeddings().requires_grad_(False)  # as ours
labels = {"NA": 0}
for path in (train, dev, test):
    with open(path) as lines:
        for line in lines:
            labels.setdefault(json.loads(line)["relation"], len(labels))

model = opennre.model.BagAttention(encoder, len(labels), labels)
with tempfile.NamedTemporaryFile() as checkpoint:
    run = opennre.framework.BagRE(
        model, train, dev, None, checkpoint.name, int(batch_size), 1, 1e-3, 0, "adam"
    )
    run.val_loader.dataset.eval = lambda scores: defaultdict(float)  # they fail on a small file
    start = time.perf_counter()
    run.train_model()
    trained = time.perf_counter()
loader = BagRELoader(test, labels, encoder.tokenize, int(batch_size), False, entpair_as_bag=True)
loader.dataset.eval = lambda scores: None  # scoring only, without its metrics
run.eval_model(loader)
print(json.dumps({"epoch": trained - start, "predict": time.perf_counter() - trained}))
