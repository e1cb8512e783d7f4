"""A project's files without training, for the review's tests and its latency."""

import shutil
from collections import defaultdict
from itertools import permutations

import msgspec
import numpy as np
from scipy.special import expit

from relabel_plugin.io.files import write_json, write_json_lines
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import RelationSchema, TypeSchema
from relabel_plugin.runs.project_config import MIN_STORED_SCORE, ProjectConfig
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.workflows.project_review.anchors import find_context

CLUSTER_COUNT = 12


def write_project(directory, table_path, config, documents, records, embeddings=None):
    project = ProjectDirectory(directory)
    (project.table_directory / "0").mkdir(parents=True, exist_ok=True)
    shutil.copy(table_path, project.table_directory / "0")
    project.config_path.touch()
    write_json(project.built_config_path, msgspec.to_builtins(config))
    write_json_lines(project.documents_path, ({k: d[k] for k in ("id", "text")} for d in documents))
    write_json_lines(project.records_path, records)
    if embeddings is not None:
        np.save(project.embeddings_path, np.asarray(embeddings, np.float16))
    return project


def infer_config(true_documents):
    """The schema permits the argument types that occur."""
    argument_types, types = defaultdict(set), {}
    for document in true_documents:
        entity_types = {entity["id"]: entity["type"] for entity in document["entities"]}
        types |= {label: TypeSchema(label) for label in entity_types.values()}
        for head, relation, tail in document["facts"]:
            argument_types[relation].add((entity_types[head], entity_types[tail]))
    relations = {
        relation: RelationSchema(relation, *(sorted(set(x)) for x in zip(*pairs, strict=True)))
        for relation, pairs in argument_types.items()
    }
    return ProjectConfig(relations=relations, types=types)


def make_relation(text, head, label, tail, score, is_new=True):
    """`head` and `tail` are mentions."""
    spans = [[mention["start"], mention["end"]] for mention in (head, tail)]
    start, end = find_context(text, (min(spans)[0], max(spans)[1]))
    evidence = {"start": start, "end": end, "text": text[start:end], "weight": 1.0}
    relation = {"head": head["text"], "relation": label, "tail": tail["text"], "score": score}
    for role, mention, span in zip(("head", "tail"), (head, tail), spans, strict=True):
        relation |= {f"{role}_type": mention["type"], f"{role}_ids": mention["kb_ids"]}
        relation[f"{role}_entity"], evidence[f"{role}_span"] = mention["entity"], span
    return relation | {"new": is_new, "evidence": [evidence]}


def simulate_records(true_documents, table_path, config, seed=0, embedding_dim=32):
    """The true mentions, and scores whose errors are shared by clusters of the embeddings."""
    table = KnowledgeBase.from_fact_table(table_path)
    ids = {name: [entity_id] for name, entity_id in table.names}
    rng = np.random.default_rng(0)  # the clusters are those of any seed
    centers, biases = (
        rng.normal(size=(CLUSTER_COUNT, embedding_dim)),
        np.linspace(-3, 3, CLUSTER_COUNT),
    )
    rng, records, embeddings = np.random.default_rng([1, seed]), [], []
    for document in true_documents:
        text, mentions, relations, firsts = document["text"], [], [], {}
        for number, entity in enumerate(sorted(document["entities"], key=lambda e: e["mentions"])):
            kb_ids = ids.get(text[slice(*entity["mentions"][0])], [])
            for start, end in entity["mentions"]:
                mention = {"start": start, "end": end, "text": text[start:end], "score": 0.9}
                mentions.append(
                    mention | {"type": entity["type"], "kb_ids": kb_ids, "entity": number}
                )
                firsts.setdefault(entity["id"], mentions[-1])
        for (head_id, head), (tail_id, tail) in permutations(firsts.items(), 2):
            known = table.facts.get((*head["kb_ids"], *tail["kb_ids"]), ())
            for label, definition in config.relations.items():
                if not definition.permits(head["type"], tail["type"]):
                    continue
                cluster = rng.integers(CLUSTER_COUNT)
                margin = 2 if [head_id, label, tail_id] in document["facts"] else -2
                score = round(float(expit(margin + biases[cluster] + 1.5 * rng.normal())), 4)
                if score >= MIN_STORED_SCORE:
                    relations.append(
                        make_relation(text, head, label, tail, score, label not in known)
                    )
                    embeddings.append(centers[cluster] + 0.3 * rng.normal(size=embedding_dim))
        mentions.sort(key=lambda mention: mention["start"])
        records.append({"id": document["id"], "entities": mentions, "relations": relations})
    return records, np.array(embeddings, np.float16)


def write_synthetic_project(directory, true_documents, table_path, seed=0, embedding_dim=32):
    config = infer_config(true_documents)
    outputs = simulate_records(true_documents, table_path, config, seed, embedding_dim)
    return write_project(directory, table_path, config, true_documents, *outputs)


class Oracle:
    """Answers items from the true documents. A fact is matched by its arguments' names."""

    def __init__(self, true_documents, symmetric_relations=()):
        self._facts, self._types = defaultdict(set), {}
        for document in true_documents:
            names = defaultdict(set)
            for entity in document["entities"]:
                for start, end in entity["mentions"]:
                    names[entity["id"]].add(normalize_name(document["text"][start:end]))
                    self._types[document["id"], start, end] = entity["type"]
            for head, relation, tail in document["facts"]:
                for key in ((document["id"], h, t) for h in names[head] for t in names[tail]):
                    self._facts[key].add(relation)
                    if relation in symmetric_relations:
                        self._facts[key[0], key[2], key[1]].add(relation)

    def list_relations(self, document, fact):
        key = document, normalize_name(fact["head"]), normalize_name(fact["tail"])
        return sorted(self._facts.get(key, ()))

    def is_true(self, document, fact):
        return fact["relation"] in self.list_relations(document, fact)

    def get_label(self, item):
        if item["kind"] == "entity":
            label = self._types.get((item["document"], item["start"], item["end"]))
            return label if label in item["labels"] else "O"
        relations = self.list_relations(item["document"], item)
        permitted = (label for label in relations if label in item["labels"])
        return item["relation"] if item["relation"] in relations else next(permitted, "NA")

    def answer_items(self, review, count, batch_size=25):
        while count > 0 and (items := review.get_next_items(min(count, batch_size))):
            for item in items:
                review.add_decision(item, self.get_label(item))
            count -= len(items)


def normalize_name(name):
    return "".join(name.casefold().split()).rstrip(".")
