"""Distant supervision for relation extraction."""

import hashlib
from collections.abc import Iterator

from relabel_plugin.corpus.base import Statistic
from relabel_plugin.io.records import Record
from relabel_plugin.kb.fact_index import Argument, FactIndex
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.name_matcher import MatchedSentence
from relabel_plugin.tasks.labeler import AlignmentCounts, Labeler
from relabel_plugin.text.entity_pairs import EntityMention, iter_entity_pairs

_MAX_JOINED_IDS = 10  # in the id of an ambiguous name, in an NA pair

Pair = tuple[str, str]
Example = tuple[tuple[str, ...], str, tuple[str, ...]]  # the head's ids, the relation, the tail's


class RelationLabeler(Labeler):
    """An ordered pair gets a record per fact. A fraction `keep_na` of the other pairs get NA."""

    NEEDS_FACTS = True

    def __init__(self, knowledge_base: KnowledgeBase, keep_na: float, seed: int) -> None:
        super().__init__(knowledge_base, keep_na, seed)
        self._fact_index = FactIndex(knowledge_base)
        self._tails_by_head: dict[str, set[str]] = {}
        for head, tail in knowledge_base.facts:
            self._tails_by_head.setdefault(head, set()).add(tail)

    def compute_statistics(self, counts: AlignmentCounts) -> list[Statistic]:
        pair_count = len(self.knowledge_base.facts)
        return [Statistic("related pairs found", len(counts.related_pairs), pair_count)]

    def label_sentence(
        self, sentence: MatchedSentence, sentence_id: str, base: int, counts: AlignmentCounts
    ) -> Iterator[Record]:
        for head, tail in iter_entity_pairs(sentence.mentions):
            related_pairs = self._find_related_pairs(head.entity_key, tail.entity_key)
            examples: list[Example] = [
                ((head_id,), relation, (tail_id,))
                for head_id, tail_id in related_pairs
                for relation in self.knowledge_base.facts[head_id, tail_id]
            ]
            if related_pairs:
                counts.related_pairs.update(related_pairs)
            elif relations := self._find_date_relations(head, tail):
                examples += [(head.entity_key, label, tail.entity_key) for label in relations]
            elif self._is_na_pair_sampled(head.entity_key, tail.entity_key):
                examples.append((head.entity_key, "NA", tail.entity_key))
            else:
                counts.totals["NA rows dropped"] += 1
            for heads, relation, tails in examples:
                counts.labels[relation] += 1
                h = self._describe_entity(sentence, head, heads, base)
                t = self._describe_entity(sentence, tail, tails, base)
                yield {"token": sentence.tokens, "h": h, "t": t, "relation": relation}

    def _find_related_pairs(self, heads: tuple[str, ...], tails: tuple[str, ...]) -> list[Pair]:
        tail_set = set(tails)
        return [
            (head, tail)
            for head in heads
            if head in self._tails_by_head
            for tail in sorted(self._tails_by_head[head] & tail_set)
        ]

    def _find_date_relations(self, head: EntityMention, tail: EntityMention) -> list[str]:
        """Those of the rows whose date is more or less precise than the text's."""
        if not isinstance(tail.value, str):
            return []
        arguments = [Argument(head.entity_key), Argument((), tail.value)]
        return [relation for _, relation, _ in self._fact_index.find_facts(arguments)]

    def _is_na_pair_sampled(self, heads: tuple[str, ...], tails: tuple[str, ...]) -> bool:
        """The hash depends only on the pair, so a bag is kept or dropped as a whole."""
        key = repr((self._seed, (_join_ids(heads), _join_ids(tails))))
        digest = hashlib.blake2b(key.encode(), digest_size=4).digest()
        return int.from_bytes(digest) / 2**32 < self._keep_na

    def _describe_entity(
        self,
        sentence: MatchedSentence,
        mention: EntityMention,
        entities: tuple[str, ...],
        base: int,
    ) -> Record:
        entity: Record = {
            "id": _join_ids(entities),
            "name": sentence.get_text(mention.start, mention.end),
            "pos": (mention.start, mention.end),
            "offsets": sentence.get_offsets(mention.start, mention.end, base),
        }
        if types := self._get_types(entities) or mention.types:
            entity["type"] = types[0] if len(types) == 1 else types
        return entity


def _join_ids(entities: tuple[str, ...]) -> str:
    omitted_count = len(entities) - _MAX_JOINED_IDS
    return "|".join(entities[:_MAX_JOINED_IDS]) + f"|+{omitted_count}" * (omitted_count > 0)
