"""An archive's tokenizer, without importing `transformers`, which takes most of a second."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from relabel_plugin.io.files import read_json


class StoredTokenizer:
    """The part of the interface of `PreTrainedTokenizerFast` that the embedders use."""

    def __init__(self, directory: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        config = read_json(directory / "tokenizer_config.json")
        self.model_max_length = config.get("model_max_length", float("inf"))
        self.unk_token_id, self.mask_token_id = (
            self._tokenizer.token_to_id(config[key]) if config.get(key) else None
            for key in ("unk_token", "mask_token")
        )

    def __len__(self) -> int:
        return self._tokenizer.get_vocab_size()

    def __call__(
        self,
        sequences: list[list[str]],
        *,
        is_split_into_words: bool,
        add_special_tokens: bool = True,
        **_: Any,
    ) -> dict[str, list[list[int]]]:
        encodings = self._tokenizer.encode_batch(sequences, is_split_into_words, add_special_tokens)
        return {
            "input_ids": [encoding.ids for encoding in encodings],
            "special_tokens_mask": [encoding.special_tokens_mask for encoding in encodings],
        }

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids
