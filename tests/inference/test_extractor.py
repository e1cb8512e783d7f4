import pickle
import shutil
from itertools import count, islice, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relabel_plugin
from relabel_plugin import Extractor, InputError
from relabel_plugin.inference import entities as entities_module
from relabel_plugin.inference.type_filter import TypeFilter
from tests.helpers import NER_SAMPLE, read_jsonl
from tests.inference.helpers import (
    ARGUMENT_TYPES,
    list_triples,
    make_rule_extractor,
    write_table,
)

FRAGMENTS = ["Ada Quill", "Ilva Renn", "Oakwick", "was born in", ". ", " ", "\r\n", "\n\n", "👩‍🔬"]
FRAGMENTS += ["<b>", "</p>", "&amp;", "e\u0301", "\xad", "\ufeff", "\x00", "**", "[1]", "東京"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map(" ".join)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table"))


@pytest.fixture(scope="module")
def extractor(table):
    return make_rule_extractor(kb=table)[0]


def test_extractor_returns_offsets_scores_and_evidence(extractor):
    text = "😀 Hi.\r\n\r\n<p>Ilva Renn was born in <b>Fenwick</b>.</p>"
    person = {"start": 12, "end": 21, "text": "Ilva Renn", "type": "person", "score": 0.8}
    city = {"start": 37, "end": 44, "text": "Fenwick", "type": "city", "score": 1.0}
    record = extractor(text)
    assert record["entities"] == [
        person | {"kb_ids": [], "entity": 0},
        city | {"kb_ids": ["Fenwick"], "entity": 1},
    ]
    evidence = {"start": 12, "end": 49, "text": "Ilva Renn was born in <b>Fenwick</b>."}
    evidence |= {"weight": 1.0, "head_span": [12, 21], "tail_span": [37, 44]}
    assert record["relations"] == [
        {"head": "Ilva Renn", "relation": "born_in", "tail": "Fenwick", "score": 0.9}
        | {"head_type": "person", "tail_type": "city", "head_ids": [], "tail_ids": ["Fenwick"]}
        | {"head_entity": 0, "tail_entity": 1, "new": True, "evidence": [evidence]}
    ]


def test_extractor_joins_aliases_in_one_bag_and_recognizes_known_fact(extractor):
    record = extractor("A. Quill left Fenwick. Ada Quill was born in Fenwick.")
    [relation] = record["relations"]
    assert (relation["head"], relation["new"]) == ("Ada Quill", False)
    assert [(e["start"], e["weight"]) for e in relation["evidence"]] == [(23, 0.9), (0, 0.1)]


@settings(max_examples=30)
@given(st.lists(TEXTS, max_size=4))
def test_extractor_offsets_are_exact_in_any_batch(extractor, texts):
    for index, (text, record) in enumerate(zip(texts, extractor.extract_texts(texts), strict=True)):
        assert record == {"id": index} | extractor(text)
        evidence = [item for relation in record["relations"] for item in relation["evidence"]]
        assert all(text[s["start"] : s["end"]] == s["text"] for s in record["entities"] + evidence)
        assert all(a["end"] <= b["start"] for a, b in pairwise(record["entities"]))
        assert sum(e["text"] == "Ada Quill" for e in record["entities"]) >= (
            text.count("Ada Quill") - text.count("Ilva Ada")
        )


def test_extractor_reads_document_across_blocks_and_chunks(extractor, monkeypatch):
    monkeypatch.setattr(entities_module, "_SENTENCES_PER_CHUNK", 64)
    line = "Ilva Renn was born in Oakwick." + " " * 200 + "\r\n"
    record = extractor(line * 250)
    assert [e["start"] for e in record["entities"][::2]] == [i * len(line) for i in range(250)]
    assert [len(relation["evidence"]) for relation in record["relations"]] == [250]


def test_extract_texts_streams_and_isolates_invalid_text(extractor):
    texts = (None if index == 1 else "Oakwick" + " " * 5000 for index in count())
    first, second, third = islice(extractor.extract_texts(texts), 3)
    assert second["error"] == "text must be a string, not NoneType"
    assert first["entities"] == third["entities"] != second["entities"] == []


def test_extractor_scores_only_pairs_with_seen_types():
    text = "Ilva Renn was born in Oakwick, near Elmwick."
    filtered, model = make_rule_extractor()
    assert [tail for *_, tail in list_triples(filtered(text))] == ["Oakwick", "Elmwick"]
    assert model.bag_count == 2
    assert len(make_rule_extractor(argument_types=[])[0](text)["relations"]) == 6


def test_extractor_does_not_substitute_improbable_permitted_relation(table):
    text = "Korva Labs was born in Tarnby."
    assert list_triples(make_rule_extractor(kb=table)[0](text)) == []
    lenient, _ = make_rule_extractor(kb=table, min_score=0.01)
    assert list_triples(lenient(text)) == [("Korva Labs", "based_in", "Tarnby")]


def test_extractor_bounds_pairs_per_mention():
    unfiltered, model = make_rule_extractor(argument_types=[])
    assert len(unfiltered(" ".join(f"N{i}wick" for i in range(60)))["entities"]) == 60
    assert model.bag_count == 2 * sum(min(index, 20) for index in range(60))


@pytest.mark.parametrize(
    ("head", "tail", "expected"),
    [
        (["PERSON"], ["/city"], ("born_in", "knows")),
        (["/person/author"], ["city", "team"], ("born_in", "knows")),
        ([], ["city"], ("based_in", "born_in", "knows")),
        (["city"], ["person"], ("knows",)),
        (["personnel"], ["city"], ("knows",)),
    ],
)
def test_type_filter_matches_types_by_hierarchy(head, tail, expected):
    type_filter = TypeFilter(
        ["based_in", "born_in", "knows"], ARGUMENT_TYPES, ["person", "city", "company"]
    )
    assert type_filter.list_relations(frozenset(head), frozenset(tail)) == expected


@pytest.mark.parametrize(
    ("types", "expected", "message"),
    [
        (["person", "town"], ("born_in",), "does not know the types town"),
        (["person", "town", "city", "company"], (), "the types town get no relations"),
    ],
)
def test_type_filter_reports_unknown_type(caplog, types, expected, message):
    type_filter = TypeFilter(["based_in", "born_in"], ARGUMENT_TYPES, types)
    assert type_filter.list_relations(frozenset(["person"]), frozenset(["town"])) == expected
    assert message in caplog.text


def test_type_filter_warns_and_permits_all_for_disjoint_type_sets(caplog):
    type_filter = TypeFilter(["born_in"], ARGUMENT_TYPES, ["LOC", "PER"])
    assert type_filter.list_relations(frozenset(["PER"]), frozenset(["LOC"])) == ("born_in",)
    assert "not filtered by type" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a project"),
        ({"kb": "absent.csv"}, "absent.csv: No such file"),
        ({"ner": "absent"}, "absent: No such file"),
        ({"kb": "kb.csv", "min_score": 50}, "min_score must be from 0 to 1"),
    ],
)
def test_extractor_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        Extractor(**options)


@pytest.mark.integration
def test_extractor_with_trained_models_pickles_without_files(tmp_path, extraction_runs, typing_run):
    sources = {"kb": NER_SAMPLE / "kb.csv", "types": typing_run / "model.tar.gz"}
    sources |= {name: run / "model.tar.gz" for name, run in extraction_runs.items()}
    (directory := tmp_path / "sources").mkdir()
    trained = Extractor(**{k: shutil.copy(path, directory / k) for k, path in sources.items()})
    texts = (NER_SAMPLE / "documents/01.txt").read_text().split("\n\n") + FRAGMENTS
    records = list(trained.extract_texts(texts))
    assert all(e["type"][0] == "/" for record in records for e in record["entities"])
    assert sum(len(record["relations"]) for record in records) > 10
    shutil.rmtree(directory)
    restored = pickle.loads(pickle.dumps(trained))
    assert list(restored.extract_texts(texts)) == records
    for text, record in zip(texts, records, strict=True):
        alone = restored(text)
        assert list_triples(alone) == list_triples(record)
        for key in ("start", "end", "score"):
            expected = [entity[key] for entity in record["entities"]]
            assert [entity[key] for entity in alone["entities"]] == pytest.approx(
                expected, abs=0.02
            )


@pytest.mark.integration
def test_archive_stores_types_of_training_pairs(extraction_runs, relation_run):
    stored = relabel_plugin.load(extraction_runs["relations"]).network.argument_types
    assert {row[0]: row[1:] for row in stored if row[0] in ("born_in", "based_in")} == {
        "born_in": ("person", "city"),
        "based_in": ("company", "city"),
    }
    assert relabel_plugin.load(relation_run).network.argument_types == []
    with pytest.raises(InputError, match="requires a model for task 'ner'"):
        Extractor(ner=relation_run)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("language", "template", "names"),
    [
        ("zh", "今年{}去了{}。", ("张伟 李娜 王芳 刘洋 陈静", "北京 上海 广州 深圳 成都")),
        (
            "de",
            "Er traf z.B. {} ggf. in {}. ",
            ("Jörg Käthe Uwe Jürgen Björn", "Köln Ulm Jena Fürth Gera"),
        ),
    ],
)
def test_extractor_uses_language_of_aligned_corpus(tmp_path, language, template, names):
    people, cities = map(str.split, names)
    pairs = [(person, city) for person in people for city in cities]
    rows = "".join(f"{person},person,visited,{city},city\n" for person, city in pairs)
    kb = write_table(tmp_path, f"head,head_type,relation,tail,tail_type\n{rows}")
    text = "".join(template.format(*pair) for pair in pairs * 4)
    (tmp_path / "text.txt").write_text(text, encoding="utf-8")
    models = {task: tmp_path / task for task in ("ner", "relations")}
    for task, run in models.items():
        corpus = tmp_path / f"{task}.jsonl"
        relabel_plugin.align(task, kb, tmp_path / "text.txt", corpus, language=language, keep_na=1)
        assert read_jsonl(corpus)[0]["language"] == language
        relabel_plugin.train(task, run, train=str(corpus), pretrained="none", verbose=False)
    trained, expected = Extractor(**models), [pairs[7], pairs[13]]
    record = trained("".join(template.format(*pair) for pair in expected))
    assert trained.language == language
    assert list_triples(record) == [(person, "visited", city) for person, city in expected]
    assert record["relations"][0]["evidence"][0]["text"] == template.format(*pairs[7]).strip()
