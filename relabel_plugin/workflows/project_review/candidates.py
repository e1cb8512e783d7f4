"""The facts and mentions that a build has proposed, as flat arrays."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import msgspec
import numpy as np

from relabel_plugin.errors import InputError
from relabel_plugin.inference.fact_features import (
    FEATURE_NAMES,
    GROUPINGS,
    compute_features,
    get_name_key,
    list_group_keys,
)
from relabel_plugin.inference.fact_table import list_fact_keys
from relabel_plugin.inference.rescorer import InputEncoder, Rescorer, RescorerSettings, is_permitted
from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import Schema

_PCA_SAMPLE_SIZE = 4096
_ROWS_PER_CHUNK = 8192


def load_embeddings(path: Path) -> np.ndarray:
    """Memory-mapped. Without a file, there are any number of rows, and no columns."""
    return np.load(path, "r") if path.exists() else np.empty((2**40, 0), np.float16)


class Candidates:
    """An item's index counts the facts of all documents, and then their mentions."""

    def __init__(
        self, records_path: Path, embeddings_path: Path, schema: Schema, settings: RescorerSettings
    ) -> None:
        self.settings, self.relations = settings, list(schema.relations)
        content = records_path.read_bytes()
        self.digest, self._lines = f"{zlib.crc32(content):08x}", content.splitlines()
        del content
        self.document_indices: dict[str, int] = {}
        group_ids: dict[str, int] = defaultdict(count().__next__)
        features = [np.empty((0, len(FEATURE_NAMES)), np.float32)]
        labels, groups, is_valid, mentions, sizes = [], list[int](), [], [], [(0, 0)]
        for index, record in enumerate(self.iter_records()):
            self.document_indices[str(record["id"])] = index
            relations = record["relations"]
            sizes.append((len(relations), len(record["entities"])))
            features.append(compute_features(record))
            labels += [relation["relation"] for relation in relations]
            is_valid += [is_permitted(relation, schema) for relation in relations]
            for pair in zip(relations, list_fact_keys(record, schema), strict=True):
                groups += map(group_ids.__getitem__, list_group_keys(*pair))
            is_valid_type = schema.types.__contains__
            mentions += [
                (group_ids[get_name_key(m["text"])], m["score"], is_valid_type(m["type"]))
                for m in record["entities"]
            ]
        self.fact_count, self.group_ids_by_key = len(labels), dict(group_ids)
        self.group_keys = list(group_ids)
        self._fact_starts, self._mention_starts = np.cumsum(sizes, 0).T
        self._mention_starts += self.fact_count
        self.group_ids = np.array(groups, np.int64).reshape(-1, len(GROUPINGS))
        self.row_ids = self.group_ids[:, 0]  # the row of facts.csv
        mention_array = np.array(mentions).reshape(-1, 3)
        self.mention_name_ids = mention_array[:, 0].astype(np.int64)
        self.mention_scores = mention_array[:, 1]
        self.is_valid = np.append(is_valid, mention_array[:, 2]).astype(bool)  # (items,)
        relation_ids = {label: index for index, label in enumerate(self.relations)}
        self.relation_ids = np.array([relation_ids.get(label, 0) for label in labels], np.int64)
        self._features, self._labels = np.concatenate(features), labels
        self.prior_logits = self._features[:, 0].copy()
        self.is_new = self._features[:, FEATURE_NAMES.index("is_known")] == 0
        self.embeddings = load_embeddings(embeddings_path)[: self.fact_count]
        if len(self.embeddings) != self.fact_count:
            raise InputError(f"{embeddings_path} does not match {records_path}; build again")
        self.encoder = _fit_encoder(self._features, self.embeddings, self.relations, settings)
        self.inputs = np.concatenate(list(self._iter_inputs(self.encoder)))  # (facts, columns)

    def iter_records(self) -> Iterator[Record]:
        return map(msgspec.json.decode, self._lines)

    def get_record(self, document: str) -> Record:
        return msgspec.json.decode(self._lines[self.document_indices[document]])

    def get_index_range(self, document: str, kind: str) -> range:
        starts = self._fact_starts if kind == "fact" else self._mention_starts
        position = self.document_indices[document]
        return range(starts[position], starts[position + 1])

    def locate_item(self, index: int) -> tuple[int, str, int]:
        """The position of its document, its kind, and its row in that record."""
        is_fact = index < self.fact_count
        starts = self._fact_starts if is_fact else self._mention_starts
        position = int(starts.searchsorted(index, "right")) - 1
        return position, "fact" if is_fact else "entity", int(index - starts[position])

    def compute_logits(self, rescorer: Rescorer) -> np.ndarray:
        """(facts,), as `rescorer.replace_scores` gives them."""
        if rescorer.encoder is None:
            return self.prior_logits
        offsets = np.array([rescorer.group_offsets.get(key, 0) for key in self.group_keys])
        terms = [inputs @ rescorer.coefficients for inputs in self._iter_inputs(rescorer.encoder)]
        logits = self.prior_logits + rescorer.shift + np.concatenate(terms)
        return logits + offsets[self.group_ids].sum(1)

    def _iter_inputs(self, encoder: InputEncoder) -> Iterator[np.ndarray]:
        for start in range(0, max(self.fact_count, 1), _ROWS_PER_CHUNK):
            rows = slice(start, start + _ROWS_PER_CHUNK)
            arrays = self._features[rows], self._labels[rows], self.embeddings[rows]
            yield encoder.encode(*arrays, self.settings)


def _fit_encoder(
    features: np.ndarray, embeddings: np.ndarray, relations: list[str], settings: RescorerSettings
) -> InputEncoder:
    """Standardizes the features, and projects the embeddings on their principal components."""
    if not len(features):
        return InputEncoder(relations, [0] * len(FEATURE_NAMES), [0] * len(FEATURE_NAMES), [], [])
    deviations = features.std(0, np.float64)
    scales = settings.feature_deviation / np.maximum(deviations, 0.25) * (deviations > 1e-6)
    scales[0] = settings.slope_deviation
    sample = np.asarray(embeddings[:: max(len(embeddings) // _PCA_SAMPLE_SIZE, 1)], np.float32)
    centered = sample - (mean := sample.mean(0))
    variances, vectors = np.linalg.eigh(centered.T @ centered / len(sample))
    total = max(variances[-settings.embedding_dim :].sum(), 1e-6)
    projection = vectors[:, -settings.embedding_dim :] * settings.embedding_deviation / total**0.5
    arrays = features.mean(0, np.float64), scales, mean, projection
    return InputEncoder(relations, *(array.tolist() for array in arrays))
