"""Two projects without trained models: three short documents, and the sample."""

import re
from functools import cache
from pathlib import Path

from synthetic_project import Oracle, infer_config, make_relation, simulate_records, write_project

from relabel_plugin.inference.rescorer import Rescorer
from relabel_plugin.io.files import read_json_lines
from relabel_plugin.kb.schema import RelationSchema, TypeSchema
from relabel_plugin.runs.project_config import ProjectConfig, read_built_config, read_built_table
from relabel_plugin.workflows.project_review.hooks import ProjectDecisions, fit_rescorer

SAMPLE = Path(__file__).parents[3] / "fixtures" / "project"
TRUE_DOCUMENTS = list(read_json_lines(SAMPLE / "documents_true.jsonl"))
ORACLE = Oracle(TRUE_DOCUMENTS, ["spouse"])

TEXTS = {
    "a": "Ada Quill was born in Fenwick. Later, Quill moved to Oakwick and married Bo Reed.",
    "b": "Bo Reed visited Oakwick. He was born in Port Marlow.",
    "c": "Cy Dunn lives in Fenwick. Cy Dunn was born in Oakwick.",
}
TABLE = """head,head_id,head_type,relation,tail,tail_id,tail_type,note
Ada Quill,P1,person,born_in,Fenwick,C1,city,-3.50
Bo Reed,P2,person,born_in,Oakwick,C2,city,"=1+1, unchecked"
Cyrus Dunn,P3,person,lives_in,Fenwick,C1,city,
"""
TYPES = dict.fromkeys(["Ada Quill", "Quill", "Bo Reed", "Cy Dunn"], "person")
TYPES |= dict.fromkeys(["Fenwick", "Oakwick", "Marlow"], "city")
IDS = {"Ada Quill": ["P1"], "Bo Reed": ["P2"], "Fenwick": ["C1"], "Oakwick": ["C2"]}
FACTS = {  # with the score, and whether it is new
    "a": [
        ("Ada Quill", "born_in", "Fenwick", 0.95, False),
        ("Quill", "born_in", "Oakwick", 0.6, True),
        ("Quill", "spouse", "Bo Reed", 0.7, True),
        ("Fenwick", "born_in", "Oakwick", 0.55, True),  # the schema rules it out
    ],
    "b": [
        ("Bo Reed", "born_in", "Oakwick", 0.8, False),
        ("Bo Reed", "born_in", "Marlow", 0.3, True),
    ],
    "c": [
        ("Cy Dunn", "lives_in", "Fenwick", 0.9, True),
        ("Cy Dunn", "born_in", "Oakwick", 0.4, True),
    ],
}


def make_config():
    relations = {
        name: RelationSchema(name, ["person"], ["city"]) for name in ("born_in", "lives_in")
    }
    relations["spouse"] = RelationSchema("is married to", ["person"], ["person"], symmetric=True)
    return ProjectConfig(relations=relations, types={x: TypeSchema(x) for x in ("person", "city")})


def make_record(document, text, facts, types):
    mentions, numbers = [], {}
    for match in re.finditer("|".join(types), text):
        name, (start, end) = match[0], match.span()
        mention = {"start": start, "end": end, "text": name, "type": types[name], "score": 0.9}
        number = numbers.setdefault(name, len(numbers))
        mentions.append(mention | {"kb_ids": IDS.get(name, []), "entity": number})
    firsts = {mention["text"]: mention for mention in reversed(mentions)}
    relations = [
        make_relation(text, firsts[head], label, firsts[tail], *rest)
        for head, label, tail, *rest in facts
        if {head, tail} <= firsts.keys()
    ]
    return {"id": document, "entities": mentions, "relations": relations}


def write_small_project(directory, texts=TEXTS, facts=FACTS, types=TYPES, config=None, table=TABLE):
    """`table` is CSV, or the path of a file."""
    if isinstance(table, str):
        (path := directory.with_name("kb.csv")).write_text(table)
    documents = [{"id": key, "text": text} for key, text in texts.items()]
    records = [make_record(key, text, facts.get(key, ()), types) for key, text in texts.items()]
    table_path = path if isinstance(table, str) else table
    return write_project(directory, table_path, config or make_config(), documents, records)


@cache
def simulate_sample_records(seed=0):
    return simulate_records(TRUE_DOCUMENTS, SAMPLE / "kb.csv", infer_config(TRUE_DOCUMENTS), seed)


def write_sample_project(directory, seed=0):
    inputs = SAMPLE / "kb.csv", infer_config(TRUE_DOCUMENTS), TRUE_DOCUMENTS
    return write_project(directory, *inputs, *simulate_sample_records(seed))


def find_span(document, name, occurrence=0):
    return list(re.finditer(name, TEXTS[document]))[occurrence].span()


def find_fact(review, document, head, relation, tail):
    facts = review.get_document(document)["facts"]
    (item,) = (f for f in facts if (f["head"], f["relation"], f["tail"]) == (head, relation, tail))
    return item


def read_decisions(project):
    documents, schema = read_json_lines(project.documents_path), read_built_config(project).schema
    return ProjectDecisions(project.review_path, documents, read_built_table(project), schema)


def rebuild_records(project, min_score=0.02):
    """What a build does with new decisions. Returns the reviewed records by id."""
    decisions, paths = read_decisions(project), (project.records_path, project.embeddings_path)
    fit_rescorer(decisions, *paths).save(project.rescorer_path)
    records = decisions.iter_reviewed_records(
        *paths, Rescorer.load(project.rescorer_path), min_score
    )
    return {record["id"]: record for record in records}


def list_triples(facts):
    return sorted((fact["head"], fact["relation"], fact["tail"]) for fact in facts)


def list_verified(project):
    relations = (r for record in rebuild_records(project).values() for r in record["relations"])
    return list_triples(relation for relation in relations if relation.get("verified"))
