"""What aligning relations needs beyond the names: entities, values and symmetric facts."""

from collections import Counter
from collections.abc import Iterator

from relabel_plugin.inference.entities import EntityFinder
from relabel_plugin.inference.mentions import TokenMention
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.name_index import NameEntry
from relabel_plugin.kb.name_matcher import MatchedSentence
from relabel_plugin.text.entity_pairs import EntityMention
from relabel_plugin.workflows.project.schema_draft import draft_schema


class EntityMatcher:
    """Has the interface of `NameMatcher`, and also matches the variants and values in a text."""

    def __init__(self, knowledge_base: KnowledgeBase, language: str, ignore_case: bool) -> None:
        self._finder = EntityFinder(
            None, knowledge_base, language=language, ignore_case=ignore_case
        )

    def pop_case_mismatches(self) -> Counter[str]:
        return self._finder.matcher.pop_case_mismatches()

    def match_sentences(self, text: str) -> Iterator[MatchedSentence]:
        """A date that the table lacks has its value as its id. An ambiguous surname is omitted."""
        for sentence in self._finder.tag_texts([text])[0]:
            mentions = [m for m in sentence.mentions if m.kb_ids or m.value is not None]
            yield MatchedSentence(
                sentence.tokens, sentence.offsets, [*map(_convert_mention, mentions)]
            )


def add_reverse_facts(knowledge_base: KnowledgeBase, language: str) -> int:
    """Add the missing direction of each symmetric relation's facts. Returns their number."""
    relations, facts = draft_schema(knowledge_base, language).relations, knowledge_base.facts
    count = 0
    for (head, tail), labels in list(facts.items()):
        given = facts.get((tail, head), ())
        if missing := [x for x in labels if relations[x].symmetric and x not in given]:
            facts[tail, head] = tuple(sorted([*given, *missing]))
            count += len(missing)
    return count


def _convert_mention(mention: TokenMention) -> EntityMention:
    ids, types = mention.kb_ids or (str(mention.value),), (mention.type,) if mention.type else ()
    entry = NameEntry(mention.kb_names, ids)
    return EntityMention(mention.start, mention.end, ids, entry, mention.value, types)
