from dataclasses import is_dataclass

import numpy as np
import pytest
import torch

import relabel_plugin
from tests.helpers import ROOT


def list_leaves(value):
    if is_dataclass(value):
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in list_leaves(item)]
    return [value]


@pytest.mark.integration
@pytest.mark.parametrize("run_name", ["typing_run", "relation_run", "ner_run"])
def test_collate_returns_only_tensors_and_sizes(request, run_name):
    predictor = relabel_plugin.load(request.getfixturevalue(run_name))
    path = ROOT / "fixtures" / predictor.task.name / "dev.jsonl"
    inputs = predictor.network.collate(
        predictor.task.make_parser({}).read_corpus(path), np.arange(9)
    )
    assert set(map(type, list_leaves(inputs))) <= {torch.Tensor, int, type(None)}
    assert predictor.network(inputs).log_probs.shape == (9, len(predictor.labels))
