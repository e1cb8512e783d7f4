"""The figures of docs/extraction.md: `python benchmarks/extraction.py DATA OUT MEASURE`.

DATA holds ner/bc5cdr and relations/chemdisgene. Models in OUT are reused.

withheld: the names and facts recovered from a table that lacks 30% of them.
sources: the table, the NER model and both, on held-out text.
speed: NER against the token-classification pipeline of `transformers`.
"""

import argparse
import csv
import random
import time
from collections import Counter, defaultdict
from functools import partial
from itertools import accumulate, islice, permutations
from pathlib import Path

import torch
from common import print_row, train_quietly

import relabel_plugin
from relabel_plugin.cli.process import configure_process
from relabel_plugin.io.files import read_json_lines, write_json_lines
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.nn.pretrained import CASED_ENGLISH_MODEL
from relabel_plugin.runs.run_directory import RunDirectory

WITHHELD_FRACTION = 0.3
TRAINING_ABSTRACT_COUNT = 300  # beside those of the dev and test parts
SPEED_SENTENCE_COUNT = 256


class Abstracts:
    """ChemDisGene's abstracts: their sentences, their entities' names and types, and facts."""

    def __init__(self, path: Path, limit: int | None = None) -> None:
        rows_by_abstract = defaultdict(list)
        for row in read_json_lines(path):
            rows_by_abstract[row["h"]["id"].partition("/")[0]].append(row)
        self.documents, self.names, self.types, self.facts = [], defaultdict(set), {}, set()
        for abstract_id, rows in islice(rows_by_abstract.items(), limit):
            sentences = dict.fromkeys(" ".join(row["token"]) for row in rows)
            self.documents.append({"id": abstract_id, "text": "\n\n".join(sentences)})
            for row in rows:
                head, tail = (row[role]["id"].partition("/")[2] for role in "ht")
                for entity, role, label in ((head, "h", "chemical"), (tail, "t", "disease")):
                    self.names[entity].add(" ".join(row["token"][slice(*row[role]["pos"])]))
                    self.types[entity] = "gene" if entity[0].isdigit() else label
                if row["relation"] != "NA":
                    self.facts.add((head, row["relation"], tail))


def write_table(path: Path, header: list[str], rows) -> Path:
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *rows])
    return path


def train_once(task: str, run: Path, corpus: Path) -> Path:
    if not RunDirectory(run).is_finished():
        train_quietly(task, run, train=str(corpus))
    return run


def print_recovery(title: str, proposals: list[set], *gold_sets: set) -> None:
    """Each proposal is the set of gold items that it may denote."""
    gold, found = set().union(*gold_sets), set().union(*proposals)
    precision = 100 * sum(bool(p & gold) for p in proposals) / max(len(proposals), 1)
    recalls = (f"{len(found & items)} of {len(items)}" for items in gold_sets)
    print_row(title, f"proposed {len(proposals)}", f"precision {precision:.1f}", *recalls)


def measure_withheld(data: Path, out: Path, split: str) -> None:
    """Trains on the text of all parts, and scores what is found in the abstracts of `split`."""
    files = data / "relations" / "chemdisgene"
    parts = {name: Abstracts(files / f"{name}.jsonl.gz") for name in ("dev", "test")}
    parts["train"] = Abstracts(files / "train.jsonl.gz", TRAINING_ABSTRACT_COUNT)
    names, types, facts = defaultdict(set), {}, set()
    for part in parts.values():
        types |= part.types
        facts |= part.facts
        for entity, entity_names in part.names.items():
            names[entity] |= entity_names
    rng = random.Random(0)
    listed = {entity for entity in sorted(names) if rng.random() >= WITHHELD_FRACTION}
    known = {
        f for f in sorted(facts) if {f[0], f[2]} <= listed and rng.random() >= WITHHELD_FRACTION
    }
    name_rows = ((e, name, types[e]) for e in sorted(listed) for name in sorted(names[e]))
    fact_rows = ((h, min(names[h]), r, t, min(names[t])) for h, r, t in sorted(known))
    kb = [
        write_table(out / "names.csv", ["id", "name", "type"], name_rows),
        write_table(
            out / "facts.csv", ["head_id", "head", "relation", "tail_id", "tail"], fact_rows
        ),
    ]
    write_json_lines(out / "text.jsonl", (d for part in parts.values() for d in part.documents))
    models = {}
    for task in ("ner", "relations"):
        relabel_plugin.align(task, kb, out / "text.jsonl", out / f"{task}.jsonl", force=True)
        models[task] = train_once(task, out / f"withheld-{task}", out / f"{task}.jsonl")

    gold, text = parts[split], out / f"{split}.jsonl"
    write_json_lines(text, gold.documents)
    ids_by_name = defaultdict(set)
    for entity, entity_names in gold.names.items():
        for name in entity_names:
            ids_by_name[name.casefold()].add(entity)
    withheld_facts = gold.facts - known
    between_listed = {fact for fact in withheld_facts if {fact[0], fact[2]} <= listed}

    def print_facts(title: str, triples) -> None:
        proposals = [
            {(h, r, t) for h in ids_by_name[head.casefold()] for t in ids_by_name[tail.casefold()]}
            for head, r, tail in triples
        ]
        print_recovery(title, proposals, between_listed, withheld_facts - between_listed)

    print_facts("lookup, co-occurrence", guess_facts(kb, gold.documents, known, types))
    for title, ner in (("lookup", None), ("lookup and NER", models["ner"])):
        options = {"kb": kb, "ner": ner, "relations": models["relations"], "force": True}
        records = relabel_plugin.extract(text, facts=out / "found.csv", **options)
        with (out / "found.csv").open(encoding="utf-8-sig", newline="") as stream:
            rows = [row for row in csv.DictReader(stream) if row["new"] == "true"]
        triples = [(row["head"], row["relation"], row["tail"]) for row in rows]
        print_facts(f"{title}, relation model", triples)
        print_facts(f"{title}, relation model, best 50", triples[:50])
        entities = (e for record in records for e in record["entities"] if not e["kb_ids"])
        new_names = {(entity["text"].casefold(), entity["type"]) for entity in entities}
        listed_names = {name.casefold() for entity in listed for name in names[entity]}
        withheld_names = {
            (name.casefold(), types[entity])
            for entity in gold.names.keys() - listed
            for name in gold.names[entity]
            if name.casefold() not in listed_names
        }
        proposals = [{name} for name in new_names if name[0] not in listed_names]
        print_recovery(f"{title}: names", proposals, withheld_names)


def guess_facts(kb: list[Path], documents: list[dict], known: set, types: dict) -> list[tuple]:
    """Names that share a sentence get the table's most frequent relation for their types."""
    counts = Counter((types[head], types[tail], relation) for head, relation, tail in sorted(known))
    relations = {key[:2]: key[2] for key, _ in reversed(counts.most_common())}
    sentences = (sentence for document in documents for sentence in document["text"].split("\n\n"))
    guesses = {}
    for record in relabel_plugin.Extractor(kb=kb).extract_texts(sentences):
        for head, tail in permutations(record["entities"], 2):
            if relation := relations.get((head["type"], tail["type"])):
                facts = frozenset((h, relation, t) for h in head["kb_ids"] for t in tail["kb_ids"])
                if not facts & known:
                    guesses[facts] = head["text"], relation, tail["text"]
    return list(guesses.values())


def read_sentences(path: Path) -> tuple[list[str], set[tuple]]:
    """The texts, and each mention's line, character offsets and type."""
    texts, spans = [], set()
    for line, record in enumerate(read_json_lines(path)):
        texts.append(" ".join(record["tokens"]))
        starts = [0, *accumulate(len(token) + 1 for token in record["tokens"])]
        for m in record["mentions"]:
            spans.add((line, starts[m["start"]], starts[m["end"]] - 1, m["labels"][-1]))
    return texts, spans


def measure_sources(data: Path, out: Path, split: str) -> None:
    files = data / "ner" / "bc5cdr"
    ner, kb = train_once("ner", out / "bc5cdr", files / "train.jsonl.gz"), files / "kb.csv"
    texts, gold = read_sentences(files / f"{split}.jsonl.gz")
    listed = {name.casefold() for name, _ in KnowledgeBase.from_files(kb).names}

    def list_unlisted_names(spans: set[tuple]) -> set[tuple[str, str]]:
        names = {(texts[line][start:end].casefold(), label) for line, start, end, label in spans}
        return {name for name in names if name[0] not in listed}

    pipelines = {"table": {"kb": kb}, "model": {"ner": ner}, "both": {"kb": kb, "ner": ner}}
    for title, options in pipelines.items():
        records = relabel_plugin.Extractor(**options).extract_texts(texts)
        found = {(r["id"], e["start"], e["end"], e["type"]) for r in records for e in r["entities"]}
        totals = len(found), len(gold), (len(found) + len(gold)) / 2  # precision, recall, F1
        print_row(title, *(f"{100 * len(found & gold) / total:.1f}" for total in totals))
        proposals = [{name} for name in list_unlisted_names(found)]
        print_recovery(f"{title}: unlisted names", proposals, list_unlisted_names(gold))


def measure_speed(data: Path, out: Path, split: str) -> None:
    """Sentences per CPU second, from raw text to entities. The better of two interleaved rounds."""
    from transformers import pipeline

    files = data / "ner" / "bc5cdr"
    ner = train_once("ner", out / "bc5cdr", files / "train.jsonl.gz")
    texts = read_sentences(files / f"{split}.jsonl.gz")[0][:SPEED_SENTENCE_COUNT]
    extractor = relabel_plugin.Extractor(ner=ner)
    batched = (record["entities"] for record in extractor.extract_texts(texts))
    equal_count = sum(extractor(t)["entities"] == e for t, e in zip(texts, batched, strict=True))
    print_row("identical alone and in a batch", f"{equal_count} of {len(texts)}")
    contenders = {"relabel extract": lambda texts: list(extractor.extract_texts(texts))}
    for dtype in (torch.float32, torch.bfloat16):
        options = {"aggregation_strategy": "simple", "device": "cpu", "torch_dtype": dtype}
        peer = pipeline("token-classification", CASED_ENGLISH_MODEL, **options)
        with torch.no_grad():  # the untrained head predicts O, so grouping entities costs nothing
            peer.model.classifier.bias[0], peer.model.config.id2label[0] = 100, "O"
        for batch_size in (1, 8, 32):
            contenders[f"pipeline, {dtype}, batch {batch_size}"] = partial(
                peer, batch_size=batch_size
            )
    seconds = defaultdict(list)
    for _ in range(2):
        for title, run in contenders.items():
            start = time.process_time()
            run(texts)
            seconds[title].append(time.process_time() - start)
    for title, values in seconds.items():
        print_row(title, f"{len(texts) / min(values):.0f} sentences/s")


def main() -> None:
    measures = {"withheld": measure_withheld, "sources": measure_sources, "speed": measure_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--split", default="test", choices=["dev", "test"], help="dev for tuning")
    options = parser.parse_args()
    torch.set_num_threads(1)
    configure_process()
    options.out.mkdir(parents=True, exist_ok=True)
    measures[options.measure](options.data, options.out, options.split)


if __name__ == "__main__":
    main()
