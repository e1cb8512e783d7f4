"""The parser of relation corpora."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from relabel_plugin.corpus.base import Corpus
from relabel_plugin.corpus.parser import CorpusParser, NewLabels, RecordEdits
from relabel_plugin.errors import InputError
from relabel_plugin.formats import relation_records
from relabel_plugin.formats.registry import RELATION_FORMATS
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record, iter_valid_records
from relabel_plugin.tasks.relations.corpus import BagCorpusBuilder


@dataclass(frozen=True)
class RelationParser(CorpusParser):
    FORMATS = RELATION_FORMATS
    RECORDS: ClassVar[Any] = relation_records
    COMPLETE_KIND = "relations"

    def make_builder(self) -> BagCorpusBuilder:
        return BagCorpusBuilder()

    def iter_edits(self, new: NewLabels, records: Iterable[Record], normalize: bool) -> RecordEdits:
        corpus = new.corpus
        for record, row in zip(records, corpus.iter_retained_indices(), strict=False):
            if row is None:
                yield record, {}
                continue
            if normalize and None in (record["h"].get("pos"), record["t"].get("pos")):
                record["token"] = corpus.sentences.get_tokens(row)
                record["h"]["pos"], record["t"]["pos"] = corpus.spans[row].reshape(2, 2).tolist()
            yield record, {(index := int(corpus.sentence_bag_indices[row])): new.make_edit(index)}

    def check_labels(self, path: PathLike, corpus: Corpus, na_label: str | None) -> None:
        labels = corpus.count_labels()
        names = [name for name in relation_records.NA_NAMES if name in labels]
        if na_label is None and len(names) > 1:
            lines = iter_valid_records(path, self.parse_lines(path))
            number = next((n for n, r in lines if str(r.get("relation")).strip() == names[1]), 1)
            raise InputError(
                f"{path}:{number}: both {names[0]!r} and {names[1]!r} are names for no relation; "
                "use one of them, or set na_label if the other is a relation"
            )
