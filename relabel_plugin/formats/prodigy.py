"""Prodigy's JSON lines, from `ner.manual`, `spans.manual` and `rel.manual`."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from itertools import product
from pathlib import Path

import msgspec

from relabel_plugin.formats.base import DocumentFormat
from relabel_plugin.formats.edits import DocumentEdits
from relabel_plugin.formats.json_documents import Grouping, encode_documents, read_documents
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, omit_keys, validate_record
from relabel_plugin.text import format_1
from relabel_plugin.text.document import Document, Fact, Mention, find_token_span

_TASK_KEYS = ("text", "tokens", "spans", "relations", "answer")
_SPAN_KEYS = ("start", "end", "label", "text", "token_start", "token_end")
_ARGUMENTS = ("head", "child")
# These interfaces show spans, but the annotator cannot add one that is missing.
_READ_ONLY_VIEWS = ("ner", "spans", "choice", "classification")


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


def _get_input_key(item: Record) -> Hashable:
    is_accepted = "_input_hash" in item and item.get("answer") == "accept"
    return (str(item["_input_hash"]), str(item.get("text"))) if is_accepted else None


def _get_span_key(span: Record | None) -> tuple:
    parsed = span and validate_record(span, _Span)
    return (parsed.start, parsed.end, parsed.label or None) if parsed else ()


def _get_relation_key(relation: Record) -> tuple:
    spans = (_get_span_key(relation.get(f"{key}_span"))[:2] for key in _ARGUMENTS)
    return (*spans, relation["label"])


def _is_accepted(span: Record) -> bool:
    return span.get("answer", "accept") == "accept"


def _overlaps(first_key: tuple, second_key: tuple) -> bool:
    return first_key[0] < second_key[1] and second_key[0] < first_key[1]


def _merge_tasks(merged: Record | None, item: Record, source: Source) -> Record:
    """Of two tasks' spans that overlap, the longer is kept; of equally long ones, the later."""
    validate_record(item, _Task)
    if merged is None:
        return omit_keys(item, ["tokens"])
    source.unread["further tasks of an input, merged into its first"] += 1
    old, new = (
        {_get_span_key(span): span for span in task.get("spans") or () if _is_accepted(span)}
        for task in (merged, item)
    )
    spans = old | new
    for first, second in product(old.keys() - new.keys(), new.keys() - old.keys()):
        if _overlaps(first, second):
            shorter = second if second[1] - second[0] < first[1] - first[0] else first
            source.unread["spans that conflict with another task's"] += shorter in spans
            spans.pop(shorter, None)
    merged["spans"] = list(spans.values())
    if "relations" in item:
        relations = [*(merged.get("relations") or ()), *(item["relations"] or ())]
        merged["relations"] = list({_get_relation_key(r): r for r in relations}.values())
    if merged.get("_view_id") in _READ_ONLY_VIEWS:
        merged["_view_id"] = item.get("_view_id")
    return merged


def _parse_task(item: Record, source: Source) -> Document | None:
    task = validate_record(item, _Task)
    answer = task.answer if item.keys() & {"answer", "spans"} or format_1.is_enabled() else None
    if answer != "accept" and not source.is_unlabeled:
        source.omitted[f"tasks with the answer {answer!r}" if answer else "unanswered tasks"] += 1
        return None
    if (view := item.get("_view_id")) in _READ_ONLY_VIEWS and source.omit_incomplete("mentions"):
        return None
    has_relations = view in (None, "relations") or "relations" in item
    if not has_relations and source.omit_incomplete("relations"):
        return None
    pairs = zip(task.spans or (), item.get("spans") or (), strict=True)
    accepted = [(span, given) for span, given in pairs if _is_accepted(given)]
    source.unread["spans that were not accepted"] += len(task.spans or ()) - len(accepted)
    document = Document(item.get("id", ""), task.text, omit_keys(item, _TASK_KEYS))
    indices: dict[tuple, int | str] = {}
    for index, (span, given) in enumerate(accepted):
        labels, metadata = [span.label] if span.label else [], omit_keys(given, _SPAN_KEYS)
        document.mentions.append(Mention(span.start, span.end, labels, metadata))
        indices[span.start, span.end] = index
    for relation in task.relations or ():
        # A relation may attach to a token that is not in `spans`.
        ends = relation.head_span, relation.child_span
        head, tail = (indices.get((span.start, span.end), "") if span else "" for span in ends)
        document.facts.append(Fact(head, tail, relation.label))
    names = [span.text for span, _ in accepted]
    return document.resolve_offsets(names) if any(names) else document


def _make_empty_task(document: Document) -> Record:
    text = document.text
    tokens = [
        {"text": text[s:e], "start": s, "end": e, "id": index, "ws": text[e : e + 1].isspace()}
        for index, (s, e) in enumerate(document.tokenize())
    ]
    task = {"text": text, "tokens": tokens, "spans": [], "answer": "accept"}
    return task | omit_keys(document.metadata, _TASK_KEYS)


def _apply_edits(task: Record, edits: DocumentEdits, output: Output) -> None:
    """`task` may have only some of the document's annotations, so they are found by value."""
    document, spans = edits.document, task.get("spans") or []
    relations = task.get("relations") or []
    tokens = [_get_span_key(token)[:2] for token in task.get("tokens") or ()]

    def locate(mention: Mention) -> Record | None:
        start, end = document.get_file_offsets(mention)
        if not tokens:
            return {"start": start, "end": end}
        first, last = find_token_span(tokens, start, end)
        if first == last or not start <= tokens[first][0] < tokens[last - 1][1] <= end:
            output.warnings["mentions that split one of Prodigy's tokens"] += 1
            return None
        return {"start": start, "end": end, "token_start": first, "token_end": last - 1}

    def get_key(index: int | str) -> tuple:
        if isinstance(index, str):
            return ()
        mention = document.mentions[index]
        return (*document.get_file_offsets(mention), next(iter(mention.labels), None))

    # By key. A relation to a token that is not a mention has an empty key for it.
    extents = {get_key(index)[:2] for index in range(len(document.mentions))} if relations else ()
    labels: dict[tuple, str | None] = {
        (get_key(relation.head)[:2], get_key(relation.tail)[:2], relation.label): label
        for index, label in edits.facts.items()
        for relation in [document.facts[index]]
    }
    for relation in relations:
        *arguments, label = _get_relation_key(relation)
        key: tuple = *(extent if extent in extents else () for extent in arguments), label
        relation["label"] = labels.get(key, label)
    old_spans = [(span, _get_span_key(span)) for span in spans if _is_accepted(span)]
    retained_keys = set(map(get_key, range(len(document.mentions)))) if edits.mentions else ()
    removed = []
    for index, mention in edits.mentions.items():
        old, key = document.mentions[index], get_key(index)
        own = [span for span, span_key in old_spans if span_key == key]
        # A span that lost a conflict with this one must not take its place.
        removed += [s for s, k in old_spans if k not in retained_keys and _overlaps(k, key)]
        if mention is None:
            removed += own
            continue
        is_resized = (mention.start, mention.end) != (old.start, old.end)
        if (location := locate(mention) if is_resized else {}) is None:
            continue
        change = location | {"label": output.select_label(mention)}
        for relation, name in product(relations, _ARGUMENTS):
            if _get_span_key(relation.get(f"{name}_span"))[:2] == key[:2]:
                relation[f"{name}_span"] |= change
                relation |= {name: location["token_end"]} if "token_end" in location else {}
        for span in own:
            span |= change | ({"text": document.get_name(mention)} if "text" in span else {})
    for mention in edits.new_mentions:
        if location := locate(mention):
            metadata = omit_keys(mention.metadata, _SPAN_KEYS)
            spans.append(location | {"label": output.select_label(mention)} | metadata)
    for *arguments, label in edits.new_facts:
        relation = {}
        for name, argument in zip(_ARGUMENTS, arguments, strict=True):
            mention = document.mentions[int(argument)]
            span = (locate(mention) or {}) | {"label": Output(Path()).select_label(mention)}
            relation |= {name: span.get("token_end"), f"{name}_span": span}
        relations.append(relation | {"label": label})
    task["spans"] = [span for span in spans if not any(span is other for other in removed)]
    if edits.new_mentions:
        task["spans"].sort(key=lambda span: _get_span_key(span)[0])
    if relations:
        task["relations"] = [relation for relation in relations if relation["label"] is not None]


def _write(documents: Iterable[Document], output: Output) -> None:
    output.write_objects(encode_documents(documents, _make_empty_task, _apply_edits, output))


def _rewrite(source: Source, edits: Mapping[int, DocumentEdits], output: Output) -> None:
    output.rewrite_objects(source, _GROUPING.spread_edits(source, edits), _apply_edits)


_GROUPING = Grouping(_get_input_key, _merge_tasks)
_read = partial(read_documents, _parse_task, grouping=_GROUPING)
FORMAT = DocumentFormat(_detect, _read, _write, _rewrite)
