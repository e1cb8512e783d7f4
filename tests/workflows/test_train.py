import logging
import os
import random
import sys
import warnings

import numpy as np
import pytest
import torch

import relabel_plugin
import relabel_plugin.plugin
from tests.helpers import TYPING_SAMPLE, read_jsonl, run_cli


def get_global_state():
    loggers = [logging.getLogger(name) for name in (None, "relabel_plugin")]
    return (
        [(logger.level, logger.handlers[:]) for logger in loggers],
        (
            sys.excepthook,
            sys.stdout,
            sys.stderr,
            sys.path[:],
            dict(os.environ),
            warnings.filters[:],
        ),
        (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        torch.is_grad_enabled(),
    )


@pytest.mark.integration
def test_train_is_repeatable_and_preserves_global_state(tmp_path, capsys):
    options = {"epochs": 1, "verbose": False, "overrides": {"model.mlp.hidden_sizes": [8]}}
    first = relabel_plugin.train("typing", tmp_path / "first", **options)  # imports the libraries
    state = get_global_state()
    second = relabel_plugin.train("typing", tmp_path / "second", **options)
    predictions = relabel_plugin.predict(second, TYPING_SAMPLE / "questions.jsonl")
    assert get_global_state() == state
    assert capsys.readouterr() == ("", "")
    assert predictions == relabel_plugin.predict(first, TYPING_SAMPLE / "questions.jsonl")
    assert read_jsonl(first.label_issues_path) == read_jsonl(second.label_issues_path)
    with pytest.raises(relabel_plugin.InputError, match="other values for numpy_seed") as error:
        relabel_plugin.train("typing", first, recover=True, seed=5, **options)
    assert not isinstance(error.value, SystemExit)


def test_train_without_allennlp_prints_install_commands(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "allennlp", None)
    status, _, stderr = run_cli(capsys, "train", "typing", "-s", "run")
    assert status == 1
    assert [line.partition(" -m ")[2] for line in stderr.splitlines()[1:]] == [
        "pip install 'relabel_plugin[train]'",
        "pip install --no-deps allennlp==2.10.1",
    ]
