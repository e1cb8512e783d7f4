import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

import relabel_plugin
from relabel_plugin.corpus.arrays import SentencesBuilder, TokenBatch
from relabel_plugin.nn.transformer import TransformerEmbedder
from tests.helpers import RELATION_SAMPLE, TYPING_SAMPLE, read_jsonl, read_metrics, train_small

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def embed(embedder, *sentences):
    return embedder(embedder.collate(make_token_batch(*sentences)))


def make_token_batch(*sentences):
    builder = SentencesBuilder()
    for tokens in sentences:
        builder.add_sentence(tokens)
    corpus = builder.build()
    return TokenBatch(corpus, corpus.word_ids, corpus.lengths, np.zeros(len(corpus.word_ids), int))


@pytest.mark.integration
def test_word_vectors_are_subword_means(tmp_path):
    try:
        tokenizer, encoder = (
            AutoTokenizer.from_pretrained(MINILM),
            AutoModel.from_pretrained(MINILM),
        )
    except OSError:
        pytest.skip(f"{MINILM} cannot be downloaded")
    sentences = [["Zofia", "Lindqvar", "won't", "leave", "Tarnhaven", "."], ["Unbelievably", "so"]]
    expected = []
    for tokens in sentences:
        encoded = tokenizer(tokens, is_split_into_words=True, return_tensors="pt")
        states = torch.cat(encoder(**encoded, output_hidden_states=True).hidden_states).mean(0)
        expected += [states[slice(*encoded.word_to_tokens(n))].mean(0) for n in range(len(tokens))]
    actual = embed(TransformerEmbedder(tmp_path, {}, MINILM).eval(), *sentences)
    torch.testing.assert_close(actual, torch.stack(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.integration
@pytest.mark.parametrize("name", [MINILM, "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_stored_tokenizer_equals_original(tmp_path, name):
    try:
        original = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
        config = AutoConfig.from_pretrained(name, num_hidden_layers=0, hidden_size=12)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    original.save_pretrained(tmp_path)
    config.to_json_file(tmp_path / "config.json", use_diff=False)
    stored = TransformerEmbedder(tmp_path, None).tokenizer
    words = [["Zofia"], ["won't"], ["Ærø"], ["北京"], ["<mask>"], ["[SEP]"], ["a b"], ["\u200b"]]
    ids = [t(words, is_split_into_words=True)["input_ids"] for t in (stored, original)]
    assert ids[0] == ids[1]
    for key in ("unk_token_id", "mask_token_id", "model_max_length"):
        assert getattr(stored, key) == getattr(original, key)


def test_entity_markers_cover_exactly_entity_subwords(tmp_path, tiny_encoder):
    words = TransformerEmbedder(tmp_path, {}, str(tiny_encoder))
    words.roles.data = torch.arange(4.0)[:, None].repeat(1, 16)
    batch = replace(make_token_batch(["ab", "c", "def"]), entity_marker_ids=np.array([2, 0, 1]))
    seen = []
    words.encoder.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments))
    words(words.collate(batch))
    input_ids = torch.tensor(words.tokenizer.encode("ab c def"))
    differences = seen[0] - words.encoder.get_input_embeddings()(input_ids)
    assert differences.mean(1).round().tolist() == [0, 2, 2, 0, 1, 1, 1, 0]


def test_large_inner_states_are_clipped(tmp_path, tiny_encoder):
    words = TransformerEmbedder(tmp_path, {}, str(tiny_encoder))
    words.encoder.embeddings.LayerNorm.weight.data *= 1000
    vectors = embed(words, ["a", "b"])
    assert vectors.square().mean(1).max() <= 4


def test_long_sequence_is_encoded_in_chunks(tmp_path, tiny_encoder):
    words = TransformerEmbedder(tmp_path, {}, str(tiny_encoder))
    tokens = [f"{a}{b}cd" for a, b in np.random.default_rng(0).choice(list("xyz"), (50, 2))]
    tokens[3], tokens[40] = "\u200b", "x" * 90  # no subwords at all, and too many
    complete = embed(words.eval(), tokens)
    assert complete.shape == (50, 16)
    torch.testing.assert_close(complete[:12], embed(words, tokens[:12]), atol=1e-5, rtol=1e-4)


@pytest.mark.integration
@pytest.mark.parametrize("relabeler", ["none", "automatic", "soft_label", "posterior"])
@pytest.mark.parametrize(
    ("config", "directory"), [("typing", TYPING_SAMPLE), ("relations", RELATION_SAMPLE)]
)
def test_archive_predicts_without_encoder_files(
    tmp_path, tiny_encoder, config, directory, relabeler
):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder.v1")
    settings = {"train": directory / "dev.jsonl", "test": directory / "dev.jsonl", "epochs": 3}
    run = train_small(
        config, tmp_path / "run", transformer=encoder, relabeler=relabeler, **settings
    )
    assert read_metrics(run)["training_phase"] == (1 if relabeler == "none" else 2)
    record = read_jsonl(directory / "questions.jsonl")[0]
    before = relabel_plugin.load(run).predict(record)
    archive = shutil.move(run / "model.tar.gz", tmp_path)
    shutil.rmtree(encoder)
    shutil.rmtree(run)
    assert relabel_plugin.load(archive).predict(record) == before


@pytest.mark.parametrize("name", ["AutoModel", "pipeline", "RagTokenizer"])
@pytest.mark.parametrize("file_name", ["tokenizer_config.json", "config.json"])
def test_stored_tokenizer_class_must_be_a_tokenizer(tmp_path, tiny_encoder, file_name, name):
    TransformerEmbedder(tmp_path, {}, str(tiny_encoder))
    (tmp_path / "tokenizer.json").unlink()  # with it, the class name is not read
    path = tmp_path / file_name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tokenizer_class": name}))
    with pytest.raises(relabel_plugin.InputError, match=f"'{name}' is not a tokenizer"):
        TransformerEmbedder(tmp_path, None)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_checkpoint_loads_as_float32(tmp_path, tiny_encoder, dtype):
    source = shutil.copytree(tiny_encoder, tmp_path / "source")
    AutoModel.from_pretrained(tiny_encoder).to(dtype).save_pretrained(source)
    trained = TransformerEmbedder(tmp_path / "stored", {}, str(source)).eval()
    loaded = TransformerEmbedder(tmp_path / "stored", None).eval()
    loaded.load_state_dict(trained.state_dict())
    assert torch.equal(embed(loaded, ["ab", "c"]), embed(trained, ["ab", "c"]))
