"""The candidate entity pairs of a document, and their relations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from relabel_plugin.formats.relation_records import Occurrence
from relabel_plugin.inference.mentions import SCORE_DECIMALS, TokenizedSentence, TokenMention
from relabel_plugin.inference.type_filter import TypeFilter
from relabel_plugin.io.records import Record
from relabel_plugin.tasks.relations.corpus import BagCorpusBuilder
from relabel_plugin.text.entity_pairs import EntityMention, iter_entity_pairs


class PairOccurrence(NamedTuple):
    sentence: TokenizedSentence
    head: TokenMention
    tail: TokenMention

    def serialize(self, weight: float) -> Record:
        sentence, record = self.sentence, {}
        for key, mention in (("head_span", self.head), ("tail_span", self.tail)):
            record[key] = [sentence.offsets[mention.start][0], sentence.offsets[mention.end - 1][1]]
        location = sentence.locate_tokens(0, len(sentence.tokens))
        return location | {"weight": round(weight, SCORE_DECIMALS)} | record


@dataclass
class Bag:
    """The sentences of one document in which an ordered pair of entities occurs."""

    relations: tuple[str, ...]  # those that the entities' types permit
    occurrences: list[PairOccurrence] = field(default_factory=list)


class ScoredRelation(NamedTuple):
    relation: str
    score: float
    evidence: list[tuple[PairOccurrence, float]]  # in descending order of weight

    def serialize(self) -> Record:
        """The names and types are those in the first sentence of `evidence`."""
        sentence, head, tail = self.evidence[0][0]
        return {
            "head": sentence.locate_tokens(head.start, head.end)["text"],
            "relation": self.relation,
            "tail": sentence.locate_tokens(tail.start, tail.end)["text"],
            "score": self.score,
            "head_type": head.get_type(),
            "tail_type": tail.get_type(),
            "evidence": [occurrence.serialize(weight) for occurrence, weight in self.evidence],
        }


def build_bags(sentences: Iterable[TokenizedSentence], type_filter: TypeFilter) -> list[Bag]:
    """Occurrences whose types permit different relations go to different bags."""
    bags: dict[tuple[Any, ...], Bag] = {}
    for sentence in sentences:
        mentions = [EntityMention(m.start, m.end, m.entity, m) for m in sentence.mentions]
        for head, tail in iter_entity_pairs(mentions):
            types = head.span.get_all_types(), tail.span.get_all_types()
            if relations := type_filter.list_relations(*types):
                bag = bags.setdefault((head.entity_key, tail.entity_key, relations), Bag(relations))
                bag.occurrences.append(PairOccurrence(sentence, head.span, tail.span))
    return list(bags.values())


def score_bags(
    bags: Sequence[Bag], predictor: Any, min_score: float
) -> Iterator[list[ScoredRelation]]:
    """For each bag, its permitted relations that reach `min_score`."""
    import torch  # a pipeline without models does not need it

    class_indices = {label: index for index, label in enumerate(predictor.labels)}
    builder = BagCorpusBuilder()
    for index, bag in enumerate(bags):
        for sentence, head, tail in bag.occurrences:
            spans = head.start, head.end, tail.start, tail.end
            builder.add_occurrence(
                Occurrence(sentence.tokens, spans, (index, 0), None, False, None)
            )
    corpus = builder.build()
    with torch.no_grad():
        prediction = predictor.network.predict(corpus, np.arange(len(bags)))
    outputs = prediction.log_scores, prediction.sentence_weights
    log_scores, weights = (output.cpu().double().numpy() for output in outputs)
    all_scores = np.exp(log_scores).round(SCORE_DECIMALS).tolist()  # (bags, classes)
    all_weights = np.split(weights.round(SCORE_DECIMALS), corpus.bag_sizes.cumsum()[:-1])
    for bag, scores, bag_weights in zip(bags, all_scores, all_weights, strict=True):
        results = []
        for relation in bag.relations:
            if (score := scores[index := class_indices[relation]]) >= min_score:
                evidence = zip(bag.occurrences, bag_weights[:, index].tolist(), strict=True)
                ranked = sorted(evidence, key=lambda item: -item[1])
                results.append(ScoredRelation(relation, score, ranked))
        yield results
