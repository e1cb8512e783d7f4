"""The parser of files of sentences with mentions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from relabel_plugin.corpus.mentions import MentionCorpusBuilder
from relabel_plugin.corpus.parser import CorpusParser, NewLabels, RecordEdits
from relabel_plugin.errors import InputError
from relabel_plugin.formats import mention_records
from relabel_plugin.formats.registry import MENTION_FORMATS
from relabel_plugin.io.files import read_lines
from relabel_plugin.io.records import Record


@dataclass(frozen=True)
class MentionParser(CorpusParser):
    """type_mapping: new type names, as an object or a file. Unlisted types are dropped."""

    FORMATS = MENTION_FORMATS
    RECORDS: ClassVar[Any] = mention_records
    BUILDER_CLASS: ClassVar[type[MentionCorpusBuilder]] = MentionCorpusBuilder

    type_mapping: dict[str, str] | str | None = None

    def make_builder(self) -> MentionCorpusBuilder:
        if (mapping := self.type_mapping) is None:
            return self.BUILDER_CLASS()
        mapping = _read_type_mapping(mapping) if isinstance(mapping, str) else mapping
        # New names map to themselves, which makes the mapping idempotent.
        return self.BUILDER_CLASS({new: new for new in mapping.values()} | mapping)

    def iter_edits(self, new: NewLabels, records: Iterable[Record], normalize: bool) -> RecordEdits:
        indices = new.corpus.iter_retained_indices()
        for record in records:
            pairs = zip(range(len(record["mentions"])), indices, strict=False)
            edits = {i: new.make_edit(i, mention_index=m) for m, i in pairs if i is not None}
            for index, edit in edits.items() if normalize else ():
                record["mentions"][edit.mention_index]["id"] = new.corpus.get_example_id(index)
            yield record, edits


def _read_type_mapping(path: str) -> dict[str, str]:
    mapping = {}
    for line_number, line in read_lines(path):
        match line.split():
            case [old, new]:
                mapping[old] = new
            case [_, *_]:
                raise InputError(f"{path}:{line_number}: expected an old type and a new type")
    return mapping
