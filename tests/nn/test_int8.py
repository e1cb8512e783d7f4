import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from transformers import AutoTokenizer, BertConfig, BertModel

import relabel_plugin
from relabel_plugin.nn.int8 import Int8Linear, has_int8, replace_linear_layers
from relabel_plugin.nn.transformer import TransformerEmbedder
from tests.helpers import TYPING_SAMPLE, read_jsonl, train_small
from tests.nn.test_transformer import embed

pytestmark = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs an x86 CPU")

SENTENCES = [["abc", "de"], ["f"], ["ghijk"] * 9, *[["lm", "nop", "q"] * 3] * 30]


@pytest.fixture(scope="module")
def wide_encoder(tmp_path_factory, tiny_encoder):
    directory = tmp_path_factory.mktemp("wide")
    AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(directory)
    sizes = {"hidden_size": 256, "intermediate_size": 320, "num_hidden_layers": 2}
    torch.manual_seed(0)
    config = BertConfig.from_pretrained(tiny_encoder, initializer_range=0.06, **sizes)
    BertModel(config).save_pretrained(directory)
    return str(directory)


def compute_relative_errors(actual, expected):
    return (actual - expected).norm(dim=-1) / expected.norm(dim=-1)


@given(st.lists(st.floats(-6, 6), min_size=1, max_size=5), st.integers(64, 300), st.integers(0, 99))
def test_int8_linear_approximates_rows_of_any_magnitude(exponents, input_dim, seed):
    torch.manual_seed(seed)
    layers = [nn.Linear(input_dim, 48), nn.Linear(input_dim, 17)]
    inputs = torch.randn(len(exponents), input_dim) * 10 ** torch.tensor(exponents)[:, None]
    inputs = torch.cat([inputs, torch.zeros(1, input_dim)])
    expected = torch.cat([layer(inputs) for layer in layers], 1)
    assert compute_relative_errors(Int8Linear(layers)(inputs), expected).max() < 0.025


def test_int8_linear_does_not_saturate():
    layer = nn.Linear(512, 16)
    nn.init.ones_(layer.weight)
    actual = Int8Linear([layer])(torch.tensor([[1.0], [-1.0]]).expand(2, 512))
    torch.testing.assert_close(actual, torch.tensor([[512.0], [-512.0]]) + layer.bias)


def test_replace_linear_layers_keeps_narrow_layers():
    network, inputs = nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 9)), torch.randn(2, 3, 256)
    expected = network(inputs)
    replace_linear_layers(network)
    assert list(map(type, network)) == [Int8Linear, nn.Linear]
    assert compute_relative_errors(network(inputs), expected).max() < 0.04


def test_frozen_encoder_in_int8_is_close_to_float32_and_independent_of_batch(
    tmp_path, wide_encoder
):
    embedder = TransformerEmbedder(tmp_path, {}, wide_encoder, frozen=True).eval()
    expected = embed(embedder, *SENTENCES)
    embedder.allow_int8()
    actual = embed(embedder, *SENTENCES)
    assert 1e-4 < compute_relative_errors(actual, expected).max() < 0.03
    assert actual.equal(torch.cat([embed(embedder, sentence) for sentence in SENTENCES]))
    assert actual.equal(embed(copy.deepcopy(embedder), *SENTENCES))


def test_loaded_encoder_leaves_int8_when_it_is_trained_again(tmp_path, wide_encoder):
    original = TransformerEmbedder(tmp_path, {}, wide_encoder).eval()
    loaded = TransformerEmbedder(tmp_path, None).eval()
    loaded.load_state_dict(original.state_dict())
    for embedder in (original, loaded):
        embedder.allow_int8()
    expected = embed(original, *SENTENCES)
    assert expected.requires_grad
    assert 1e-4 < compute_relative_errors(embed(loaded, *SENTENCES), expected).max() < 0.03
    torch.testing.assert_close(embed(loaded.train().eval(), *SENTENCES), expected)


def test_layer_count_keeps_first_layers_in_stored_encoder(tmp_path, wide_encoder):
    full = TransformerEmbedder(tmp_path / "full", {}, wide_encoder, frozen=True)
    TransformerEmbedder(tmp_path / "short", {}, wide_encoder, frozen=True, layer_count=1)
    stored = TransformerEmbedder(tmp_path / "short", None, frozen=True)
    expected, actual = (embed(embedder, *SENTENCES).chunk(3, 1) for embedder in (full, stored))
    torch.testing.assert_close(actual[2], expected[1])


@pytest.mark.integration
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_archive_predicts_in_int8_unless_precision_is_set(tmp_path, wide_encoder, precision):
    arguments = {"train": TYPING_SAMPLE / "dev.jsonl", "pretrained": wide_encoder, "epochs": 1}
    predictor = relabel_plugin.load(
        train_small("typing", tmp_path, precision=precision, **arguments)
    )
    assert predictor.predict(read_jsonl(TYPING_SAMPLE / "test.jsonl")[0])
    assert bool(predictor.network.embedder.encoder._int8_layers) == (precision == "auto")
