"""Prodigy's JSON lines, from `ner.manual`, `spans.manual` and `rel.manual`."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from relabel_plugin.data.corpus_formats.base import Losses
from relabel_plugin.data.corpus_formats.document import (
    Annotation,
    Document,
    DocumentFormat,
    Edits,
    Relation,
    find_token_span,
)
from relabel_plugin.data.corpus_formats.json_documents import (
    encode_documents,
    make_reader,
    make_rewriter,
    omit_removed,
)
from relabel_plugin.data.corpus_formats.rewriting import write_objects
from relabel_plugin.data.corpus_formats.source import Source
from relabel_plugin.data.formats import Record, omit_keys, validate_record

_TASK_KEYS = ("text", "tokens", "spans", "relations", "answer")
_SPAN_KEYS = ("start", "end", "label", "text", "token_start", "token_end")
_ARGUMENTS = ("head", "child")


class _Span(msgspec.Struct):
    start: int
    end: int
    label: str | None = None
    text: str | None = None


class _Relation(msgspec.Struct):
    label: str
    head_span: _Span | None = None
    child_span: _Span | None = None


class _Task(msgspec.Struct):
    text: str
    spans: list[_Span] | None = None
    relations: list[_Relation] | None = None
    tokens: list[_Span] | None = None
    answer: str = "accept"


def _detect(source: Source) -> bool:
    keys = source.sample_keys
    is_unannotated_task = "_input_hash" in keys and not keys & {"label", "entities", "data"}
    return "text" in keys and ("spans" in keys or is_unannotated_task)


def _parse_task(item: Record, source: Source) -> Document | None:
    task = validate_record(item, _Task)
    if task.answer != "accept" and not source.is_unlabeled:
        source.omitted[f"tasks with the answer {task.answer!r}"] += 1
        return None
    spans = list(task.spans or ())
    mentions = [
        Annotation(s.start, s.end, [s.label] if s.label else [], omit_keys(given, _SPAN_KEYS))
        for s, given in zip(spans, item.get("spans") or (), strict=True)
    ]
    document = Document(task.text, mentions, metadata=omit_keys(item, _TASK_KEYS))
    indices: dict[tuple, int | str] = {
        (span.start, span.end): index for index, span in enumerate(spans)
    }
    for relation in task.relations or ():
        # A relation may attach to a token that is not in `spans`.
        ends = relation.head_span, relation.child_span
        head, tail = (indices.get((span.start, span.end), "") if span else "" for span in ends)
        document.relations.append(Relation(head, tail, relation.label))
    names = [span.text for span in spans]
    return document.resolve_offsets(names) if any(names) else document


def _make_empty_task(document: Document, losses: Losses) -> Record:
    text = document.text
    tokens = [
        {"text": text[s:e], "start": s, "end": e, "id": index, "ws": text[e : e + 1].isspace()}
        for index, (s, e) in enumerate(document.tokenize())
    ]
    task = {"text": text, "tokens": tokens, "spans": [], "answer": "accept"}
    return task | omit_keys(document.metadata, _TASK_KEYS)


def _apply_edits(task: Record, edits: Edits, losses: Losses) -> None:
    document, spans = edits.document, task.get("spans") or []
    relations = task.get("relations") or []
    tokens = [(token["start"], token["end"]) for token in task.get("tokens") or ()]

    def locate(mention: Annotation) -> Record | None:
        start, end = map(document.offsets.to_offset, (mention.start, mention.end))
        if not tokens:
            return {"start": start, "end": end}
        first, last = find_token_span(tokens, start, end)
        if first == last or not start <= tokens[first][0] < tokens[last - 1][1] <= end:
            losses["mentions that split one of Prodigy's tokens"] += 1
            return None
        return {"start": start, "end": end, "token_start": first, "token_end": last - 1}

    for index, mention in edits.mentions.items():
        old = document.mentions[index]
        if mention is None:
            continue
        is_resized = (mention.start, mention.end) != (old.start, old.end)
        if (location := locate(mention) if is_resized else {}) is None:
            continue
        change = location | {"label": mention.get_label(losses)}
        for relation, (*arguments, _) in zip(relations, document.relations, strict=True):
            for key in (k for k, a in zip(_ARGUMENTS, arguments, strict=True) if a == index):
                relation[f"{key}_span"] |= change
                relation |= {key: location["token_end"]} if "token_end" in location else {}
        spans[index] |= change
        spans[index] |= {"text": document.get_name(mention)} if "text" in spans[index] else {}
    is_new_file = edits.new_mentions is document.mentions
    for mention in edits.new_mentions:
        if location := locate(mention):
            extra = omit_keys(mention.extra, _SPAN_KEYS) if is_new_file else {}
            spans.append(location | {"label": mention.get_label(losses)} | extra)
    for index, label in edits.relations.items():
        relations[index]["label"] = label
    for *arguments, label in edits.new_relations:
        relation = {}
        for key, argument in zip(_ARGUMENTS, arguments, strict=True):
            mention = document.mentions[int(argument)]
            span = (locate(mention) or {}) | {"label": mention.get_label(Losses())}
            relation |= {key: span.get("token_end"), f"{key}_span": span}
        relations.append(relation | {"label": label})
    task["spans"] = omit_removed(spans, edits.mentions)
    if edits.new_mentions:
        task["spans"].sort(key=lambda span: span["start"])
    if relations:
        task["relations"] = omit_removed(relations, edits.relations)


def _write(documents: Iterable[Document], output: Path, losses: Losses) -> None:
    write_objects(output, encode_documents(documents, _make_empty_task, _apply_edits, losses))


FORMAT = DocumentFormat(
    _detect, make_reader(_parse_task), _write, make_rewriter(_parse_task, _apply_edits)
)
