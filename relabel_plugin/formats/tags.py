"""A tag for each token: IO, IOB1, IOB2, IOBES, BILOU and BMES."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from relabel_plugin.formats.base import Losses, count_lost_marks
from relabel_plugin.formats.document import UNTYPED_LABEL, Annotation
from relabel_plugin.formats.mentions import (
    count_lost_non_entities,
    get_mention_key,
    make_annotation,
    select_disjoint,
)
from relabel_plugin.io.records import Record, omit_keys

OUTSIDE = "O"
_OUTSIDE_TAGS = (OUTSIDE, "0")
_PREFIXED_TAG = re.compile(r"([BIMELSU])(?:(?:-|(?<=[BI])_)(.+))?")
# Markup, a number, a placeholder, or a prefix in another case or position.
_NOT_A_TYPE = re.compile(r".*[=()*|].*|[\W\d_]+|o|[bi][-_].+|[BI][:/.].+|.+[-_][BI]")


@lru_cache(maxsize=10_000)
def split_tag(tag: str) -> tuple[str, str]:
    """The prefix, which is empty in the IO scheme, and the type as it is written."""
    match = _PREFIXED_TAG.fullmatch(tag)
    return (match[1], match[2] or "") if match else ("", tag)


def is_prefixed_or_outside(tag: str) -> bool:
    return tag == OUTSIDE or bool(split_tag(tag)[0])


def has_prefixed_tag(tags: Iterable[str]) -> bool:
    """The other prefixes may start the name of a type, as in `E-mail`."""
    return any(tag.startswith(("B-", "I-", "B_", "I_")) for tag in tags)


@lru_cache(maxsize=10_000)
def is_valid_tag(tag: str, has_prefixes: bool) -> bool:
    """`has_prefixes`: whether the file's other tags have them."""
    prefix, name = split_tag(tag)
    if prefix:
        return not re.search(r"[|+;][BI]-", name)  # the tags of several layers
    return tag in _OUTSIDE_TAGS or not (has_prefixes or not tag or _NOT_A_TYPE.fullmatch(tag))


@lru_cache(maxsize=10_000)
def _parse_labels(tag: str) -> tuple[str, ...]:
    """FIGER separates several types by commas. Few-NERD has no prefix, and writes coarse-fine."""
    prefix, name = split_tag(tag)
    if prefix:
        return tuple(sorted(name.split(","))) if name else (UNTYPED_LABEL,)
    return ("/" + tag.replace("/", "_").replace("-", "/", 1) if "-" in tag else tag,)


def decode_tags(tags: Sequence[str]) -> list[Record]:
    """The mentions, in any scheme: as in conlleval, a change of type starts a mention."""
    mentions: list[Record] = []
    open_labels = None  # of the mention that the next token may continue
    for index, tag in enumerate(tags):
        if tag in _OUTSIDE_TAGS:
            open_labels = None
            continue
        prefix, labels = split_tag(tag)[0], _parse_labels(tag)
        if labels == open_labels and prefix not in ("B", "S", "U"):
            mentions[-1]["end"] += 1
        else:
            mentions.append({"start": index, "end": index + 1, "labels": list(labels)})
        open_labels = None if prefix in ("E", "L", "S", "U") else labels
    return mentions


@dataclass
class TagScheme:
    """The prefix for each position in a mention. The defaults are IOB2."""

    begin: str = "B"
    inside: str = "I"
    end: str = "I"
    single: str = "B"
    spellings: dict[frozenset[str], str] = field(default_factory=dict)  # the file's, by labels
    outside: str = OUTSIDE
    separator: str = "-"

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sequence[str]]) -> "TagScheme":
        first_prefixes: Counter[str] = Counter()
        distinct_tags: dict[str, None] = {}
        for tags in sentences:
            first_prefixes.update(split_tag(tags[m["start"]])[0] for m in decode_tags(tags))
            distinct_tags.update(dict.fromkeys(tags))
        outside = next((tag for tag in _OUTSIDE_TAGS if tag in distinct_tags), OUTSIDE)
        distinct_tags = omit_keys(distinct_tags, _OUTSIDE_TAGS)
        separator = next((tag[1] for tag in distinct_tags if all(split_tag(tag))), "-")
        prefixes = {split_tag(tag)[0] for tag in distinct_tags}
        spellings = {
            get_mention_key(Annotation(0, 0, list(_parse_labels(tag))))[2]: split_tag(tag)[1]
            for tag in reversed(distinct_tags)
        }
        inside = "M" if "M" in prefixes else "I"
        begin = "I" if first_prefixes["I"] > first_prefixes["B"] else "B"  # IOB1 or IOB2
        positions = begin, "I", "I", begin
        if prefixes == {""}:
            positions = "", "", "", ""
        elif prefixes & {"L", "U"}:
            positions = "B", inside, "L", "U"
        elif prefixes & {"E", "S", "M"}:
            positions = "B", inside, "E", "S"
        return cls(*positions, spellings, outside, separator)

    def encode(self, mentions: Iterable[Annotation], length: int, losses: Losses) -> list[str]:
        tags, selected = [self.outside] * length, select_disjoint(mentions, losses)
        for mention in selected:
            start, size, name = mention.start, mention.end - mention.start, self._spell(mention)
            prefixes = [self.begin, *[self.inside] * (size - 2), self.end]
            prefixes = prefixes if size > 1 else [self.single]
            if (
                prefixes[0] == "I"
                and start
                and split_tag(tags[start - 1]) in (("I", name), ("B", name))
            ):
                prefixes[0] = "B"
            tags[start : mention.end] = [
                self.separator.join(filter(None, (p, name))) for p in prefixes
            ]
        stored = {get_mention_key(make_annotation(mention)) for mention in decode_tags(tags)}
        lost_count = sum(get_mention_key(mention) not in stored for mention in selected)
        losses["mentions whose boundary or label the tags alter"] += lost_count
        return tags

    def correct_tags(self, tags: Sequence[str], record: Record, losses: Losses) -> list[str]:
        """`tags` with the mentions of `record`. Tags that need no change keep their spelling."""
        count_lost_marks(losses, record["mentions"])
        count_lost_non_entities(losses, record)
        old, new = ([*map(make_annotation, m)] for m in (decode_tags(tags), record["mentions"]))
        if set(map(get_mention_key, old)) == set(map(get_mention_key, new)):
            return list(tags)
        before, after = self.encode(old, len(tags), Losses()), self.encode(new, len(tags), losses)
        merged = [tag if b == a else a for tag, b, a in zip(tags, before, after, strict=True)]
        return merged if decode_tags(merged) == decode_tags(after) else after

    def _spell(self, mention: Annotation) -> str:
        specific_labels = get_mention_key(mention)[2]
        if (spelling := self.spellings.get(specific_labels)) is not None:
            return spelling
        if self.begin:
            has_lists = not self.spellings or any("," in s for s in self.spellings.values())
            name = ",".join(mention.labels if has_lists else sorted(specific_labels))
        else:
            name = min(specific_labels).lstrip("/").replace("/", "-")
        return "_".join(name.split())
