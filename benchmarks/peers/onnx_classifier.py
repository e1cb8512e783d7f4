"""A token classifier in ONNX Runtime on one thread, from raw text to a tag for each subword."""

import onnxruntime
from more_itertools import chunked
from transformers import AutoTokenizer


class TokenClassifier:
    """The model's inputs are `input_ids` and `attention_mask`."""

    def __init__(self, path, tokenizer_name):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options)
        self._tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)

    def tag_texts(self, texts, batch_size):
        """In order of length, which minimizes the padding."""
        tags = []
        for batch in chunked(sorted(texts, key=len), batch_size):
            inputs = self._tokenizer(batch, padding=True, truncation=True, return_tensors="np")
            tags += self._session.run(None, dict(inputs))[0].argmax(2).tolist()
        return tags
