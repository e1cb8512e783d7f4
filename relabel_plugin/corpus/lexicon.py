"""A model's vocabulary, with the initial vector of each word."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from relabel_plugin.corpus.arrays import IntArray
from relabel_plugin.corpus.vectors import Matrix, WordVectors, find_lookup_key
from relabel_plugin.io.files import write_atomically

UNKNOWN_INDEX = 0


@dataclass
class Lexicon:
    """Row 0 of `vectors` is the unknown word, and row i + 1 is `words[i]`."""

    words: list[str]
    vectors: Matrix
    trainable_count: int  # the number of leading rows that are trained
    aliases: dict[str, str]  # see `WordVectors`

    @classmethod
    def build_frozen(cls, pretrained: WordVectors, rng: np.random.Generator) -> "Lexicon":
        """Words without a pretrained vector share one random vector, as in NFETC."""
        words, vectors, aliases = pretrained
        unknown_vector = rng.uniform(-1, 1, (1, vectors.shape[1])).astype(np.float16)
        return cls(words, np.concatenate([unknown_vector, vectors]), 0, aliases)

    @classmethod
    def build_trainable(
        cls,
        pretrained: WordVectors,
        rng: np.random.Generator,
        word_counts: Mapping[str, int],
        min_count: int,
    ) -> "Lexicon":
        """The words of `word_counts` come first and are trainable; the other words are frozen.

        A training word without a pretrained vector gets a random one if it occurs `min_count`
        times. Rarer ones map to the unknown vector, which trains it.
        """
        words, vectors, aliases = pretrained
        index_by_word = _index_words(words, aliases, 0)
        counts: Counter[str] = Counter()
        for word, count in word_counts.items():
            key = find_lookup_key(word, index_by_word) or word.lower()
            counts[aliases.get(key, key)] += count
        new_words = [w for w, n in counts.items() if n >= min_count and w not in index_by_word]
        seen_words = [word for word in words if word in counts]
        pretrained_words = seen_words + [word for word in words if word not in counts]
        new_vectors = rng.normal(0, 0.05, (1 + len(new_words), vectors.shape[1])).astype(np.float16)
        pretrained_vectors = vectors[[index_by_word[word] for word in pretrained_words]]
        matrix = np.concatenate([new_vectors, pretrained_vectors])
        return cls(
            new_words + pretrained_words, matrix, len(new_vectors) + len(seen_words), aliases
        )

    @classmethod
    def load(cls, path: Path) -> "Lexicon":
        with np.load(path) as stored:
            words = msgspec.json.decode(stored["words"].tobytes())
            aliases = msgspec.json.decode(bytes(stored.get("aliases", b"{}")))  # absent in 0.1
            return cls(words, stored["vectors"], int(stored["trained_rows"]), aliases)

    def save(self, path: Path) -> None:
        words, aliases = (
            np.frombuffer(msgspec.json.encode(value), np.uint8)
            for value in (self.words, self.aliases)
        )
        with write_atomically(path) as stream:
            np.savez(
                stream,
                words=words,
                aliases=aliases,
                vectors=self.vectors,
                trained_rows=self.trainable_count,
            )

    def get_embedding_indices(self, words: Iterable[str]) -> IntArray:
        indices = self._index_by_word
        keys = (find_lookup_key(word, indices) for word in words)
        return np.fromiter((UNKNOWN_INDEX if k is None else indices[k] for k in keys), np.int64)

    def compute_coverage(self, word_counts: Mapping[str, int]) -> float:
        """The fraction of the counted tokens that do not map to the unknown vector."""
        is_known = self.get_embedding_indices(word_counts) != UNKNOWN_INDEX
        return float(np.average(is_known, weights=list(word_counts.values())))

    @cached_property
    def _index_by_word(self) -> dict[str, int]:
        return _index_words(self.words, self.aliases, 1)


def _index_words(words: list[str], aliases: dict[str, str], start: int) -> dict[str, int]:
    indices = {word: index for index, word in enumerate(words, start)}
    indices.update((alias, indices[word]) for alias, word in aliases.items())
    return indices
