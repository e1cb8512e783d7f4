"""A tag for each token: IO, IOB1, IOB2, IOBES, BILOU and BMES."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from relabel_plugin.formats.edits import Edit
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.formats.mention_records import OUTSIDE, edit_record
from relabel_plugin.formats.output import UNTYPED_LABEL, Output
from relabel_plugin.io.records import Record, omit_keys
from relabel_plugin.text.document import Mention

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
    spellings: dict[tuple[str, ...], str] = field(default_factory=dict)  # the file's, by labels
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
            select_terminal_labels(_parse_labels(tag)): split_tag(tag)[1]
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

    def encode(self, mentions: Iterable[Mention], length: int, output: Output) -> list[str]:
        tags, selected = [self.outside] * length, output.remove_overlaps(mentions)
        for mention in selected:
            start, size, name = mention.start, mention.end - mention.start, self._spell(mention)
            prefixes = [self.begin, *[self.inside] * (size - 2), self.end]
            prefixes = prefixes if size > 1 else [self.single]
            previous = split_tag(tags[start - 1]) if start else None
            if prefixes[0] == "I" and previous in (("I", name), ("B", name)):
                prefixes[0] = "B"
            tags[start : mention.end] = [
                self.separator.join(filter(None, (p, name))) for p in prefixes
            ]
        stored = {_get_mention_key(Mention(**mention)) for mention in decode_tags(tags)}
        lost_count = sum(_get_mention_key(mention) not in stored for mention in selected)
        output.warnings["mentions whose boundary or label the tags alter"] += lost_count
        return tags

    def edit_tags(self, tags: Sequence[str], edits: list[Edit], output: Output) -> list[str]:
        """Tags that need no change keep their spelling."""
        record = {"mentions": decode_tags(tags)}
        before = self.encode([Mention(**m) for m in record["mentions"]], len(tags), Output(Path()))
        edit_record(record, edits)
        mentions = [Mention(m["start"], m["end"], m["labels"]) for m in record["mentions"]]
        after = self.encode(mentions, len(tags), output)
        merged = [tag if b == a else a for tag, b, a in zip(tags, before, after, strict=True)]
        return merged if decode_tags(merged) == decode_tags(after) else after

    def _spell(self, mention: Mention) -> str:
        specific_labels = select_terminal_labels(mention.labels)
        if (spelling := self.spellings.get(specific_labels)) is not None:
            return spelling
        if self.begin:
            has_lists = not self.spellings or any("," in s for s in self.spellings.values())
            name = ",".join(mention.labels if has_lists else specific_labels)
        else:
            name = min(specific_labels).lstrip("/").replace("/", "-")
        return "_".join(name.split())


def _get_mention_key(mention: Mention) -> tuple[int, int, tuple[str, ...]]:
    return mention.start, mention.end, select_terminal_labels(mention.labels)
