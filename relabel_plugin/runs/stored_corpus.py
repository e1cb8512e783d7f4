"""A run's copy of its training corpus, from which a review reads any example without parsing."""

from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from relabel_plugin.corpus.arrays import Sentences
from relabel_plugin.corpus.base import Corpus
from relabel_plugin.io.files import write_atomically


def save_corpus(corpus: Corpus | Sentences, directory: Path) -> None:
    """One file per field."""
    for field in fields(corpus):
        value = getattr(corpus, field.name)
        if isinstance(value, Sentences):
            save_corpus(value, directory / field.name)
        elif isinstance(value, np.ndarray):
            with write_atomically(directory / f"{field.name}.npy") as stream:
                np.save(stream, value)
        else:
            with write_atomically(directory / f"{field.name}.json") as stream:
                stream.write(msgspec.json.encode(value))


def load_corpus(corpus_class: type[Any], directory: Path) -> Any:
    """The arrays are memory-mapped and read-only. Older runs lack the fields with a default."""
    values = {}
    for field in fields(corpus_class):
        path = directory / field.name
        if field.type is Sentences:
            values[field.name] = load_corpus(Sentences, path)
        elif path.with_suffix(".npy").exists():
            values[field.name] = np.asarray(np.load(path.with_suffix(".npy"), "r"))
        elif field.default_factory is MISSING or path.with_suffix(".json").exists():
            content = path.with_suffix(".json").read_bytes()
            values[field.name] = msgspec.json.decode(content, type=field.type)
    return corpus_class(**values)
