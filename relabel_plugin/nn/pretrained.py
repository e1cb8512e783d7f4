"""Loading a Hugging Face encoder and its tokenizer, from the hub or from an archive."""

import logging
from pathlib import Path
from typing import Any

import torch

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import read_json, write_json
from relabel_plugin.nn.bert import Bert, is_plain_bert
from relabel_plugin.nn.stored_tokenizer import StoredTokenizer

logger = logging.getLogger(__name__)

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CASED_ENGLISH_MODEL = "distilbert/distilroberta-base"
CASED_MULTILINGUAL_MODEL = "FacebookAI/xlm-roberta-base"
_PINNED_REVISIONS = {
    ENGLISH_MODEL: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL_MODEL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    CASED_ENGLISH_MODEL: "fb53ab8802853c8e4fbdbcd0529f21fc6f459b2b",
    CASED_MULTILINGUAL_MODEL: "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
}
_LFS_POINTER_PREFIX = b"version https://git-lfs"
# Frequent in English, and rare in other languages.
_ENGLISH_WORDS = {"the", "and", "with", "that", "from", "by", "which", "were", "this", "his", "it"}
_MIN_ENGLISH_FRACTION = 0.03


def is_english_text(word_counts: dict[str, int]) -> bool:
    english_count = sum(n for word, n in word_counts.items() if word.lower() in _ENGLISH_WORDS)
    return english_count >= _MIN_ENGLISH_FRACTION * sum(word_counts.values())


def choose_default_model(word_counts: dict[str, int], cased: bool = False) -> str:
    is_english = is_english_text(word_counts)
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
            return Bert(stored_config), StoredTokenizer(directory)
    source, revision = name or directory, _PINNED_REVISIONS.get(name or "")
    try:
        encoder, tokenizer = _load_from_source(source, revision, has_weights=name is not None)
    except InputError:
        raise
    except Exception as error:  # each weight and tokenizer format has exceptions of its own
        cause = _describe_lfs_pointers(Path(source)) or " ".join(str(error).split())[:300]
        raise InputError(f"cannot load the transformer {source}: {cause}") from None
    config = encoder.config
    if config.is_encoder_decoder:
        raise InputError(f"{source} has a decoder; choose an encoder, such as BERT")
    if max_layers is not None:
        if not hasattr(getattr(encoder, "encoder", None), "layer"):
            raise InputError(f"layers requires BERT's architecture, which {source} lacks.")
        del encoder.encoder.layer[max_layers:]
        config.num_hidden_layers = len(encoder.encoder.layer)
    if not (directory / "config.json").exists():
        tokenizer.save_pretrained(directory)
        write_json(directory / "source.json", {"name": name, "revision": config._commit_hash})
        write_json(directory / "config.json", config.to_dict())
    if getattr(encoder, "pooler", None) is not None:
        encoder.pooler = None  # distributed training rejects parameters without a gradient
    if config.model_type == "modernbert":  # transformers 5 would normalize the last hidden state
        encoder.final_norm.register_forward_hook(lambda _, inputs, __: inputs[0])
    if is_plain_bert(config.to_dict()):
        weights, encoder = encoder.state_dict(), Bert(config.to_dict())
        encoder.load_state_dict(weights)
    return encoder.float(), tokenizer  # the config may name a 16-bit dtype


def _load_from_source(
    source: str | Path, revision: str | None, has_weights: bool
) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoModel, AutoTokenizer  # slow to import

    try:
        config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
    except OSError:  # a mirror or an offline cache may have only another revision
        if revision is None:
            raise
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        logger.warning(f"{source}: revision {revision} is unavailable; using {config._commit_hash}")
    options = {"revision": config._commit_hash, "trust_remote_code": False}
    _check_tokenizer_class(source, config)
    tokenizer = AutoTokenizer.from_pretrained(source, add_prefix_space=True, **options)
    attention = {"attn_implementation": "eager"}  # the fused kernels train short sequences slower
    if not has_weights:
        return AutoModel.from_config(config, trust_remote_code=False, **attention), tokenizer
    encoder, info = AutoModel.from_pretrained(
        source, output_loading_info=True, **attention, **options
    )
    if missing := sorted(key for key in info["missing_keys"] if not key.startswith("pooler.")):
        message = f"the checkpoint {source} lacks {len(missing)} weights, such as {missing[0]}"
        if len(missing) > len(encoder.state_dict()) / 2:
            raise InputError(f"{message}, so most of the encoder would be random.")
        logger.warning(f"{message}; they are initialized at random")
    return encoder, tokenizer


def _describe_lfs_pointers(directory: Path) -> str | None:
    files = (path for path in directory.glob("*") if path.is_file() and path.stat().st_size < 1024)
    names = sorted(path.name for path in files if path.read_bytes().startswith(_LFS_POINTER_PREFIX))
    return f"{', '.join(names)}: only a Git LFS pointer; run `git lfs pull`." if names else None


def _check_tokenizer_class(source: str | Path, config: Any) -> None:
    """`AutoTokenizer` calls whichever attribute of `transformers` the stored files name."""
    import transformers
    from transformers.models.auto import tokenization_auto

    name = tokenization_auto.get_tokenizer_config(source, revision=config._commit_hash).get(
        "tokenizer_class"
    )
    for class_name in filter(None, (name, getattr(config, "tokenizer_class", None))):
        stem = str(class_name).removesuffix("Fast")  # it tries both forms
        classes = (getattr(transformers, stem + suffix, None) for suffix in ("Fast", ""))
        base_class = transformers.PreTrainedTokenizerBase
        if not any(isinstance(c, type) and issubclass(c, base_class) for c in classes):
            raise InputError(f"{source}: tokenizer_class {class_name!r} is not a tokenizer")
