"""Distant supervision for named entity recognition."""

from relabel_plugin.tasks.labeler import MentionLabeler


class NerLabeler(MentionLabeler):
    KEEPS_UNMATCHED_SENTENCES = True  # they may have entities that the knowledge base lacks
