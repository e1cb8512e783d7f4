"""Label Studio's JSON and JSON-MIN exports of a project with spans on a `Text`."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import msgspec

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import DocumentFormat
from relabel_plugin.formats.edits import DocumentEdits
from relabel_plugin.formats.hierarchy import select_terminal_labels
from relabel_plugin.formats.json_documents import Grouping, encode_documents, read_documents
from relabel_plugin.formats.output import UNTYPED_LABEL, Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Parsed, Record, omit_keys, validate_record
from relabel_plugin.text import format_1
from relabel_plugin.text.document import Document, Fact, Mention

_UNLABELED_RELATION = "related"
_NER_TEMPLATE = {"from_name": "label", "to_name": "text", "type": "labels"}
_URL = re.compile(r"(?:/data/|(?:https?|s3|gs|azure-blob)://)\S+")


class _Value(msgspec.Struct):
    start: int
    end: int
    labels: list[str] = []
    taxonomy: list[list[str]] = []
    text: str | None = None

    def list_labels(self) -> list[str]:
        paths = ("".join(f"/{name.replace('/', '_')}" for name in path) for path in self.taxonomy)
        return [*self.labels, *paths]

    def get_name(self, text: str) -> str | None:
        """The editor stores a line break as a backslash and an `n`."""
        if not self.text or self.text in text or format_1.is_enabled():
            return self.text
        return self.text.replace("\\n", "\n")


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
    skipped: bool = False  # before version 1.0
    ground_truth: bool = False
    score: float | None = None  # of a prediction


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []  # before version 1.0
    predictions: list[_Annotation | int] = []  # an export may list only their ids


def _is_minimal(item: Record) -> bool:
    return not isinstance(item.get("data"), dict)


def _list_minimal_results(item: Record) -> list[Record]:
    """JSON-MIN has a list of values under the name of each control."""
    return [
        {"from_name": key, "type": value_type, "value": value}
        for key, values in omit_keys(item, ("mentions", "spans")).items()
        for value in (values if isinstance(values, list) else ())
        if isinstance(value, dict) and "start" in value
        for value_type in value
        if value_type.endswith(("labels", "taxonomy"))
    ]


def _detect(source: Source) -> bool:
    return any(
        not _is_minimal(i) or _list_minimal_results(i) or {"annotator", "annotation_id"} <= i.keys()
        for i in source.sample_objects
    )


def _select_results(item: Record, unread: Counter[str]) -> list[Record] | None:
    """Of the ground truth, else of the last annotation, else of the best prediction."""
    task = validate_record(item, _Task)
    for key in ("annotations", "completions", "predictions"):
        uses_score = key == "predictions" and not format_1.is_enabled()
        ranks = [
            (each.ground_truth, (each.score or 0) if uses_score else 0, index)
            for index, each in enumerate(getattr(task, key))
            if isinstance(each, _Annotation) and not (each.was_cancelled or each.skipped)
        ]
        if ranks:
            unread["further annotations of a task"] += len(ranks) - 1
            return item[key][max(ranks)[-1]].setdefault("result", [])
        if getattr(task, key):
            break
    return None


def _get_task_key(item: Record) -> Hashable:
    """JSON-MIN has an object for each annotation. Joined exports may reuse an id."""
    if not (_is_minimal(item) and item.get("annotation_id") and "id" in item):
        return None
    data = omit_keys(item, ("annotator", "created_at", "updated_at"))
    texts = (value for value in data.values() if isinstance(value, str))
    return str(item["id"]), max(texts, key=len, default="")


def _select_later(selected: Record | None, item: Record, source: Source) -> Record:
    source.unread["further annotations of a task"] += selected is not None
    ids = {validate_record(i["annotation_id"], int): i for i in (selected, item) if i}
    return ids[max(ids)]


def _split_task(item: Record, unread: Counter[str]) -> tuple[Record, list[Record] | None]:
    """The task's data and its results, if it is annotated. JSON-MIN has both at the top level."""
    if not _is_minimal(item):
        return item["data"], _select_results(item, unread)
    results = _list_minimal_results(item)
    if format_1.is_enabled():  # only the first control with labels
        names = [result["from_name"] for result in results if result["type"] == "labels"][:1]
        return omit_keys(item, names), [r for r in results if r["from_name"] in names]
    is_annotated = results or item.get("annotation_id", True) not in (None, "")
    return omit_keys(item, {r["from_name"] for r in results}), results if is_annotated else None


def _select_regions(results: list[Record]) -> list[Record]:
    """A taxonomy marks a region of its own, or classifies one that has labels, or the task."""
    regions, labeled_spans = [], []
    for result, parsed in zip(results, validate_record(results, list[_Result]), strict=True):
        span = parsed.value.get("start"), parsed.value.get("end")
        if parsed.type == "labels":
            labeled_spans.append(span)
        elif parsed.type.endswith("labels"):
            raise MalformedRecordError(f"cannot read {parsed.type}; expected Labels on a Text")
        if parsed.type == "labels" or (parsed.type == "taxonomy" and span[0] is not None):
            regions.append((result, span))
    if format_1.is_enabled():
        return [r for r, _ in regions if r["type"] == "labels"]
    return [r for r, span in regions if r["type"] == "labels" or span not in labeled_spans]


def _parse_values(regions: list[Record]) -> list[_Value]:
    return [validate_record(region.get("value"), _Value) for region in regions]


def _find_text_key(source: Source) -> str:
    """The key of the data whose text the regions quote. An export does not name it."""
    match_counts, lengths = Counter[str](), Counter[str]()
    for item in source.sample_objects:
        with suppress(MalformedRecordError):  # reported with its line when it is read
            data, results = _split_task(item, Counter())
            values = _parse_values(_select_regions(results or []))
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
    regions = _select_regions(results or [])
    values = _parse_values(regions)
    if _URL.fullmatch(text) and not any(value.text and value.text in text for value in values):
        source.omitted[f"tasks whose `{text_key}` is the URL of a file, not its text"] += 1
        return None
    if _is_minimal(item) and source.omit_incomplete("relations"):  # JSON-MIN drops them
        return None
    links = [r for r in validate_record(results or [], list[_Result]) if r.type == "relation"]
    source.unread["results of other types"] += len(results or ()) - len(regions) - len(links)
    metadata = ({"id": item["id"]} if "id" in item else {}) | omit_keys(data, [text_key])
    mentions = [Mention(value.start, value.end, value.list_labels()) for value in values]
    document = Document(metadata.get("id", ""), text, metadata, mentions=mentions)
    indices: dict[Any, int | str] = {
        region["id"]: index for index, region in enumerate(regions) if region.get("id") is not None
    }
    for link in links:
        head, tail = indices.get(link.from_id, ""), indices.get(link.to_id, "")
        pairs = {"left": [(tail, head)], "bi": [(head, tail), (tail, head)]}
        for pair in pairs.get(link.direction, [(head, tail)]):
            document.facts += [Fact(*pair, x) for x in link.labels or [_UNLABELED_RELATION]]
    return document.resolve_offsets([value.get_name(text) for value in values])


def _encode_value(mention: Mention, document: Document, old: Record) -> Record:
    start, end = document.get_file_offsets(mention)
    labels = list(select_terminal_labels(mention.labels)) or [UNTYPED_LABEL]
    name = {"text": document.get_name(mention)} if "text" in old else {}
    paths = [label.strip("/").split("/") for label in labels]
    types: Record = {"taxonomy": paths} if "taxonomy" in old else {"labels": labels}
    return old | {"start": start, "end": end} | name | types


def _apply_edits(template: Record, item: Record, edits: DocumentEdits, output: Output) -> None:
    """`template` has the tag names and the type of a new region."""
    document, (_, results) = edits.document, _split_task(item, Counter())
    assert results is not None
    if _is_minimal(item) and item.get("annotation_id") != document.metadata.get("annotation_id"):
        return
    regions, keys = _select_regions(results), [result.get("from_name", "") for result in results]
    used_ids = {result.get("id") for result in results}
    new_ids = (new_id for number in count() if (new_id := f"r{number}") not in used_ids)
    removed: set[int] = set()
    for index, mention in edits.mentions.items():
        region = regions[index]
        # The results of per-region controls repeat the region's id and offsets.
        others = [r for r in results if region.get("id") and r.get("id") == region["id"]]
        others = [r for r in others if not any(r is other for other in regions)]
        if mention is None:
            removed.update(map(id, [region, *others]))
            continue
        region["value"] = value = _encode_value(mention, document, region["value"])
        for other in (r["value"] for r in others if "start" in r.get("value", ())):
            other |= {"start": value["start"], "end": value["end"]}
    for mention in edits.new_mentions:
        empty_value = dict.fromkeys(["start", "end", "text", template["type"]])
        value = _encode_value(mention, document, empty_value)
        regions.append({"id": next(new_ids), **template, "value": value})
        results.append(regions[-1])
    results[:] = [result for result in results if id(result) not in removed]
    if _is_minimal(item):
        for key in dict.fromkeys([*keys, *(result["from_name"] for result in results)]):
            item[key] = [result["value"] for result in results if result["from_name"] == key]
        return
    for index in (int(i) for relation in edits.new_facts for i in relation[:2]):
        regions[index]["id"] = regions[index].get("id") or next(new_ids)
    results[:] = _edit_relations(results, [region.get("id") for region in regions], edits)


def _edit_relations(
    results: list[Record], region_ids: list[Any], edits: DocumentEdits
) -> list[Record]:
    def encode(relation: Fact) -> Record:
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
        relations = [edits.document.facts[index] for index in own]
        labels = [edits.facts.get(i, r.label) for i, r in zip(own, relations, strict=True)]
        if not edits.facts.keys() & own:
            edited.append(result)
        elif labels == labels[:label_count] * direction_count:
            kept = list(dict.fromkeys(filter(None, labels)))
            edited += [result | {"labels": kept}] if kept else []
        else:  # the two directions now differ
            pairs = zip(relations, labels, strict=True)
            edited += [encode(r._replace(label=label)) for r, label in pairs if label]
    return edited + list(map(encode, edits.new_facts))


_GROUPING = Grouping(_get_task_key, _select_later)


def _read(source: Source) -> Parsed[Document]:
    return read_documents(partial(_parse_task, _find_text_key(source)), source, _GROUPING)


def _write(documents: Iterable[Document], output: Output) -> None:
    def make_task(document: Document) -> Record:
        output.count_lost_keys(*(mention.metadata for mention in document.mentions))
        return {
            "data": {"text": document.text} | document.metadata,
            "annotations": [{"result": []}],
        }

    tasks = encode_documents(documents, make_task, partial(_apply_edits, _NER_TEMPLATE), output)
    output.write_objects(tasks, as_array=True)


def _rewrite(source: Source, edits: Mapping[int, DocumentEdits], output: Output) -> None:
    """A new region needs the names of the project's tags, which any other region has."""
    items = (item for _, item in source.read_objects() if isinstance(item, dict))
    regions = (r for item in items for r in _select_regions(_split_task(item, Counter())[1] or []))
    region = next(regions, {})
    template = {key: region.get(key, default) for key, default in _NER_TEMPLATE.items()}
    edits = _GROUPING.spread_edits(source, edits)
    output.rewrite_objects(source, edits, partial(_apply_edits, template))


FORMAT = DocumentFormat(_detect, _read, _write, _rewrite)
