"""Times the NFETC authors' network: CHECKOUT ARRAYS UNITS THREADS. Prints JSON.

It runs on Python 3.7 with TensorFlow 1.15, and is given its input as ready-made arrays.
"""

import json
import pickle
import sys
import tempfile
import time
from types import SimpleNamespace

import numpy as np
import tensorflow as tf

checkout, arrays_file, units, threads = sys.argv[1:]
sys.path.insert(0, checkout)

from nfetc import NFETC  # noqa: E402

arrays = dict(np.load(arrays_file))
columns = ("words", "lengths", "mentions", "mention_lengths", "positions", "labels")
rows = list(zip(*(arrays[name] for name in columns)))  # noqa: B905
classes, table = arrays["labels"].shape[1], arrays["vectors"]
settings = SimpleNamespace(
    state_size=int(units),
    hidden_layers=0,
    hidden_size=0,
    wpe_dim=85,
    l2_reg_lambda=0.0,
    lr=2e-4,
    dense_keep_prob=0.7,
    rnn_keep_prob=0.9,
    batch_size=512,
    num_epochs=1,
    alpha=0.4,
)
with tempfile.NamedTemporaryFile() as types:
    pickle.dump(({n: n for n in range(classes)}, {n: [] for n in range(classes)}), types)
    types.flush()
    positions = np.random.rand(61, 85)
    model = NFETC(30, 15, classes, *table.shape, 61, table, positions, types.name, settings)

with tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=int(threads))) as session:
    session.run(tf.global_variables_initializer())
    model.fit(session, rows[:512])  # the first calls build kernels
    model.predict(session, rows[:512])
    start = time.perf_counter()
    model.fit(session, rows)
    trained = time.perf_counter()
    model.predict(session, rows)
print(json.dumps({"epoch": trained - start, "predict": time.perf_counter() - trained}))
