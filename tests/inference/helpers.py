"""Pipelines whose models are simple rules, so that expected outputs can be worked by hand."""

import re
from types import SimpleNamespace

import pytest
import torch

from relabel_plugin.inference.extractor import Extractor
from relabel_plugin.inference.portable_model import PortableModel

TABLE = """\
head,head_type,head_aliases,relation,tail,tail_type
Ada Quill,person,A. Quill,born_in,Fenwick,city
Korva Labs,company,,based_in,Tarnby,city
"""
ARGUMENT_TYPES = [("born_in", "person", "city"), ("based_in", "company", "city")]


class RuleNer:
    """`Ilva` starts a person of two tokens, and a word that ends in `wick` is a city."""

    labels, language = ("O", "city", "person"), "en"

    def predict_tokens(self, sentences):
        return [list(self._find_entities(tokens)) for tokens in sentences]

    def _find_entities(self, tokens):
        for index, token in enumerate(tokens):
            if token == "Ilva" and index + 1 < len(tokens):
                yield SimpleNamespace(start=index, end=index + 2, type="person", score=0.8)
            elif re.fullmatch(r"[A-Z]\w+wick", token) and tokens[index - 1] != "Ilva":
                yield SimpleNamespace(start=index, end=index + 1, type="city", score=0.7)


class RuleRelations:
    """Scores `born_in` 0.9 for a bag with the word `born`, 0.6 with `native`, whatever its pair."""

    labels, negative_label, language = ("NA", "based_in", "born_in"), "NA", "en"

    def __init__(self, argument_types):
        self.network, self.argument_types, self.bag_count = self, argument_types, 0

    def predict(self, corpus, bag_indices):
        self.bag_count += len(bag_indices)
        sentences = map(corpus.sentences.get_tokens, corpus.get_sentence_indices(bag_indices))
        cues = [
            0.9 if "born" in tokens else 0.6 if "native" in tokens else 0.1 for tokens in sentences
        ]
        bags = torch.tensor(cues).split(corpus.bag_sizes[bag_indices].tolist())
        scores = torch.tensor([[0.95 - bag.max(), 0.05, bag.max()] for bag in bags])
        weights = torch.cat([bag / bag.sum() for bag in bags])
        weights = weights[:, None].expand(-1, 3)
        return SimpleNamespace(log_scores=scores.log(), sentence_weights=weights)


def install_rule_models(monkeypatch, argument_types=ARGUMENT_TYPES):
    """Any path then loads as the rule of its task. Returns the relation rule."""
    predictors = {"ner": RuleNer(), "relations": RuleRelations(argument_types)}

    def load_rule(_, task_name, *__):
        return SimpleNamespace(get_predictor=lambda: predictors[task_name])

    monkeypatch.setattr(PortableModel, "from_path", load_rule)
    return predictors["relations"]


def make_rule_extractor(argument_types=ARGUMENT_TYPES, **options):
    with pytest.MonkeyPatch.context() as monkeypatch:
        relations = install_rule_models(monkeypatch, argument_types)
        return Extractor(ner="rule", relations="rule", **options), relations


def write_table(directory, content=TABLE):
    (path := directory / "kb.csv").write_text(content, encoding="utf-8")
    return path


def list_triples(record):
    return [(r["head"], r["relation"], r["tail"]) for r in record["relations"]]
