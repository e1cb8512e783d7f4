"""Training documents that are generated from the descriptions of rare relations."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from more_itertools import chunked

from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import Schema

_RARE_SENTENCE_COUNT = 24  # for each rare relation
_OTHER_SENTENCE_COUNT = 4  # for each other one, so that the form of the sentence is no cue
_SENTENCES_PER_DOCUMENT = 4
_MAX_NAME_COUNT = 2_000  # for each type

_Argument = tuple[str, str | None]  # a name and its type


def add_description_examples(
    records: Iterable[Record], schema: Schema, min_examples: int
) -> Iterator[Record]:
    """`records`, then sentences "HEAD description TAIL." with names from them.

    There are none unless a relation has fewer than `min_examples` facts in `records`.
    """
    names: defaultdict[str | None, dict[str, None]] = defaultdict(dict)  # by type, as ordered sets
    argument_types: defaultdict[str, Counter] = defaultdict(Counter)  # by relation
    for record in records:
        yield record
        types = {entity["id"]: entity["type"] for entity in record["entities"]}
        for entity in record["entities"]:
            if len(own := names[entity["type"]]) < _MAX_NAME_COUNT:
                own[record["text"][slice(*entity["mentions"][0])]] = None
        for head, relation, tail in record["facts"]:
            argument_types[relation][types[head], types[tail]] += 1
    rare = {name for name in schema.relations if argument_types[name].total() < min_examples}
    if not rare:
        return
    rng, sentences = random.Random(0), []
    pools = {label: [(name, label) for name in own] for label, own in names.items()}
    for relation, entry in schema.relations.items():
        observed = argument_types[relation].most_common(1)
        role_types = zip(observed[0][0]) if observed else (entry.head_types, entry.tail_types)
        heads, tails = (
            [a for t in labels or pools for a in pools.get(t, ())] for labels in role_types
        )
        count = _RARE_SENTENCE_COUNT if relation in rare else _OTHER_SENTENCE_COUNT
        for _ in range(count if heads and tails and entry.description.strip() else 0):
            sentences.append((rng.choice(heads), relation, rng.choice(tails)))
    rng.shuffle(sentences)
    for number, chunk in enumerate(chunked(sentences, _SENTENCES_PER_DOCUMENT), 1):
        yield {"id": f"description {number}", "training_only": True} | _make_record(chunk, schema)


def _make_record(sentences: list[tuple[_Argument, str, _Argument]], schema: Schema) -> Record:
    text, entities, facts = "", list[Record](), []
    for head, relation, tail in sentences:
        facts.append([len(entities), relation, len(entities) + 1])
        endings = f" {schema.relations[relation].description.strip()} ", ". "
        for (name, label), ending in zip((head, tail), endings, strict=True):
            span = [len(text), len(text) + len(name)]
            entities.append({"id": len(entities), "type": label, "mentions": [span]})
            text += name + ending
    return {"text": text.rstrip(), "entities": entities, "facts": facts}
