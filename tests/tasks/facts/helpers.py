import re

from relabel_plugin.kb.schema import RelationSchema
from relabel_plugin.tasks.facts.builder import PairCorpusBuilder
from relabel_plugin.tasks.facts.settings import PairSettings

SCHEMA = {
    "born_in": RelationSchema("was born in", ["person"], ["city"]),
    "lives_in": RelationSchema("lives in", ["person"], ["city"]),
    "spouse": RelationSchema("is married to", ["person"], ["person"], symmetric=True),
}


def make_document(text, types, facts=(), **extra):
    """`types` maps each name to its type. Every occurrence of a name is a mention."""
    entities = [
        {
            "id": name,
            "type": label,
            "mentions": [m.span() for m in re.finditer(rf"\b{name}\b", text)],
        }
        for name, label in types.items()
    ]
    return {"text": text, "entities": entities, "facts": list(facts), **extra}


def build_corpus(*records, schema=SCHEMA, **settings):
    builder = PairCorpusBuilder(schema, PairSettings(**settings))
    for number, record in enumerate(records, 1):
        builder.add_record(number, record)
    return builder.build()


def list_facts(corpus):
    return sorted(map(corpus.get_fact, range(len(corpus))))
