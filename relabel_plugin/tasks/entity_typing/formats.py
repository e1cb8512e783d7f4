"""The parser of typing corpora."""

from dataclasses import dataclass

from relabel_plugin.corpus.mention_parser import MentionParser


@dataclass(frozen=True)
class TypingParser(MentionParser):
    """Its examples are the mentions of the records."""
