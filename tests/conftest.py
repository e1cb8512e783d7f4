import os
import shutil
import sys

import pytest
import torch
from hypothesis import HealthCheck, settings

import relabel_plugin
from tests.helpers import NER_SAMPLE, PROJECT_SAMPLE, train_small

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolate_global_state(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # AllenNLP's commands replace it


@pytest.fixture(scope="session")
def typing_run(tmp_path_factory):
    return train_small("bbn_ar", tmp_path_factory.mktemp("typing") / "run", epochs=6)


@pytest.fixture(scope="session")
def relation_run(tmp_path_factory):
    settings = {"epochs": 6, "relabeler_options": {"warmup_steps": 100}}
    return train_small("nyt_att_soft", tmp_path_factory.mktemp("relations") / "run", **settings)


@pytest.fixture(scope="session")
def ner_run(tmp_path_factory):
    return train_small("ner", tmp_path_factory.mktemp("ner") / "run", epochs=2)


@pytest.fixture(scope="session")
def extraction_runs(tmp_path_factory):
    """A NER run and a relation run, from the sample's table and documents."""
    directory, runs = tmp_path_factory.mktemp("extraction"), {}
    for task in ("ner", "relations"):
        corpus = directory / f"{task}.jsonl"
        relabel_plugin.align(task, NER_SAMPLE / "kb.csv", NER_SAMPLE / "documents", corpus)
        runs[task] = train_small(task, directory / task, train=str(corpus))
    return runs


@pytest.fixture(scope="session")
def built_project(tmp_path_factory):
    """The sample project's directory. A test that changes it must use `project_copy`."""
    path = tmp_path_factory.mktemp("built") / "project"
    inputs = PROJECT_SAMPLE / "kb.csv", PROJECT_SAMPLE / "documents.jsonl"
    relabel_plugin.build(path, *inputs, pretrained="none", verbose=False)
    return path


@pytest.fixture
def project_copy(tmp_path, built_project):
    return shutil.copytree(built_project, tmp_path / "project")


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A one-layer BERT that spells words out letter by letter, and reads 64 subwords at most."""
    from transformers import BertConfig, BertModel, BertTokenizerFast

    directory, letters = tmp_path_factory.mktemp("tiny"), "abcdefghijklmnopqrstuvwxyz"
    subwords = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *letters,
        *(f"##{c}" for c in letters),
    ]
    (directory / "vocab.txt").write_text("\n".join(subwords))
    BertTokenizerFast(directory / "vocab.txt").save_pretrained(directory)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": 64}
    config = BertConfig(len(subwords), num_hidden_layers=1, num_attention_heads=2, **sizes)
    torch.manual_seed(0)  # the weights must not depend on which test comes first
    BertModel(config).save_pretrained(directory)
    return directory


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None
    )
    if chromium is None and "CI" not in os.environ:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A page in headless Chromium. No tab of its context may raise or request anything remote."""
    errors, urls = [], []
    with browser.new_context() as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: urls.append(request.url))
        yield context.new_page()
    assert errors == []
    assert all(url.startswith(("file:", "blob:", "data:", "http://127.0.0.1:")) for url in urls)
