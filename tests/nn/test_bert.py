import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel

from relabel_plugin.nn.bert import Bert, is_plain_bert
from relabel_plugin.nn.padding import Padding
from tests.nn.helpers import assert_same_with_gradients

SIZES = {"vocab_size": 20, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}


@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta"])
def test_unpadded_encoding_equals_each_sequence_alone(model_type):
    config = AutoConfig.for_model(model_type, num_hidden_layers=2, initializer_range=0.5, **SIZES)
    encoder = AutoModel.from_config(config, add_pooling_layer=False).eval()
    lengths = np.array([3, 70, 1, 4, 2, 5, 9])  # two buckets
    input_ids = torch.randint(2, 20, (lengths.sum(),))
    bert = Bert(config.to_dict()).eval()
    assert list(dict(bert.named_parameters())) == list(dict(encoder.named_parameters()))
    bert.load_state_dict(encoder.state_dict(keep_vars=True), assign=True)
    positions = torch.cat([torch.arange(length) for length in lengths])
    padding = Padding.from_lengths(lengths, input_ids.device, call_cost=200, multiple=4)
    layers = bert(bert.get_input_embeddings()(input_ids), positions, padding, torch.stack)
    expected = [
        torch.cat(encoder(ids[None], output_hidden_states=True).hidden_states)
        for ids in input_ids.split(lengths.tolist())
    ]
    actual = layers[:, : len(input_ids)]
    assert is_plain_bert(config.to_dict())
    assert_same_with_gradients(actual, torch.cat(expected, 1), list(encoder.parameters()))


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("distilbert", {}),
        ("bert", {"position_embedding_type": "relative_key"}),
        ("bert", {"hidden_act": "relu"}),
    ],
)
def test_other_architectures_are_not_plain_bert(model_type, options):
    assert not is_plain_bert(AutoConfig.for_model(model_type, **options).to_dict())
