"""torch's `meta` device stands in for a GPU: it has shapes and no values."""

import contextlib

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from relabel_plugin.nn import features, network
from relabel_plugin.nn.network import parse_network_config
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import TASKS, make_config_parser
from relabel_plugin.training.configuration import resolve_config
from relabel_plugin.workflows.train import build_config
from tests.helpers import ROOT

aten = torch.ops.aten
SAMPLES = {"facts": "project/test_true", "ner_student": "ner/dev", "ner": "ner/dev"}
SAMPLES |= dict.fromkeys(["typing", "bbn_ar"], "typing/dev")
SAMPLES |= dict.fromkeys(["relations", "nyt_att_soft", "nyt_one"], "relations/dev")


class SingleDeviceCheck(TorchDispatchMode):
    """As in CUDA, only copies, indices and scalars may be on another device."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function is aten._local_scalar_dense.default and arguments[0].is_meta:
            return 8  # the maximum length of a span
        tensors = [x for x in tree_leaves([arguments, options]) if torch.is_tensor(x) and x.dim()]
        if function not in (aten.copy_.default, aten.index.Tensor):
            assert len({tensor.device for tensor in tensors}) <= 1, function
        return function(*arguments, **options or {})


def test_check_rejects_index_on_other_device():
    with SingleDeviceCheck(), pytest.raises(AssertionError, match="index_select"):
        torch.zeros(3, device="meta").index_select(0, torch.arange(2))


@pytest.mark.parametrize(
    ("name", "is_pretrained"),
    [(name, False) for name in SAMPLES if name != "ner_student"]
    + [(name, True) for name in ("typing", "relations", "ner", "ner_student", "facts")],
)
def test_network_keeps_tensors_on_its_device(
    tmp_path, monkeypatch, tiny_encoder, name, is_pretrained
):
    path, run = ROOT / "fixtures" / f"{SAMPLES[name]}.jsonl", RunDirectory(tmp_path)
    arguments = {"train": path, "pretrained": tiny_encoder if is_pretrained else "none"}
    config = resolve_config(build_config(name, arguments, {}))
    for task in TASKS.values():
        task.register_components()
    corpus = make_config_parser(config).read_corpus(path)
    model = parse_network_config(config["model"], run).build(
        classes=sorted({*corpus.count_labels(), "O", "NA"}),
        directory=run.embedder_directory,
        training_words=dict.fromkeys(corpus.sentences.words, 2),
    )
    model.fit_corpus(corpus)
    if model.features:
        model.features.add_corpora([corpus], run.feature_cache_directory)
        model.features.clear()
    for module in (network, features):  # `meta` has no autocast
        monkeypatch.setattr(module, "make_autocast", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    model.to("meta")
    with SingleDeviceCheck():
        model(model.train().collate(corpus, np.arange(8))).log_scores.sum().backward()
        prediction = model(model.eval().collate(corpus, np.arange(8)))
    assert prediction.log_probs.is_meta and prediction.log_probs.shape == (8, len(model.classes))
