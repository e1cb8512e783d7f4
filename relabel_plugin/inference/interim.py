"""The sentence-level relation model behind the records of the `facts` task."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations
from typing import Any

from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import Schema
from relabel_plugin.text.segmentation import find_sentence_offsets


def iter_pairs(text: str, mentions: list[Record], schema: Schema) -> Iterator[tuple[Any, ...]]:
    """Each pair of mentions in a sentence: both, a sentence record, and its evidence."""
    for start, end in pairwise(sorted({0, *find_sentence_offsets(text, "en"), len(text)})):
        inside = [m for m in mentions if start <= m["start"] and m["end"] <= end]
        sentence = text[start:end].rstrip()
        for head, tail in permutations(inside[:20], 2):
            if head["entity"] != tail["entity"] and any(
                entry.permits(head["type"], tail["type"]) for entry in schema.relations.values()
            ):
                h, t = ({"pos": [m["start"] - start, m["end"] - start]} for m in (head, tail))
                evidence = {"start": start, "end": start + len(sentence), "text": sentence}
                evidence |= {"weight": 1.0, "head_span": [head["start"], head["end"]]}
                evidence["tail_span"] = [tail["start"], tail["end"]]
                yield head, tail, {"text": sentence, "h": h, "t": t}, evidence


def iter_rows(record: Record, schema: Schema) -> Iterator[Record]:
    mentions = [
        {"start": start, "end": end, "entity": entity["id"], "type": entity["type"]}
        for entity in record["entities"]
        for start, end in entity["mentions"]
    ]
    labels = {(head, tail): relation for head, relation, tail in record["facts"]}
    for head, tail, row, _ in iter_pairs(record["text"], mentions, schema):
        row["h"]["id"], row["t"]["id"] = (f"{record['id']}/{m['entity']}" for m in (head, tail))
        yield row | {"relation": labels.get((head["entity"], tail["entity"]), "NA")}


def predict_facts(
    predictor: Any, texts: Sequence[str], entities: Sequence[list[Record]], schema: Schema
) -> list[list[Record]]:
    pairs: list[Any] = [
        (index, *pair)
        for index, (text, mentions) in enumerate(zip(texts, entities, strict=True))
        for pair in iter_pairs(text, mentions, schema)
    ]
    facts: list[dict[Any, Record]] = [{} for _ in texts]
    results = predictor.predict_many({"sentences": [pair[3]]} for pair in pairs)
    for (index, head, tail, _, evidence), result in zip(pairs, results, strict=True):
        for relation, score in result.scores.items():
            entry = schema.relations.get(relation)
            if entry and entry.permits(head["type"], tail["type"]):
                numbers = head["entity"], tail["entity"]
                key = relation, frozenset(numbers) if entry.symmetric else numbers
                if score > facts[index].get(key, {"score": -1})["score"]:
                    fact = {"head": numbers[0], "relation": relation, "tail": numbers[1]}
                    facts[index][key] = fact | {"score": round(score, 4), "evidence": [evidence]}
    return [list(found.values()) for found in facts]
