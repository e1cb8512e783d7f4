"""Loading a Hugging Face encoder and its tokenizer, from the hub or from an archive."""

from pathlib import Path
from typing import Any

import torch

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import read_json, write_json
from relabel_plugin.nn.bert import Bert, is_plain_bert

_TOKENIZER_KEYS = {"unk_token", "mask_token", "model_max_length"}
ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CASED_ENGLISH_MODEL = "distilbert/distilroberta-base"
CASED_MULTILINGUAL_MODEL = "distilbert/distilbert-base-multilingual-cased"
# Frequent in English, and rare in other languages.
_ENGLISH_WORDS = {"the", "and", "with", "that", "from", "by", "which", "were", "this", "his", "it"}
_MIN_ENGLISH_FRACTION = 0.03


def choose_default_model(word_counts: dict[str, int], cased: bool = False) -> str:
    english_count = sum(n for word, n in word_counts.items() if word.lower() in _ENGLISH_WORDS)
    is_english = english_count >= _MIN_ENGLISH_FRACTION * sum(word_counts.values())
    if cased:
        return CASED_ENGLISH_MODEL if is_english else CASED_MULTILINGUAL_MODEL
    return ENGLISH_MODEL if is_english else MULTILINGUAL_MODEL


@torch.random.fork_rng(devices=[])  # a recovered run loads less, and must draw the same numbers
def load_encoder(
    name: str | None, directory: Path, max_layers: int | None = None
) -> tuple[Any, Any]:
    """The pretrained model `name` and its tokenizer or, if `None`, those stored in `directory`."""
    if name is None and (directory / "tokenizer.json").exists():
        stored_config = read_json(directory / "config.json")
        if is_plain_bert(stored_config):
            return Bert(stored_config), _load_stored_tokenizer(directory)
    from transformers import AutoConfig, AutoModel, AutoTokenizer  # slow to import

    source = name or directory
    # For short sequences on a CPU, the fused attention kernels train at half the speed.
    options = {"attn_implementation": "eager", "trust_remote_code": False}
    try:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        _check_tokenizer_class(source, config)
        tokenizer = AutoTokenizer.from_pretrained(
            source, add_prefix_space=True, trust_remote_code=False
        )
        if name is None:
            encoder = AutoModel.from_config(config, **options)
        else:
            encoder = AutoModel.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot load the transformer {source}: {cause}") from None
    if config.is_encoder_decoder:
        raise InputError(f"{source} has a decoder; choose an encoder, such as BERT")
    if max_layers is not None:  # only for BERT's architecture
        del encoder.encoder.layer[max_layers:]
        config.num_hidden_layers = len(encoder.encoder.layer)
    if not (directory / "config.json").exists():
        tokenizer.save_pretrained(directory)
        write_json(directory / "config.json", config.to_dict())
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = None  # distributed training rejects parameters without a gradient
    if is_plain_bert(config.to_dict()):
        weights, encoder = encoder.state_dict(), Bert(config.to_dict())
        encoder.load_state_dict(weights)
    return encoder.float(), tokenizer  # the config may name a 16-bit dtype


def _load_stored_tokenizer(directory: Path) -> Any:
    """Without `AutoTokenizer`, which imports the modelling code."""
    from transformers import PreTrainedTokenizerFast

    config = read_json(directory / "tokenizer_config.json")
    options = {key: config[key] for key in _TOKENIZER_KEYS & config.keys()}
    path = str(directory / "tokenizer.json")
    return PreTrainedTokenizerFast(tokenizer_file=path, add_prefix_space=True, **options)


def _check_tokenizer_class(source: str | Path, config: Any) -> None:
    """`AutoTokenizer` calls whichever attribute of `transformers` the stored files name."""
    import transformers
    from transformers.models.auto import tokenization_auto

    name = tokenization_auto.get_tokenizer_config(source).get("tokenizer_class")
    for class_name in filter(None, (name, getattr(config, "tokenizer_class", None))):
        stem = str(class_name).removesuffix("Fast")  # it tries both forms
        classes = (getattr(transformers, stem + suffix, None) for suffix in ("Fast", ""))
        base_class = transformers.PreTrainedTokenizerBase
        if not any(isinstance(c, type) and issubclass(c, base_class) for c in classes):
            raise InputError(f"{source}: tokenizer_class {class_name!r} is not a tokenizer")
