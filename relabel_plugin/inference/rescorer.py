"""The small model that carries a project's decisions to any document. See docs/error_model.md."""

from collections.abc import Sequence
from math import log
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from scipy.special import expit

from relabel_plugin.errors import InputError
from relabel_plugin.inference.fact_features import compute_features, get_name_key, list_group_keys
from relabel_plugin.inference.fact_table import list_fact_keys
from relabel_plugin.inference.mentions import SCORE_DECIMALS
from relabel_plugin.io.files import read_json, write_json
from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import Schema
from relabel_plugin.runs.example_arrays import OUTSIDE

_REJECTED_NAME_OFFSET = -20.0


class RescorerSettings(msgspec.Struct, frozen=True):
    """A deviation is that of a term of the logit, under the prior."""

    intercept_deviation: float = 1.0
    slope_deviation: float = 0.3
    feature_deviation: float = 0.12
    relation_deviation: float = 0.6
    embedding_deviation: float = 1.0
    embedding_dim: int = 64
    group_deviations: tuple[float, ...] = (1.0, 0.7, 0.7, 0.7)  # for `GROUPINGS`
    selection_deviation: float = 20.0  # of the intercept of decisions that the queue did not choose
    shift_half_count: float = 8.0  # with this many answers, half of the shift applies
    mention_weight: float = 1.5  # of a mention's own label, in decisions on its name
    annotation_weight: float = 0.5  # a language model's errors are not independent


class InputEncoder(msgspec.Struct):
    """Scales the inputs so that each coefficient has the prior N(0, 1)."""

    relations: list[str]
    feature_means: list[float]
    feature_scales: list[float]
    embedding_mean: list[float]
    projection: list[list[float]]  # (embedding, components)

    def encode(
        self,
        features: np.ndarray,
        relations: Sequence[str],
        embeddings: np.ndarray,
        settings: RescorerSettings,
    ) -> np.ndarray:
        """(facts, columns)."""
        columns = [
            np.full(len(features), settings.intercept_deviation),
            (features - self.feature_means) * self.feature_scales,
            settings.relation_deviation * (np.array(relations, str)[:, None] == self.relations),
        ]
        if self.projection:
            centered = embeddings - np.array(self.embedding_mean, np.float32)
            columns.append(centered @ np.array(self.projection, np.float32))
        return np.column_stack(columns).astype(np.float32)


class Rescorer(msgspec.Struct):
    """Equation 13. Without an `encoder`, it changes nothing."""

    settings: RescorerSettings = RescorerSettings()
    trained_until: str | None = None  # the time of the latest decision before these networks
    encoder: InputEncoder | None = None
    coefficients: list[float] = []
    shift: float = 0.0  # so that F1 is highest at about the score 0.5
    group_offsets: dict[str, float] = {}
    name_labels: dict[str, dict[str, float]] = {}  # by name: the counts of its decided types

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return msgspec.convert(read_json(path), cls) if path.exists() else cls()
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: not a rescoring model ({error})") from None

    def save(self, path: Path) -> None:
        write_json(path, self)

    def rescore_record(self, record: Record, embeddings: np.ndarray, schema: Schema) -> Record:
        """`record` must have all the relations that a project stores, with their `embeddings`."""
        return self.relabel_mentions(self.replace_scores(record, embeddings, schema), schema)

    def replace_scores(self, record: Record, embeddings: np.ndarray, schema: Schema) -> Record:
        if self.encoder is None or not (relations := record["relations"]):
            return record
        features, labels = compute_features(record), [each["relation"] for each in relations]
        inputs = self.encoder.encode(features, labels, embeddings, self.settings)
        offsets = [
            sum(self.group_offsets.get(key, 0) for key in list_group_keys(*pair))
            for pair in zip(relations, list_fact_keys(record, schema), strict=True)
        ]
        logits = features[:, 0] + inputs @ self.coefficients + offsets + self.shift
        scores = expit(logits).round(SCORE_DECIMALS)
        pairs = zip(relations, scores.tolist(), strict=True)
        return record | {"relations": [relation | {"score": score} for relation, score in pairs]}

    def relabel_mentions(self, record: Record, schema: Schema) -> Record:
        """Retypes or removes the undecided mentions of names on which the decisions agree."""
        if not self.name_labels:
            return record
        verified = (relation for relation in record["relations"] if relation.get("verified"))
        fixed = {relation[key] for relation in verified for key in ("head_entity", "tail_entity")}
        mentions, types = [], {}
        for mention in record["entities"]:
            is_fixed = mention.get("verified") or mention["entity"] in fixed
            counts = {} if is_fixed else self.name_labels.get(get_name_key(mention["text"]), {})
            if (label := infer_name_label(counts, self.settings)) != OUTSIDE:
                mentions.append(mention)
                if label:
                    types[mention["entity"]] = label
        mentions = [m | {"type": types.get(m["entity"], m["type"])} for m in mentions]
        relations = [
            r | {f"{x}_type": types.get(r[f"{x}_entity"], r[f"{x}_type"]) for x in ("head", "tail")}
            for r in record["relations"]
        ]
        relations = [r for r in relations if r.get("verified") or is_permitted(r, schema)]
        return renumber_entities(record | {"entities": mentions, "relations": relations})


def infer_name_label(counts: dict[str, float], settings: RescorerSettings) -> str | None:
    """The label whose decisions outweigh the others and a mention's own label, if any."""
    total = sum(counts.values()) + settings.mention_weight
    return next((label for label, count in counts.items() if 2 * count > total), None)


def compute_name_offset(counts: dict[str, float], settings: RescorerSettings) -> float:
    """What the decisions on a name's mentions add to the logits of its facts."""
    if infer_name_label(counts, settings) == OUTSIDE:
        return _REJECTED_NAME_OFFSET
    return log(1 - counts.get(OUTSIDE, 0) / (sum(counts.values()) + settings.mention_weight))


def is_permitted(relation: Record, schema: Schema) -> bool:
    definition = schema.relations.get(relation["relation"])
    if definition is None:
        return False
    types = relation["head_type"], relation["tail_type"]
    return definition.permits(*types) or (definition.symmetric and definition.permits(*types[::-1]))


def renumber_entities(record: Record) -> Record:
    """In order of first mention. A relation of an entity without mentions is removed."""
    numbers: dict[int, int] = {}
    mentions = [
        mention | {"entity": numbers.setdefault(mention["entity"], len(numbers))}
        for mention in record["entities"]
    ]
    keys = "head_entity", "tail_entity"
    relations = [
        relation | {key: numbers[relation[key]] for key in keys}
        for relation in record["relations"]
        if all(relation[key] in numbers for key in keys)
    ]
    return record | {"entities": mentions, "relations": relations}
