import shutil

import msgspec
import pytest

import relabel_plugin
from tests.helpers import read_jsonl, write_jsonl
from tests.tasks.facts.helpers import SCHEMA, make_document

pytestmark = pytest.mark.integration

PEOPLE = [f"{first}{last}" for first in ("Al", "Bo", "Cy", "Di") for last in ("na", "rik", "mon")]
CITIES = ["Oslo", "Lima", "Riga", "Bern", "Kiev"]
STATEMENTS = {
    "{a} sings. She was born in {c}.": [("a", "born_in", "c")],
    "{a} was born and still lives in {c}.": [("a", "born_in", "c"), ("a", "lives_in", "c")],
    "{a} married {b}.": [("a", "spouse", "b")],
    "{a} interviewed {b} about {c}.": [],
}


def make_example(template, a="Eve", b="Finn", c="Rome", is_labeled=True, **extra):
    names = {"a": a, "b": b, "c": c}
    facts = [[names[h], relation, names[t]] for h, relation, t in STATEMENTS.get(template, ())]
    types = {a: "person", b: "person", c: "city"}
    return make_document(template.format(**names), types, facts * is_labeled, **extra)


@pytest.fixture(scope="module")
def corpus_path(tmp_path_factory):
    """A third of the documents lack their facts, whatever their names."""
    records = [
        make_example(
            template,
            PEOPLE[i % 12],
            PEOPLE[(i + 5) % 12],
            CITIES[i % 5],
            (i + i // 12) % 3 > 0,
            id=f"{i}-{j}",
        )
        for i in range(45)
        for j, template in enumerate(STATEMENTS)
    ]
    path = tmp_path_factory.mktemp("facts") / "train.jsonl"
    write_jsonl(path, records)
    return path


def train_facts(run_directory, corpus_path, **arguments):
    schema = {name: msgspec.to_builtins(entry) for name, entry in SCHEMA.items()}
    arguments = {"pretrained": "none", **arguments}
    relabel_plugin.train(
        "facts", run_directory, train=corpus_path, schema=schema, verbose=False, **arguments
    )
    return run_directory


@pytest.fixture(scope="module")
def run(corpus_path):
    return train_facts(corpus_path.with_name("run"), corpus_path)


def predict_facts(model, record):
    return sorted((f.head, f.relation, f.tail) for f in model.predict(record) if f.score >= 0.5)


def test_predictor_finds_stated_facts_of_unseen_entities(run):
    model = relabel_plugin.load(run)
    born, both, married, interviewed = (predict_facts(model, make_example(t)) for t in STATEMENTS)
    assert born == [("Eve", "born_in", "Rome")]
    assert both == [("Eve", "born_in", "Rome"), ("Eve", "lives_in", "Rome")]
    assert married in ([("Eve", "spouse", "Finn")], [("Finn", "spouse", "Eve")])
    assert interviewed == predict_facts(model, make_example("{a} never married {b}.")) == []
    assert model.predict_text("", []) == []


def test_predictor_gives_evidence_in_long_document(run):
    filler = "The weather was mild that year. " * 500
    record = make_example(filler + "{a} sings. She was born in {c}. " + filler)
    fact = relabel_plugin.load(run).predict(record)[0]
    assert [e["text"] for e in fact.evidence] == ["Eve sings.", "She was born in Rome."]
    first, second = fact.evidence
    assert record["text"][slice(*first["head_span"])] == "Eve" and first["tail_span"] is None
    assert record["text"][second["start"] : second["end"]] == second["text"]


def test_predictor_is_independent_of_batch_and_reports_bad_line(run, tmp_path):
    records = [make_example(template) for template in STATEMENTS]
    write_jsonl(tmp_path / "f.jsonl", [records[0], {"text": "x", "entities": 1}, *records[1:]])
    model = relabel_plugin.load(run)
    first, bad, *others = model.predict_file(tmp_path / "f.jsonl")
    assert bad["line"] == 2 and "entities" in bad["error"]
    for record, output in zip(records, [first, *others], strict=True):
        expected = [fact.score for fact in model.predict(record)]
        assert [fact["score"] for fact in output["relations"]] == pytest.approx(expected, abs=2e-4)


def test_export_adds_missing_facts_and_no_others(run):
    records = {record["id"]: record for record in read_jsonl(run / "relabeled.jsonl")}
    assert records["0-0"]["original_facts"] == []
    assert records["0-0"]["facts"] == [["Alna", "born_in", "Oslo"]]
    assert not any(record["facts"] for name, record in records.items() if name.endswith("-3"))


def test_review_decision_reaches_corpus_and_training(run, corpus_path, tmp_path):
    review = relabel_plugin.open_review(shutil.copytree(run, tmp_path / "run"))
    [item] = review.get_next_items(1)
    label = "lives_in" if item["given"][0] != "lives_in" else "NA"
    review.add_decision(item, label)
    document, head = item["id"][0].split("/")
    expected = [head, label, item["id"][1].split("/")[1], True]
    relabel_plugin.apply(
        tmp_path / "run" / "review.jsonl", corpus=corpus_path, output=tmp_path / "applied.jsonl"
    )
    second = train_facts(
        tmp_path / "second",
        corpus_path,
        epochs=1,
        relabeler="posterior",
        verified=tmp_path / "run" / "review.jsonl",
    )
    for path in (tmp_path / "applied.jsonl", second / "relabeled.jsonl"):
        [record] = [record for record in read_jsonl(path) if record["id"] == document]
        assert expected in record["verified"]


def test_default_config_fine_tunes_encoder(corpus_path, tiny_encoder, tmp_path):
    run = train_facts(tmp_path / "run", corpus_path, pretrained=tiny_encoder, epochs=4)
    assert ("Eve", "born_in", "Rome") in predict_facts(
        relabel_plugin.load(run), make_example(next(iter(STATEMENTS)))
    )
