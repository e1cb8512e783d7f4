"""Distant supervision for entity typing."""

from relabel_plugin.tasks.labeler import MentionLabeler


class TypeLabeler(MentionLabeler):
    KEEPS_UNMATCHED_SENTENCES = False
