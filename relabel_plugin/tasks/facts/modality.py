"""Recognizing that an English sentence denies a relation, or only supposes it.

A table lists true facts, so its labels almost never show a model such a sentence.
"""

import re

_CUES = re.compile(
    r"\b(?:not(?! only| just| until| long)|never|neither|nor|no (?:evidence|proof|record|link)"
    r"|cannot|(?:fail|refus|declin)\w+ to|den(?:y|ies|ied)|false(?:ly)?|wrongly|mistakenly|untrue"
    r"|(?<!as )if|whether|unless|might|(?:would|could) have|rumou?r\w*|alleged\w*"
    r"|(?:plan|hope|intend|want|expect)\w* to)\b|n['\u2019]t\b"
)  # in lower case only, since a capitalized cue is part of a title
_TITLE_START = re.compile(r"(?!If |Whether |Unless |Neither )\S+ [A-Z]")
# What ends the scope of a cue.
_CLAUSE_BOUNDARY = re.compile(
    r"[;:()]|, |\b(?:but|however|although|though|whereas|while|because|since|until|when|after"
    r"|before|and|who|which)\b",
    re.IGNORECASE,
)


def is_asserted(prefix: str) -> bool:
    """`prefix` is a sentence up to the later of the two mentions."""
    clause = _CLAUSE_BOUNDARY.split(prefix)[-1]
    if clause == prefix and not _TITLE_START.match(clause):
        clause = clause[:1].lower() + clause[1:]
    return not _CUES.search(clause)
