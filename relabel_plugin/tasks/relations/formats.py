"""The file formats of relation corpora, and the parser that reads them."""

from dataclasses import dataclass

from relabel_plugin.corpus.base import Corpus
from relabel_plugin.corpus.parser import CorpusParser
from relabel_plugin.errors import InputError
from relabel_plugin.formats import (
    brat,
    cotype,
    doccano,
    docred,
    label_studio,
    nyt10,
    prodigy,
    pubtator,
    records,
    relation_records,
    semeval,
    tacred,
)
from relabel_plugin.formats.base import CorpusFormats
from relabel_plugin.formats.relation_adapter import make_relation_format
from relabel_plugin.formats.source import Source
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record, iter_valid_records
from relabel_plugin.tasks.relations import table_format
from relabel_plugin.tasks.relations.corpus import BagCorpusBuilder


def _describe_mismatch(source: Source) -> str | None:
    if source.sample_keys & {"mentions", "mention_span", "ner_tags"}:
        return "this is an entity typing file; relations need `h` and `t`"
    if source.has_objects():
        return None
    return (
        "expected JSON lines, a table with the columns sentence, head, tail and relation, "
        "or another known layout"
    )


@dataclass(frozen=True)
class RelationParser(CorpusParser):
    RECORD_SCHEMA = relation_records.Line
    COMPLETE_KIND = "relations"
    FORMATS = CorpusFormats(
        {
            "brat": make_relation_format(brat.FORMAT),
            "records": records.RELATION_FORMAT,
            "cotype": cotype.FORMAT,
            "tacred": tacred.INCLUSIVE_FORMAT,
            "tacred_exclusive": tacred.EXCLUSIVE_FORMAT,
            "docred": make_relation_format(docred.FORMAT),
            "prodigy": make_relation_format(prodigy.FORMAT),
            "label_studio": make_relation_format(label_studio.FORMAT),
            "doccano": make_relation_format(doccano.FORMAT),
            "pubtator": make_relation_format(pubtator.FORMAT),
            "semeval": semeval.FORMAT,
            "table": table_format.FORMAT,
            "nyt10": nyt10.FORMAT,
        },
        _describe_mismatch,
    )

    def make_builder(self) -> BagCorpusBuilder:
        return BagCorpusBuilder()

    def standardize_spans(self, record: Record) -> None:
        relation_records.standardize_spans(record, self.spans)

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
