from types import SimpleNamespace

import numpy as np
import torch

from relabel_plugin.nn.network import Prediction
from relabel_plugin.relabeling.labels import LabelTable
from relabel_plugin.relabeling.relabeler import TrainingContext


def make_training_context(
    given, classes, epochs=1, steps_per_epoch=1, known=None, verified=(), rate=6e-4
):
    """Labels are letters, so "ab" is an example with two candidates."""
    known, rows = known or given, np.arange(len(given))
    corpus = SimpleNamespace(
        label_sets=[*given, *known],
        candidate_set_ids=rows,
        known_set_ids=rows + len(given),
        verified=np.isin(rows, verified),
    )
    table = LabelTable(corpus, list(classes), torch.device("cpu"))
    return TrainingContext(
        table, torch.tensor(rows), list(classes), "n", epochs, steps_per_epoch, rate, rows.copy
    )


def make_prediction(probs):
    log_probs = torch.as_tensor(probs).log()
    return Prediction(log_probs, log_probs)


def run_relabeler(relabeler, context, probs):
    """Visit every row in the first step of each epoch, and let the other steps pass."""
    relabeler.start(context)
    for _ in range(context.epoch_count):
        relabeler.update_state(make_prediction(probs), context.label_table[context.train_indices])
        relabeler.steps += context.steps_per_epoch
        relabeler.finish_epoch()
    return "".join(context.classes[label] for label in relabeler.labels)
