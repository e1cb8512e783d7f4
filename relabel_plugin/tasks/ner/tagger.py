"""A pretrained token classifier, with the interface of a NER predictor."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import torch
from more_itertools import constrained_batches

from relabel_plugin.errors import InputError
from relabel_plugin.nn.int8 import replace_linear_layers
from relabel_plugin.tasks.ner.predictor import Entity

_SUBWORDS_PER_BATCH = 1024
_PINNED_REVISIONS = {"dslim/distilbert-NER": "dfa2838a127384aabb82ed7719e16dab84c42a2a"}


class PretrainedTagger:
    """`name` is a Hugging Face model or directory whose labels are `O`, `B-TYPE` and `I-TYPE`."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForTokenClassification, AutoTokenizer  # slow to import

        options = {"revision": _PINNED_REVISIONS.get(name), "trust_remote_code": False}
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True, **options)
            model = AutoModelForTokenClassification.from_pretrained(name, **options)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from None
        self._model = model.eval().to("cuda" if torch.cuda.is_available() else "cpu")
        replace_linear_layers(model)
        self._tags = [tag for _, tag in sorted(model.config.id2label.items())]
        if "O" not in self._tags:
            raise InputError(f"{name} is not a NER model: its labels are {self._tags[:5]}")

    def predict_tokens(self, sentences: Iterable[list[str]]) -> list[list[Entity]]:
        sentences = list(sentences)
        probabilities = self._compute_probabilities(sentences)
        pairs = zip(sentences, probabilities, strict=True)
        return [list(decode_entities(tokens, probs, self._tags)) for tokens, probs in pairs]

    @torch.inference_mode()
    def _compute_probabilities(self, sentences: list[list[str]]) -> list[np.ndarray]:
        """For each sentence, (tokens, tags): those of each token's first subword."""
        if not sentences:
            return []
        max_length = self._model.config.max_position_embeddings - 2
        encoded = self._tokenizer(
            sentences, is_split_into_words=True, truncation=True, max_length=max_length
        )
        subword_ids, outside = encoded["input_ids"], np.equal(self._tags, "O").astype(np.float32)
        results = [np.tile(outside, (len(tokens), 1)) for tokens in sentences]
        order = sorted(range(len(sentences)), key=lambda index: len(subword_ids[index]))
        for batch in constrained_batches(
            order, _SUBWORDS_PER_BATCH, get_len=lambda index: len(subword_ids[index]), strict=False
        ):
            rows = [torch.tensor(subword_ids[index]) for index in batch]
            inputs = torch.nn.utils.rnn.pad_sequence(rows, True, -1).to(self._model.device)
            logits = self._model(inputs.clamp(min=0), attention_mask=inputs >= 0).logits
            for index, probs in zip(batch, logits.softmax(2).cpu().numpy(), strict=True):
                for position, word in reversed([*enumerate(encoded.word_ids(index))]):
                    if word is not None:
                        results[index][word] = probs[position]
        return results


def decode_entities(tokens: list[str], probs: np.ndarray, tags: list[str]) -> Iterator[Entity]:
    """A name is a run of tagged tokens that starts and ends with a capitalized word or a number."""
    types = sorted({tag[2:] for tag in tags if tag != "O"})
    type_probs = probs @ np.array([[tag[2:] == label for label in types] for tag in tags])
    entity_probs, begin_probs = type_probs.sum(1), probs @ np.char.startswith(tags, "B")
    is_word = [token[0].isalnum() and not token.islower() for token in tokens]
    is_tagged = entity_probs > 0.5
    boundaries = [
        i
        for i in range(1, len(tokens))
        if is_tagged[i] != is_tagged[i - 1]
        or (2 * begin_probs[i] > entity_probs[i] and is_word[i] and tokens[i - 1] != "-")
    ]
    for start, end in pairwise([0, *boundaries, len(tokens)]):
        words = [i for i in range(start, end) if is_tagged[i] and is_word[i]]
        if words:
            start, end = words[0], words[-1] + 1
            means = type_probs[start:end].mean(0)
            yield Entity(start, end, types[means.argmax()], float(means.max()))
