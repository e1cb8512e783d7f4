"""The parser of files of documents with entities and facts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from relabel_plugin.corpus.parser import CorpusParser, NewLabels, RecordEdits
from relabel_plugin.formats import fact_records
from relabel_plugin.formats.registry import FACT_FORMATS
from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import RelationSchema
from relabel_plugin.tasks.facts.builder import PairCorpusBuilder
from relabel_plugin.tasks.facts.settings import PairSettings


@dataclass(frozen=True)
class FactParser(CorpusParser):
    """schema: by relation, its argument types and whether it is symmetric."""

    FORMATS = FACT_FORMATS
    RECORDS: ClassVar[Any] = fact_records

    schema: dict[str, RelationSchema] | None = None
    pairs: PairSettings | None = None

    def make_builder(self) -> PairCorpusBuilder:
        return PairCorpusBuilder(self.schema or {}, self.pairs or PairSettings())

    def iter_edits(self, new: NewLabels, records: Iterable[Record], normalize: bool) -> RecordEdits:
        corpus = new.corpus
        bounds = np.searchsorted(corpus.get_document_indices(), range(len(corpus.document_ids) + 1))
        for number, record in enumerate(records):
            indices = range(bounds[number], bounds[number + 1])
            yield record, {i: new.make_edit(i, fact=corpus.get_fact(i)) for i in indices}
