"""The file formats of each task."""

from collections.abc import Iterable
from types import ModuleType

from relabel_plugin.formats import (
    brat,
    choi,
    conll,
    cotype,
    docbin,
    doccano,
    docred,
    huggingface,
    label_studio,
    mention_documents,
    nyt10,
    prodigy,
    pubtator,
    records,
    relation_documents,
    semeval,
    span_columns,
    table,
    tacred,
)
from relabel_plugin.formats.base import CorpusFormats, DocumentFormat, RecordFormat
from relabel_plugin.formats.edits import Edits
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Parsed, Record, iter_valid_records, omit_keys, parse_items

# Of typing only: in NER, an unmarked token is a negative example.
_SINGLE_MENTION_NAMES = ("choi", "shimaoka", "windowed")


def _adapt_format(documents: DocumentFormat, converter: ModuleType) -> RecordFormat:
    """`converter` is `mention_documents` or `relation_documents`."""

    def read(source: Source) -> Parsed[Record]:
        return parse_items(documents.read(source), lambda d: converter.iter_records(d, source))

    def write(records: Iterable[Record], output: Output) -> None:
        assert documents.write
        documents.write(converter.iter_documents(records, output), output)

    def rewrite(source: Source, edits: Edits, output: Output) -> None:
        lines = iter_valid_records(source.path, documents.read(source))
        resolved = {n: converter.resolve_edits(d, edits[n], output) for n, d in lines if n in edits}
        documents.rewrite(source, resolved, output)

    writer = write if documents.write else None
    return RecordFormat(documents.detect, read, writer, rewrite, documents=documents)


def _describe_mention_mismatch(source: Source) -> str | None:
    if any(MENTION_FORMATS.formats[name].detect(source) for name in _SINGLE_MENTION_NAMES):
        return "each line has one mention, and NER needs all the mentions of a sentence"
    is_nyt10 = any(nyt10.END_MARKER in line for line in source.sample_lines[:1])
    if is_nyt10 or source.sample_keys & {"h", "relationMentions", "subj_start"}:
        return "this is a relations file; typing and NER need `mentions`"
    if source.has_objects():
        return None
    return "expected JSON lines, columns of tokens and tags, or another known layout"


def _describe_relation_mismatch(source: Source) -> str | None:
    if source.sample_keys & {"mentions", "mention_span", "ner_tags"}:
        return "this is an entity typing file; relations need `h` and `t`"
    if source.has_objects():
        return None
    columns = "the columns sentence, head, tail and relation"
    return f"expected JSON lines, a table with {columns}, or another known layout"


MENTION_FORMATS = CorpusFormats(
    {
        "brat": _adapt_format(brat.FORMAT, mention_documents),
        "docbin": _adapt_format(docbin.FORMAT, mention_documents),
        "records": records.MENTION_FORMAT,
        "choi": choi.FORMAT,
        "docred": _adapt_format(docred.FORMAT, mention_documents),
        "huggingface": huggingface.FORMAT,
        "prodigy": _adapt_format(prodigy.FORMAT, mention_documents),
        "label_studio": _adapt_format(label_studio.FORMAT, mention_documents),
        "doccano": _adapt_format(doccano.FORMAT, mention_documents),
        "pubtator": _adapt_format(pubtator.FORMAT, mention_documents),
        "shimaoka": span_columns.SHIMAOKA_FORMAT,
        "windowed": span_columns.WINDOWED_FORMAT,
        "conll": conll.FORMAT,
    },
    _describe_mention_mismatch,
)
NER_FORMATS = CorpusFormats(
    omit_keys(dict(MENTION_FORMATS.formats), _SINGLE_MENTION_NAMES), _describe_mention_mismatch
)
FACT_FORMATS = CorpusFormats(
    {"records": records.FACT_FORMAT}, lambda _: "expected JSON lines with `text` and `entities`"
)
RELATION_FORMATS = CorpusFormats(
    {
        "brat": _adapt_format(brat.FORMAT, relation_documents),
        "records": records.RELATION_FORMAT,
        "cotype": cotype.FORMAT,
        "tacred": tacred.INCLUSIVE_FORMAT,
        "tacred_exclusive": tacred.EXCLUSIVE_FORMAT,
        "docred": _adapt_format(docred.FORMAT, relation_documents),
        "prodigy": _adapt_format(prodigy.FORMAT, relation_documents),
        "label_studio": _adapt_format(label_studio.FORMAT, relation_documents),
        "doccano": _adapt_format(doccano.FORMAT, relation_documents),
        "pubtator": _adapt_format(pubtator.FORMAT, relation_documents),
        "semeval": semeval.FORMAT,
        "table": table.FORMAT,
        "nyt10": nyt10.FORMAT,
    },
    _describe_relation_mismatch,
)
