"""What a rescoring model reads from a record's relations, apart from their embeddings."""

from collections import Counter, defaultdict
from itertools import pairwise
from math import log, log1p

import numpy as np
from scipy.special import logit

from relabel_plugin.inference.fact_table import FactKey
from relabel_plugin.inference.mentions import fold_name
from relabel_plugin.io.records import Record

_SCORE_RANGE = 0.001, 0.999
_ARGUMENT_FEATURES: tuple[str, ...] = (
    "score",
    "is_linked",
    "mention_count",
    "position",
    "name_length",
)
_ARGUMENT_FEATURES += ("has_irregular_boundary", "adjoins_mention")
FEATURE_NAMES = (
    "logit",
    "is_known",
    "shares_sentence",
    "distance",
    "fact_count",
    *(f"{scope}_margin" for scope in ("pair", "head", "tail", "document")),
    *(f"{role}_{name}" for role in ("head", "tail") for name in _ARGUMENT_FEATURES),
)
GROUPINGS = "fact", "relation_tail", "name", "name"  # the kinds of `list_group_keys`


def compute_features(record: Record) -> np.ndarray:
    """(relations, FEATURE_NAMES). A margin is the score minus the best one in a scope."""
    relations, mentions_by_entity = record["relations"], defaultdict(list)
    for mention in record["entities"]:
        mentions_by_entity[mention["entity"]].append(mention)
    adjoining = {
        mention["start"]
        for pair in pairwise(record["entities"])
        if pair[1]["start"] - pair[0]["end"] <= 1
        for mention in pair
    }
    arguments = {
        entity: [*_describe_entity(group), group[0]["start"] in adjoining]
        for entity, group in mentions_by_entity.items()
    }
    scopes = [_list_scopes(relation) for relation in relations]
    best_scores: Counter = Counter()
    for relation, keys in zip(relations, scopes, strict=True):
        for key in keys:
            best_scores[key] = max(best_scores[key], relation["score"])
    rows = []
    for relation, keys in zip(relations, scopes, strict=True):
        evidence = relation["evidence"]
        distances = [
            abs(sentence["head_span"][0] - sentence["tail_span"][0])
            for sentence in evidence
            if sentence["head_span"] and sentence["tail_span"]
        ]
        row = [relation["score"], relation.get("new") is False, bool(distances)]
        row += [log1p(min(distances, default=300)), log(len(relations))]
        row += [relation["score"] - best_scores[key] for key in keys]
        rows.append(row + arguments[relation["head_entity"]] + arguments[relation["tail_entity"]])
    features = np.array(rows, np.float32).reshape(len(rows), len(FEATURE_NAMES))
    features[:, 0] = logit(features[:, 0].clip(*_SCORE_RANGE))
    return features


def list_group_keys(relation: Record, fact_key: FactKey) -> list[str]:
    """The groups of facts, in any document, whose errors tend to coincide."""
    names = (get_name_key(relation[role]) for role in ("head", "tail"))
    return ["\t".join(fact_key), "\t".join(fact_key[1:]), *names]


def get_name_key(name: str) -> str:
    return " ".join(fold_name(name).split())


def _describe_entity(mentions: list[Record]) -> list[float]:
    name = mentions[0]["text"]
    return [
        max(mention["score"] for mention in mentions),
        any(mention.get("kb_ids") for mention in mentions),
        log(len(mentions)),
        log1p(mentions[0]["start"]),
        log1p(max(len(mention["text"]) for mention in mentions)),
        name[0].islower() or not name[-1].isalnum() or name.endswith(("'s", "\u2019s")),
    ]


def _list_scopes(relation: Record) -> list[tuple]:
    head, label, tail = relation["head_entity"], relation["relation"], relation["tail_entity"]
    return [(head, None, tail), (head, label, None), (None, label, tail), (None, label, None)]
