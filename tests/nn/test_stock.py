import shutil
import subprocess
import sys

import pytest
import torch
from allennlp.predictors import Predictor
from transformers import AutoModel, AutoTokenizer

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.nn.stock import AllenNlpEmbedder
from relabel_plugin.tasks.entity_typing.encoders import AllenNlpMentionEncoder
from tests.helpers import RELATION_SAMPLE, TYPING_SAMPLE, read_jsonl, read_metrics, train_small
from tests.nn.test_transformer import embed

RNN = {"hidden_size": 4}
STACKED = {"hidden_size": 4, "num_layers": 2}
SEQ2SEQ_ENCODERS = [
    "pass_through",
    *({"type": name, **RNN, "bidirectional": True} for name in ("gru", "lstm", "rnn")),
    {"type": "augmented_lstm", **RNN},
    *({"type": name, **STACKED} for name in ("alternating_lstm", "stacked_bidirectional_lstm")),
    {"type": "pytorch_transformer", "num_layers": 1, "num_attention_heads": 2},
    {"type": "gated-cnn-encoder", "layers": [[[2, 6]]]},
    {"type": "compose", "encoders": ["pass_through", {"type": "gru", **RNN}]},
    {
        "type": "feedforward",
        "feedforward": {"num_layers": 1, "hidden_dims": 3, "activations": "relu"},
    },
]
SEQ2VEC_ENCODERS = [
    "boe",
    "cls_pooler",
    {"type": "cnn", "num_filters": 2, "ngram_filter_sizes": [2, 9]},
    {"type": "lstm", **RNN, "input_size": 6, "bidirectional": True},
    {"type": "stacked_bidirectional_lstm", **STACKED},
]
CHARACTERS = {
    "type": "character_encoding",
    "embedding": {"embedding_dim": 8, "vocab_namespace": "token_characters"},
    "encoder": {"type": "cnn", "embedding_dim": 8, "num_filters": 16, "ngram_filter_sizes": [3]},
}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "arguments",
    [{"seq2seq_encoder": c} for c in SEQ2SEQ_ENCODERS]
    + [{"seq2vec_encoder": c} for c in SEQ2VEC_ENCODERS]
    + [{"seq2seq_encoder": SEQ2SEQ_ENCODERS[1], "seq2vec_encoder": "boe"}],
)
def test_stock_encoder_output_is_independent_of_batch(arguments):
    encoder, lengths = AllenNlpMentionEncoder(6, **arguments).eval(), torch.tensor([3, 11, 1])
    words, distances = torch.randn(15, 6), [torch.arange(n) - n // 2 for n in lengths]
    actual = encoder.encode(words, lengths, [torch.cat(distances)])
    assert actual.shape == (3, encoder.output_dim)
    for row, part, values in zip(actual, words.split([3, 11, 1]), distances, strict=True):
        expected = encoder.encode(part, torch.tensor([len(part)]), [values])[0]
        torch.testing.assert_close(row, expected, atol=1e-5, rtol=1e-4)


def test_seq2seq_output_is_mention_mean_and_maximum():
    encoder = AllenNlpMentionEncoder(1, "pass_through")
    encoder.positions.data.zero_()
    words = torch.tensor([[9.0], [1.0], [2.0]])
    assert encoder.encode(words, torch.tensor([3]), [torch.tensor([-1, 0, 0])]).tolist() == [
        [1.5, 9.0]
    ]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"type": "gru", **RNN, "input_size": 5}, "input_size is 5, but its input has dimension 6"),
        ({"type": "gru", **RNN, "hiden": 1}, "Extra parameters.*hiden"),
        ("colorsys.Encoder", "external module"),
        ({"type": "cnn", "conv_layer_activation": "colorsys.f"}, "external module"),
        ({"type": "cnn", "conv_layer_activation": {"_pretrained": {}}}, "external model"),
        ({"type": "bert_pooler", "pretrained_model": "name"}, "external module"),
    ],
)
def test_invalid_stock_encoder_is_rejected(config, message):
    with pytest.raises(InputError, match=message):
        AllenNlpMentionEncoder(6, seq2vec_encoder=config)


def test_stock_transformer_equals_last_layer_subword_means(tmp_path, tiny_encoder):
    config = {"type": "pretrained_transformer_mismatched", "model_name": str(tiny_encoder)}
    embedder = AllenNlpEmbedder(tmp_path, {}, {"token_embedders": {"tokens": config}}).eval()
    encoded = AutoTokenizer.from_pretrained(tiny_encoder)("ab c", return_tensors="pt")
    states = AutoModel.from_pretrained(tiny_encoder)(**encoded).last_hidden_state[0]
    expected = torch.stack([states[1:3].mean(0), states[3]])
    torch.testing.assert_close(embed(embedder, ["ab", "c"], ["defg"])[:2], expected)


def test_stock_vocabulary_counts_training_words(tmp_path):
    config = {"token_embedders": {"tokens": {"embedding_dim": 4}}}
    embedder = AllenNlpEmbedder(tmp_path, {"a": 2, "b": 1}, config, min_count={"tokens": 2})
    frequent, rare, unseen = embed(embedder, ["a", "b"], ["c"]).tolist()
    assert frequent != rare == unseen


@pytest.mark.integration
@pytest.mark.parametrize("task", ["typing", "relations"])
def test_stock_modules_train_and_predict_from_archive_alone(tmp_path, tiny_encoder, task):
    sample, sources = {"typing": TYPING_SAMPLE, "relations": RELATION_SAMPLE}[task], tmp_path / "in"
    transformer = {
        "model_name": str(shutil.copytree(tiny_encoder, sources)),
        "last_layer_only": False,
    }
    (sources / "vectors.txt").write_text("the" + " 0.5" * 16 + "\n")
    token_embedders = {"tokens": {"embedding_dim": 16, "pretrained_file": f"{sources}/vectors.txt"}}
    indexers = {"tokens": {"type": "single_id", "lowercase_tokens": True}}
    encoder = {
        "type": "allennlp",
        "seq2seq_encoder": {"type": "gru", "hidden_size": 16, "bidirectional": True},
    }
    if task == "typing":
        token_embedders["bert"] = {"type": "pretrained_transformer_mismatched", **transformer}
        overrides = {"model.encoders": [encoder]}
    else:
        token_embedders["characters"] = CHARACTERS
        indexers["characters"] = {"type": "characters", "min_padding_length": 3}
        overrides = {"model.encoder": encoder}
    overrides["model.embedder"] = {
        "type": "allennlp",
        "token_indexers": indexers,
        "text_field_embedder": {"token_embedders": token_embedders},
    }
    run = train_small(
        task, tmp_path / "run", overrides, epochs=3, relabeler="none", precision="auto"
    )
    metrics = read_metrics(run)
    assert (
        metrics.get("test_strict_accuracy", metrics.get("test_auc")) > 0.5
    )  # chance is under 0.15
    shutil.rmtree(sources)
    record = read_jsonl(sample / "questions.jsonl")[0]
    expected = Predictor.from_path(run / "model.tar.gz", import_plugins=False).predict_json(record)
    assert relabel_plugin.load(run).predict_records([record], []) == [expected]

    if task == "relations":
        program = (
            "import sys, relabel_plugin as r; sys.modules['allennlp'] = None; r.load(sys.argv[1])"
        )
        process = subprocess.run(
            [sys.executable, "-c", program, run], capture_output=True, text=True
        )
        assert "need the [train] extra" in process.stderr.splitlines()[-1]
