"""doccano's JSON lines: spans as triples, or as objects with relations between them.

doccano counts UTF-16 code units, as a browser does, or grapheme clusters if the project says so.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import msgspec
import regex

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import DocumentFormat
from relabel_plugin.formats.edits import DocumentEdits
from relabel_plugin.formats.json_documents import encode_documents, omit_removed, read_documents
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Parsed, Record, omit_keys, validate_record
from relabel_plugin.text.document import Document, Fact, Mention
from relabel_plugin.text.offsets import OffsetMap, detect_offset_map, is_plausible

_SPAN_LIST_KEYS = ("entities", "label", "labels", "annotations")  # by version and project type
_EXAMPLE_KEYS = ("text", "data", "relations", *_SPAN_LIST_KEYS)


class _Entity(msgspec.Struct):
    start_offset: int
    end_offset: int
    label: str | int
    id: str | int | None = None


class _Relation(msgspec.Struct):
    from_id: str | int
    to_id: str | int
    type: str


class _GraphemeOffsetMap(OffsetMap):
    def __init__(self, text: str) -> None:
        # doccano's splitter predates Unicode 15.1, so a virama joins no consonants.
        clusters = regex.finditer(r"\X", regex.sub(r"\p{ccc=9}", "\u0300", text))
        self._boundaries = [0, *(cluster.end() for cluster in clusters)]

    def to_index(self, offset: int) -> int:
        nearest = min(max(offset, 0), len(self._boundaries) - 1)
        return self._boundaries[nearest] + offset - nearest

    def to_offset(self, index: int) -> int:
        return bisect_left(self._boundaries, index)

    def is_boundary(self, index: int) -> bool:
        return self.to_index(self.to_offset(index)) == index


class _Project(NamedTuple):
    """The settings that an export does not state."""

    span_list_keys: list[str]  # in order of preference
    counts_graphemes: bool = False

    def find_span_list_key(self, item: Record) -> str | None:
        return next((key for key in self.span_list_keys if _is_span_list(item.get(key))), None)


def _is_span_list(value: Any) -> bool:
    if not isinstance(value, list):
        return False
    first: Any = next(iter(value), [])
    return "start_offset" in first if isinstance(first, dict) else isinstance(first, list)


def _get_text(item: Record) -> Any:
    return item.get("text", item.get("data"))


def _detect(source: Source) -> bool:
    items = [item for item in source.sample_objects if isinstance(_get_text(item), str)]
    lists = [[v for item in items if isinstance(v := item.get(k), list)] for k in _SPAN_LIST_KEYS]
    are_spans = [all(map(_is_span_list, values)) for values in lists if any(values)]
    return any(are_spans) if are_spans else any(lists)


def _infer_project(source: Source) -> _Project:
    """An export writes its spans in every example, after the metadata that was imported.

    Offsets count graphemes if more spans then fall between words than in any other count.
    """
    items = source.sample_objects

    def rank_key(key: str) -> tuple[bool, int, int]:
        examples = [item for item in items if _is_span_list(item.get(key))]
        is_used = any(item[key] or "Comments" in item for item in examples)
        return is_used, len(examples), list(examples[0]).index(key) if examples else 0

    def compare_counts(item: Record) -> Iterator[int]:
        """For each span that falls between words: 1 if counted in graphemes, -1 otherwise."""
        text, key = _get_text(item), project.find_span_list_key(item)
        if key and isinstance(text, str) and (not text.isascii() or "\r" in text):
            spans, graphemes = _list_offsets(_parse_entities(item[key])), _GraphemeOffsetMap(text)
            for sign, offsets in ((1, graphemes), (-1, detect_offset_map(text, spans, "utf16"))):
                for start, end in (map(offsets.to_index, span[:2]) for span in spans):
                    is_aligned = graphemes.is_boundary(start) and graphemes.is_boundary(end)
                    yield sign * (is_aligned and is_plausible(text, start, end, None))

    project = _Project(sorted(_SPAN_LIST_KEYS, key=rank_key, reverse=True))
    return project._replace(counts_graphemes=sum(source.parse_sample(compare_counts)) > 0)


def _parse_entities(spans: list[Any]) -> list[_Entity]:
    parsed = validate_record(spans, list[tuple[int, int, str] | _Entity])
    return [_Entity(*span) if isinstance(span, tuple) else span for span in parsed]


def _list_offsets(entities: list[_Entity]) -> list[tuple[int, int, Any]]:
    return [(entity.start_offset, entity.end_offset, None) for entity in entities]


def _has_objects(item: Record, key: str) -> bool:
    """A project with relations has objects as spans. One without has triples."""
    spans = item[key]
    return isinstance(spans[0], dict) if spans else "relations" in item or key == "annotations"


def _parse_example(project: _Project, item: Record, source: Source) -> Document | None:
    text, key = _get_text(item), project.find_span_list_key(item)
    others = [value for k in _SPAN_LIST_KEYS if k != key and (value := item.get(k))]
    if not isinstance(text, str) or (key is None and others):
        raise MalformedRecordError("expected `text`, and a list of spans in `label` or `entities`")
    if key is None and not source.is_unlabeled:
        source.omitted["examples that are not annotated"] += 1
        return None
    has_relations = key is not None and _has_objects(item, key)
    if not has_relations and source.omit_incomplete("relations"):
        return None
    links = item.get("relations") or []
    source.unread["imported labels"] += len(others) + bool(links and not has_relations)
    entities = _parse_entities(item[key] if key else [])
    indices = {entity.id: index for index, entity in enumerate(entities)}
    document = Document(item.get("id", ""), text, omit_keys(item, _EXAMPLE_KEYS))
    document.mentions = [Mention(e.start_offset, e.end_offset, [str(e.label)]) for e in entities]
    for link in validate_record(links if has_relations else [], list[_Relation]):
        if unknown := [i for i in (link.from_id, link.to_id) if i not in indices]:
            raise MalformedRecordError(f"a relation refers to {unknown[0]!r}, not to a mention")
        document.facts.append(Fact(indices[link.from_id], indices[link.to_id], link.type))
    if project.counts_graphemes:
        return document.resolve_offsets([None] * len(entities), _GraphemeOffsetMap(text))
    offsets = detect_offset_map(text, _list_offsets(entities), "utf16")
    return document.resolve_offsets([None] * len(entities), offsets)


def _apply_edits(project: _Project, item: Record, edits: DocumentEdits, output: Output) -> None:
    key = str(project.find_span_list_key(item))
    has_objects = _has_objects(item, key)
    spans, relations = item[key], (item.get("relations") or []) if has_objects else []
    used_ids = [x.get("id") for x in (*spans, *relations) if isinstance(x, dict)]
    new_ids = count(max((i for i in used_ids if isinstance(i, int)), default=0) + 1)

    def encode(mention: Mention, span: Any) -> Any:
        start, end = edits.document.get_file_offsets(mention)
        label = output.select_label(mention)
        if not has_objects:
            return [start, end, label]
        value = int(label) if isinstance(span.get("label"), int) and label.isdecimal() else label
        return span | {"label": value, "start_offset": start, "end_offset": end}

    for index, mention in edits.mentions.items():
        spans[index] = mention and encode(mention, spans[index])
    spans += [encode(mention, {"id": next(new_ids)}) for mention in edits.new_mentions]
    for index, label in edits.facts.items():
        relations[index]["type"] = label
    for head, tail, label in edits.new_facts:
        head_id, tail_id = (spans[int(i)].setdefault("id", next(new_ids)) for i in (head, tail))
        relations.append({"id": next(new_ids), "from_id": head_id, "to_id": tail_id, "type": label})
    item[key] = omit_removed(spans, edits.mentions)
    if relations:
        item["relations"] = omit_removed(relations, edits.facts)


def _read(source: Source) -> Parsed[Document]:
    return read_documents(partial(_parse_example, _infer_project(source)), source)


def _write(documents: Iterable[Document], output: Output) -> None:
    """The examples of a project all have one form."""
    documents = list(documents)
    keys = ("entities", "relations") if any(d.facts for d in documents) else ("label",)

    def make_example(document: Document) -> Record:
        document.offset_map = OffsetMap(document.text, "utf16")
        output.count_lost_keys(*(mention.metadata for mention in document.mentions))
        example = omit_keys(document.metadata, _EXAMPLE_KEYS) | {"text": document.text}
        return example | {key: [] for key in keys}

    apply_edits = partial(_apply_edits, _Project(list(_SPAN_LIST_KEYS)))
    output.write_objects(encode_documents(documents, make_example, apply_edits, output))


def _rewrite(source: Source, edits: Mapping[int, DocumentEdits], output: Output) -> None:
    output.rewrite_objects(source, edits, partial(_apply_edits, _infer_project(source)))


FORMAT = DocumentFormat(_detect, _read, _write, _rewrite)
