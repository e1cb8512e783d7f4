"""The file formats of sentences with mentions."""

from dataclasses import replace

from relabel_plugin.formats import (
    brat,
    choi,
    conll,
    docbin,
    doccano,
    docred,
    huggingface,
    label_studio,
    nyt10,
    prodigy,
    pubtator,
    records,
    span_columns,
)
from relabel_plugin.formats.base import CorpusFormats
from relabel_plugin.formats.mention_adapter import make_mention_format
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import omit_keys


def _describe_mismatch(source: Source) -> str | None:
    is_nyt10 = any(nyt10.END_MARKER in line for line in source.sample_lines[:1])
    if is_nyt10 or source.sample_keys & {"h", "relationMentions", "subj_start"}:
        return "this is a relations file; typing and NER need `mentions`"
    if source.has_objects():
        return None
    return "expected JSON lines, columns of tokens and tags, or another known layout"


MENTION_FORMATS = CorpusFormats(
    {
        "brat": make_mention_format(brat.FORMAT),
        "docbin": make_mention_format(docbin.FORMAT),
        "records": records.MENTION_FORMAT,
        "choi": choi.FORMAT,
        "docred": make_mention_format(docred.FORMAT),
        "huggingface": huggingface.FORMAT,
        "prodigy": make_mention_format(prodigy.FORMAT),
        "label_studio": make_mention_format(label_studio.FORMAT),
        "doccano": make_mention_format(doccano.FORMAT),
        "pubtator": make_mention_format(pubtator.FORMAT),
        "shimaoka": span_columns.SHIMAOKA_FORMAT,
        "windowed": span_columns.WINDOWED_FORMAT,
        "conll": conll.FORMAT,
    },
    _describe_mismatch,
    aliases={"tagged": "conll"},
)


def _reject_single_mention_format(source: Source) -> str | None:
    if any(MENTION_FORMATS.formats[name].detect(source) for name in _SINGLE_MENTION_NAMES):
        return "each line has one mention, and NER needs all the mentions of a sentence"
    return _describe_mismatch(source)


# For NER, in which an unmarked token is a negative example.
_SINGLE_MENTION_NAMES = ("choi", "shimaoka", "windowed")
SENTENCE_FORMATS = replace(
    MENTION_FORMATS,
    formats=omit_keys(dict(MENTION_FORMATS.formats), _SINGLE_MENTION_NAMES),
    describe_mismatch=_reject_single_mention_format,
)
