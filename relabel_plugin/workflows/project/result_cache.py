"""A model's result for each text, so that neither new documents nor an interruption repeat work."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from relabel_plugin.inference.extractor import batch_documents
from relabel_plugin.text.document import Document
from relabel_plugin.version import __version__
from relabel_plugin.workflows.project.steps import compute_digest

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS results (model, text, result, PRIMARY KEY (model, text));
"""


class ResultCache:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path)
        try:
            self._database.executescript(_SCHEMA)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:  # the file is corrupt
            self._database.close()
            path.unlink()
            self._database = sqlite3.connect(path)
            self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def map_documents(
        self,
        model_inputs: Any,
        documents: Iterable[Document],
        compute_results: Callable[[list[Document]], Iterable[Any]],
    ) -> Iterator[tuple[Document, Any]]:
        """Each document with its result. `compute_results` gets batches of those that have none.

        model_inputs: JSON values that determine the result for a text.
        """
        model_digest = _compute_model_digest(model_inputs)
        query = "SELECT result FROM results WHERE model = ? AND text = ?"
        for batch in batch_documents(documents):
            keys = [(model_digest, compute_digest(document.text)) for document in batch]
            rows = {key: self._database.execute(query, key).fetchone() for key in keys}
            if missing := {key: d for key, d in zip(keys, batch, strict=True) if not rows[key]}:
                results = map(msgspec.msgpack.encode, compute_results(list(missing.values())))
                rows |= {key: (result,) for key, result in zip(missing, results, strict=True)}
                with self._database:
                    values = [(*key, *rows[key]) for key in missing]
                    self._database.executemany("INSERT INTO results VALUES (?, ?, ?)", values)
            yield from zip(batch, (msgspec.msgpack.decode(rows[k][0]) for k in keys), strict=True)

    def retain_results(self, model_inputs: Sequence[Any], text_digests: Iterable[str]) -> None:
        """Delete those of other models and other texts."""
        models, texts = set(map(_compute_model_digest, model_inputs)), set(text_digests)
        self._database.create_function("is_used", 2, lambda m, t: m in models and t in texts)
        with self._database:
            self._database.execute("DELETE FROM results WHERE NOT is_used(model, text)")


def _compute_model_digest(model_inputs: Any) -> str:
    return compute_digest([__version__, model_inputs])
