"""spaCy's `DocBin`. The mentions are `doc.ents` or, in a document without, `doc.spans["sc"]`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from relabel_plugin.errors import InputError
from relabel_plugin.formats.base import DocumentFormat
from relabel_plugin.formats.edits import DocumentEdits
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.files import write_atomically
from relabel_plugin.io.records import Parsed
from relabel_plugin.text.document import Document, Mention

_SPAN_GROUP = "sc"  # the default key of spaCy's span categorizer
_ENTITY_ATTRIBUTES = ("ENT_IOB", "ENT_TYPE", "ENT_KB_ID", "ENT_ID")


def _load_docs(source: Source) -> tuple[Any, Iterator[Any]]:
    from spacy.tokens import DocBin  # slow to import
    from spacy.vocab import Vocab

    try:
        doc_bin = DocBin().from_disk(source.path)
    except (ValueError, KeyError, TypeError, AssertionError):
        raise InputError(f"{source.path}: not a spaCy DocBin, or a truncated one") from None
    doc_bin.store_user_data = any(doc_bin.user_data)
    return doc_bin, doc_bin.get_docs(Vocab())


def _uses_span_group(doc: Any) -> bool:
    return not doc.ents and _SPAN_GROUP in doc.spans


def _get_spans(doc: Any) -> list[Any]:
    return list(doc.spans[_SPAN_GROUP] if _uses_span_group(doc) else doc.ents)


def _make_document(doc: Any, source: Source) -> Document | None:
    is_annotated = doc.has_annotation("ENT_IOB") or _SPAN_GROUP in doc.spans
    if not (is_annotated or source.is_unlabeled):
        source.omitted["documents whose entities are not annotated"] += 1
        return None
    if not _uses_span_group(doc) and any(t.ent_iob == 0 and not t.text.isspace() for t in doc):
        if source.omit_incomplete("mentions"):
            return None
        source.unread["documents' marks of tokens whose annotation is missing"] += 1
    for name in ("TAG", "POS", "LEMMA", "DEP", "MORPH"):
        source.unread[f"documents' {name} attributes"] += bool(doc) and doc.has_annotation(name)
    source.unread["documents' `cats`"] += bool(doc.cats)
    source.unread["documents' `user_data`"] += bool(doc.user_data)
    source.unread["other span groups"] += len(doc.spans) - _uses_span_group(doc)
    mentions = [
        Mention(s.start_char, s.end_char, [s.label_], {"entity": s.kb_id_} if s.kb_id else {})
        for s in _get_spans(doc)
    ]
    token_spans = [(t.idx, t.idx + len(t)) for t in doc if not t.text.isspace()]
    return Document("", doc.text, {}, mentions=mentions, token_spans=token_spans)


def _read(source: Source) -> Parsed[Document]:
    for number, doc in enumerate(_load_docs(source)[1], 1):
        if document := _make_document(doc, source):
            yield number, document


def _make_span(doc: Any, mention: Mention, output: Output, **ids: Any) -> Any:
    label = output.select_label(mention)
    span = doc.char_span(mention.start, mention.end, label, alignment_mode="expand")
    return type(span)(doc, span.start, span.end, label, **ids)


def _write(documents: Iterable[Document], output: Output) -> None:
    from spacy.tokens import Doc, DocBin  # slow to import
    from spacy.vocab import Vocab

    doc_bin, vocab = DocBin(["ORTH", *_ENTITY_ATTRIBUTES]), Vocab()
    for document in documents:
        output.count_lost_keys(document.metadata)
        output.warnings["relations"] += len(document.facts)
        doc = Doc(vocab, *_split_words(document))
        entities = []
        for mention in output.remove_overlaps(document.mentions):
            output.count_lost_keys(mention.metadata, stored=["entity"])
            entity = str(mention.metadata.get("entity", ""))
            entities.append(_make_span(doc, mention, output, kb_id=entity))
        doc.ents = entities
        doc_bin.add(doc)
    with write_atomically(output.path) as stream:
        stream.write(doc_bin.to_bytes())


def _split_words(document: Document) -> tuple[list[str], list[bool]]:
    """Whitespace other than one space after a token is a token of its own."""
    words: list[str] = []
    spaces: list[bool] = []
    text, position = document.text, 0
    for start, end in [*document.tokenize(), (len(text), len(text))]:
        if words and position < start and text[position] == " " and not spaces[-1]:
            spaces[-1], position = True, position + 1
        new_words = list(filter(None, (text[position:start], text[start:end])))
        words += new_words
        spaces += [False] * len(new_words)
        position = end
    return words, spaces


def _rewrite(source: Source, all_edits: Mapping[int, DocumentEdits], output: Output) -> None:
    from spacy.attrs import IDS  # slow to import

    doc_bin, docs = _load_docs(source)
    columns = [doc_bin.attrs.index(IDS[n]) for n in _ENTITY_ATTRIBUTES if IDS[n] in doc_bin.attrs]
    for index, doc in enumerate(docs):
        if not (edits := all_edits.get(index + 1)):
            continue
        old_spans = _get_spans(doc)
        spans = [span for i, span in enumerate(old_spans) if i not in edits.mentions]
        spans += [
            _make_span(doc, mention, output, kb_id=old_spans[i].kb_id, span_id=old_spans[i].id)
            for i, mention in edits.mentions.items()
            if mention
        ]
        spans += [_make_span(doc, mention, output) for mention in edits.new_mentions]
        doc_bin.strings.update(span.label_ for span in spans)
        if _uses_span_group(doc):
            doc.spans[_SPAN_GROUP] = sorted(spans, key=lambda span: span.start)
            doc_bin.span_groups[index] = doc.spans.to_bytes()
            continue
        for token in (token for i in edits.mentions for token in old_spans[i]):
            token.ent_kb_id = token.ent_id = 0
        cleared = [old_spans[i] for i in edits.mentions]
        doc.set_ents([], outside=cleared, default="unmodified")
        doc.set_ents(output.remove_overlaps(spans), default="unmodified")
        doc_bin.tokens[index] = tokens = doc_bin.tokens[index].copy()
        tokens[:, columns] = doc.to_array(doc_bin.attrs)[:, columns]
    with write_atomically(output.path) as stream:
        stream.write(doc_bin.to_bytes())


FORMAT = DocumentFormat(lambda source: source.container == "docbin", _read, _write, _rewrite)
