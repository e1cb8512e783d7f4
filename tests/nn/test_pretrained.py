import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, ModernBertConfig, ModernBertModel

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.nn import pretrained
from relabel_plugin.nn.pretrained import load_encoder
from tests.helpers import TYPING_SAMPLE

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90868376\n"


@pytest.fixture
def source(tmp_path, tiny_encoder):
    return shutil.copytree(tiny_encoder, tmp_path / "source")


@pytest.mark.parametrize("file_name", ["model.safetensors", "pytorch_model.bin", "tokenizer.json"])
def test_lfs_pointer_is_named_in_one_line(tmp_path, source, file_name):
    if file_name == "pytorch_model.bin":
        (source / "model.safetensors").unlink()
    (source / file_name).write_text(LFS_POINTER)
    with pytest.raises(InputError, match=rf"\A.*{file_name}: only a Git LFS pointer.*\Z"):
        load_encoder(str(source), tmp_path / "stored")


@pytest.mark.integration
def test_missing_tokenizer_dependency_leaves_no_run_directory(tmp_path, source):
    path = source / "tokenizer_config.json"
    path.write_text(
        json.dumps({"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "mecab"})
    )
    with pytest.raises(InputError, match=r"\A.*install fugashi.*\Z"):
        relabel_plugin.train(
            "typing", tmp_path / "run", train=TYPING_SAMPLE / "dev.jsonl", pretrained=source
        )
    assert not (tmp_path / "run").exists()


def test_checkpoint_with_mismatching_keys_is_refused(tmp_path, source):
    path = source / "model.safetensors"
    save_file({f"other.{key}": x for key, x in load_file(path).items()}, path, {"format": "pt"})
    with pytest.raises(InputError, match="most of the encoder would be random"):
        load_encoder(str(source), tmp_path / "stored")


@pytest.mark.integration
def test_default_model_is_loaded_at_its_pinned_revision(tmp_path):
    try:
        load_encoder(name := pretrained.ENGLISH_MODEL, tmp_path)
    except InputError:
        pytest.skip(f"{name} cannot be downloaded")
    expected = {"name": name, "revision": pretrained._PINNED_REVISIONS[name]}
    assert json.loads((tmp_path / "source.json").read_text()) == expected


def test_modernbert_output_is_not_normalized_in_any_transformers_version(tmp_path, source):
    """Version 5 returns `last_hidden_state` as the last hidden state, and 4 that layer's output."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = ModernBertConfig(
        57, num_hidden_layers=2, pad_token_id=0, reference_compile=False, **sizes
    )
    ModernBertModel(config).save_pretrained(source)
    encoder, _ = load_encoder(str(source), tmp_path / "stored")
    layer_outputs = []
    encoder.layers[-1].register_forward_hook(lambda _, __, output: layer_outputs.append(output[0]))
    input_ids = AutoTokenizer.from_pretrained(source)("ab c", return_tensors="pt")["input_ids"]
    outputs = encoder(input_ids, output_hidden_states=True)
    assert torch.equal(outputs.hidden_states[-1], layer_outputs[0])
    assert torch.equal(outputs.last_hidden_state, layer_outputs[0])
