"""Label Studio's JSON and JSON-MIN exports of a project with `Labels` on a `Text`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from relabel_plugin.data.corpus_formats.base import Losses, count_lost_keys
from relabel_plugin.data.corpus_formats.document import (
    Annotation,
    Document,
    DocumentFormat,
    Edits,
    EditSupplier,
    ParsedDocument,
    Relation,
)
from relabel_plugin.data.corpus_formats.json_documents import (
    encode_documents,
    make_reader,
    make_rewriter,
)
from relabel_plugin.data.corpus_formats.rewriting import write_objects
from relabel_plugin.data.corpus_formats.source import Source
from relabel_plugin.data.formats import Record, omit_keys, validate_record
from relabel_plugin.data.hierarchy import select_terminal_labels
from relabel_plugin.errors import MalformedRecordError

_UNLABELED_RELATION = "related"
_MINIMAL_KEY = "label"
_TAG_NAMES = {"from_name": "label", "to_name": "text"}  # of the template for named entities


class _Value(msgspec.Struct):
    start: int
    end: int
    labels: list[str]
    text: str | None = None


class _Result(msgspec.Struct):
    type: str = ""
    id: str | int | None = None
    value: dict[str, Any] = {}
    from_id: str | int | None = None
    to_id: str | int | None = None
    direction: str = "right"
    labels: list[str] | None = None


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []  # before version 1.0
    predictions: list[_Annotation | int] = []  # an export may list only their ids


def _find_minimal_key(item: Record) -> str | None:
    """In JSON-MIN, the key of the list of span values."""
    for key, values in omit_keys(item, ("mentions", "spans")).items():
        first = values[0] if isinstance(values, list) and values else None
        if isinstance(first, dict) and {"start", "labels"} <= first.keys():
            return key
    return None


def _detect(source: Source) -> bool:
    return any(
        isinstance(i.get("data"), dict) or _find_minimal_key(i) for i in source.sample_objects
    )


def _select_results(item: Record, unread: Losses) -> list[Record] | None:
    """Of the ground truth, else of the last annotation not cancelled, else of a prediction."""
    task = validate_record(item, _Task)
    for key in ("annotations", "completions", "predictions"):
        indices = [
            (annotation.ground_truth, index)
            for index, annotation in enumerate(getattr(task, key))
            if isinstance(annotation, _Annotation) and not annotation.was_cancelled
        ]
        if indices:
            unread["further annotations of a task"] += len(indices) - 1
            return item[key][max(indices)[1]].setdefault("result", [])
        if getattr(task, key):
            break
    return None


def _split_task(item: Record, unread: Losses) -> tuple[Record, list[Record] | None]:
    """The task's data and its results. JSON-MIN has both at the top level."""
    if isinstance(item.get("data"), dict):
        return item["data"], _select_results(item, unread)
    key = _find_minimal_key(item) or _MINIMAL_KEY
    values = item[key] if isinstance(item.get(key), list) else []
    return omit_keys(item, [key]), [{"type": "labels", "value": value} for value in values]


def _find_text_key(source: Source) -> str:
    """The key of the data whose text the regions quote. An export does not name it."""
    match_counts, lengths = Counter[str](), Counter[str]()
    for item in source.sample_objects:
        with suppress(MalformedRecordError):  # reported with its line when it is read
            data, results = _split_task(item, Losses())
            regions = [
                r for r in validate_record(results or [], list[_Result]) if r.type == "labels"
            ]
            values = [validate_record(region.value, _Value) for region in regions]
            for key, text in data.items():
                if isinstance(text, str):
                    match_counts[key] += sum(text[v.start : v.end] == v.text for v in values)
                    lengths[key] += len(text)
    return max(lengths, key=lambda k: (match_counts[k], k == "text", lengths[k]), default="text")


def _parse_task(text_key: str, item: Record, source: Source) -> Document | None:
    data, results = _split_task(item, source.unread)
    if results is None and not source.is_unlabeled:
        source.omitted["tasks that are cancelled or not annotated"] += 1
        return None
    if not isinstance(text := data.get(text_key), str):
        raise MalformedRecordError(f"the task's data has no text in `{text_key}`")
    parsed = validate_record(results or [], list[_Result])
    regions = [result for result in parsed if result.type == "labels"]
    links = [result for result in parsed if result.type == "relation"]
    source.unread["results of other types"] += len(parsed) - len(regions) - len(links)
    values = [validate_record(region.value, _Value) for region in regions]
    metadata = ({"id": item["id"]} if "id" in item else {}) | omit_keys(data, [text_key])
    document = Document(text, [Annotation(v.start, v.end, v.labels) for v in values], [], metadata)
    indices: dict[Any, int | str] = {region.id: index for index, region in enumerate(regions)}
    for link in links:
        head, tail = indices.get(link.from_id, ""), indices.get(link.to_id, "")
        pairs = {"left": [(tail, head)], "bi": [(head, tail), (tail, head)]}
        for pair in pairs.get(link.direction, [(head, tail)]):
            document.relations += [Relation(*pair, x) for x in link.labels or [_UNLABELED_RELATION]]
    return document.resolve_offsets([value.text for value in values])


def _make_empty_task(document: Document, losses: Losses) -> Record:
    for mention in document.mentions:
        count_lost_keys(losses, mention.extra)
    return {"data": {"text": document.text} | document.metadata, "annotations": [{"result": []}]}


def _encode_value(mention: Annotation, document: Document, old: Record) -> Record:
    start, end = map(document.offsets.to_offset, (mention.start, mention.end))
    labels = list(select_terminal_labels(mention.labels)) or [mention.get_label(Losses())]
    name = {"text": document.get_name(mention)} if "text" in old or not old else {}
    return old | {"start": start, "end": end} | name | {"labels": labels}


def _apply_edits(names: Record, item: Record, edits: Edits, losses: Losses) -> None:
    document, (_, results) = edits.document, _split_task(item, Losses())
    assert results is not None
    regions = [result for result in results if result.get("type") == "labels"]
    used_ids = {result.get("id") for result in results}
    new_ids = (new_id for number in count() if (new_id := f"r{number}") not in used_ids)
    for index, mention in edits.mentions.items():
        if mention is not None:
            regions[index]["value"] = _encode_value(mention, document, regions[index]["value"])
    for mention in edits.new_mentions:
        value = _encode_value(mention, document, {})
        regions.append({"id": next(new_ids), **names, "type": "labels", "value": value})
        results.append(regions[-1])
    removed = {id(regions[index]) for index, mention in edits.mentions.items() if mention is None}
    results[:] = [result for result in results if id(result) not in removed]
    if not isinstance(item.get("data"), dict):
        item[_find_minimal_key(item) or _MINIMAL_KEY] = [result["value"] for result in results]
        losses["relations, which JSON-MIN lacks"] += len(edits.new_relations)
    else:
        results[:] = _edit_relations(results, [region.get("id") for region in regions], edits)


def _edit_relations(results: list[Record], region_ids: list[Any], edits: Edits) -> list[Record]:
    def encode(relation: Relation) -> Record:
        ids = {"from_id": region_ids[int(relation.head)], "to_id": region_ids[int(relation.tail)]}
        return ids | {"type": "relation", "direction": "right", "labels": [relation.label]}

    edited, indices = [], count()
    for result in results:
        if result.get("type") != "relation":
            edited.append(result)
            continue
        direction_count = 2 if result.get("direction") == "bi" else 1
        label_count = len(result.get("labels") or [_UNLABELED_RELATION])
        own = [next(indices) for _ in range(direction_count * label_count)]
        relations = [edits.document.relations[index] for index in own]
        labels = [edits.relations.get(i, r.label) for i, r in zip(own, relations, strict=True)]
        if not edits.relations.keys() & own:
            edited.append(result)
        elif labels == labels[:label_count] * direction_count:
            kept = list(dict.fromkeys(filter(None, labels)))
            edited += [result | {"labels": kept}] if kept else []
        else:  # the two directions now differ
            pairs = zip(relations, labels, strict=True)
            edited += [encode(r._replace(label=label)) for r, label in pairs if label]
    return edited + list(map(encode, edits.new_relations))


def _read(source: Source) -> Iterator[ParsedDocument]:
    return make_reader(partial(_parse_task, _find_text_key(source)))(source)


def _write(documents: Iterable[Document], output: Path, losses: Losses) -> None:
    tasks = encode_documents(documents, _make_empty_task, partial(_apply_edits, _TAG_NAMES), losses)
    write_objects(output, tasks, as_array=True)


def _rewrite(source: Source, get_edits: EditSupplier, output: Path, losses: Losses) -> None:
    """A new region needs the names of the project's tags, which any other region has."""
    items = (item for _, item in source.read_objects() if isinstance(item, dict))
    tasks = (item for item in items if isinstance(item.get("data"), dict))
    results = (result for task in tasks for result in _select_results(task, Losses()) or ())
    region = next((result for result in results if result.get("type") == "labels"), {})
    names = {key: region.get(key, default) for key, default in _TAG_NAMES.items()}
    parse_task = partial(_parse_task, _find_text_key(source))
    make_rewriter(parse_task, partial(_apply_edits, names))(source, get_edits, output, losses)


FORMAT = DocumentFormat(_detect, _read, _write, _rewrite)
