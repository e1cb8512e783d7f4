import csv
import json

import pytest

import relabel_plugin
from relabel_plugin.cli.main import main
from relabel_plugin.text import segmentation
from tests.helpers import RELATION_SAMPLE, TYPING_SAMPLE, read_jsonl


def run_align(tmp_path, task, kb, text, *options):
    if isinstance(kb, str):
        (tmp_path / "kb").write_text(kb, encoding="utf-8")
        (tmp_path / "text").write_text(text, encoding="utf-8")
        kb, text = tmp_path / "kb", tmp_path / "text"
    files = ["--kb", str(kb), "--text", str(text), "--output", str(tmp_path / "out"), "--force"]
    assert main(["align", task, *files, *options]) == 0
    return read_jsonl(tmp_path / "out")


def get_typed_names(records):
    return [
        (" ".join(record["tokens"][m["start"] : m["end"]]), m["labels"])
        for record in records
        for m in record["mentions"]
    ]


def get_triples(records):
    return [(r["h"]["id"], r["relation"], r["t"]["id"]) for r in records]


def test_align_prefers_longest_name_with_all_types(tmp_path):
    kb = (
        "id,name,type,aliases\n1,York,/city,\n2,New York,/city,NYC|Big Apple\n3,New York,/state,\n"
        "4,Yahoo! Finance,/site,\n5,Zo\u00eb,/person,\n"
    )
    text = '{"text": "New  York is not York. Zoe\\u0308 reads Yahoo! Finance in NYC.", "doc": 9}\n'
    records = run_align(tmp_path, "typing", kb, text)
    assert get_typed_names(records) == [
        ("New York", ["/city", "/state"]),
        ("York", ["/city"]),
        ("Zo\u00eb", ["/person"]),
        ("Yahoo ! Finance", ["/site"]),
        ("NYC", ["/city"]),
    ]
    assert [record["doc"] for record in records] == [9, 9]
    assert get_typed_names(run_align(tmp_path, "typing", kb, "in nyc", "--ignore-case")) == [
        ("nyc", ["/city"])
    ]


def test_align_labels_each_fact_and_na_pairs(tmp_path):
    kb = "head,relation,tail\nAda,born_in,Oslo\nAda,lives_in,Oslo\nBo,born_in,Rome\n"
    records = run_align(tmp_path, "relations", kb, "Ada left Oslo. Bo saw Oslo.", "--keep-na", "1")
    assert get_triples(records) == [
        ("Ada", "born_in", "Oslo"),
        ("Ada", "lives_in", "Oslo"),
        ("Oslo", "NA", "Ada"),
        ("Bo", "NA", "Oslo"),
        ("Oslo", "NA", "Bo"),
    ]


def test_align_samples_na_pairs_by_seed(tmp_path):
    def align_sample(*options):
        files = RELATION_SAMPLE / "kb.csv", RELATION_SAMPLE / "text.txt"
        found = set(get_triples(run_align(tmp_path, "relations", *files, *options)))
        return {triple for triple in found if triple[1] != "NA"}, {t for t in found if t[1] == "NA"}

    (facts, every_na), (same_facts, some_na) = align_sample("--keep-na", "1"), align_sample()
    table = {
        tuple(line.split(",")) for line in (RELATION_SAMPLE / "kb.csv").read_text().splitlines()[1:]
    }
    assert facts == same_facts == table
    assert len(some_na) / len(every_na) == pytest.approx(0.3, abs=0.06)
    assert align_sample()[1] == some_na != align_sample("--seed", "2")[1]


def test_align_reproduces_sample_corpus(tmp_path, capsys):
    records = run_align(tmp_path, "typing", TYPING_SAMPLE / "kb.csv", TYPING_SAMPLE / "text.txt")
    assert get_typed_names(records) == get_typed_names(read_jsonl(TYPING_SAMPLE / "train.jsonl"))
    assert "(100.0%)" in capsys.readouterr().err


TYPED_FACTS = "head,head_type,relation,tail,tail_type\nAda,person,born_in,Oslo,city\n"


def test_align_serves_every_task_from_one_fact_table(tmp_path):
    text = "Oslo says that Ada left Oslo. It rained."
    typing, ner, relations = (
        run_align(tmp_path, task, TYPED_FACTS, text, "--keep-na", "0")
        for task in ("typing", "ner", "relations")
    )
    assert get_typed_names(typing) == [("Oslo", ["city"]), ("Ada", ["person"]), ("Oslo", ["city"])]
    assert (ner[:1], ner[1]["mentions"], ner[1]["text"]) == (typing, [], "It rained.")
    [record] = relations
    assert (record["h"]["type"], record["t"]["type"]) == ("person", "city")
    assert (record["t"]["pos"], record["t"]["offsets"]) == ([5, 6], [24, 28])


def test_align_renames_document_keys_that_records_use(tmp_path, capsys):
    line = json.dumps({"body": "Ada left Oslo.", "verified": True, "language": "fr", "id": "d1"})
    options = "--text-column", "body", "--keep-na", "0"
    [record] = run_align(tmp_path, "relations", TYPED_FACTS, line + "\n{", *options)
    assert not record.keys() & {"verified", "language"}
    assert (record["source_verified"], record["document"]) == (True, "d1")
    assert "text:2: not a JSON object" in capsys.readouterr().err


def test_align_keeps_offsets_and_unique_ids_across_blocks_and_files(tmp_path):
    (tmp_path / "kb.csv").write_text("Title,Kind\nOslo,city\n")
    filler = " " * (segmentation.BLOCK_LENGTH // 4)
    (directory := tmp_path / "documents").mkdir()
    texts = {"a.txt": f"😀 Oslo froze.{filler}" * 20, "b.md": f"{filler}See Oslo.\r\n" * 20}
    for name, text in texts.items():
        (directory / name).write_bytes(text.encode())
    columns = "--column", "name=Title", "--column", "type=Kind"
    records = run_align(tmp_path, "typing", tmp_path / "kb.csv", directory, *columns)
    for record in records:
        text = texts[record["document"]]
        assert text[slice(*record["offsets"])] == record["text"]
        assert [text[slice(*m["offsets"])] for m in record["mentions"]] == ["Oslo"]
    ids = [record["mentions"][0]["id"] for record in records]
    assert (len(set(ids)), ids[-1]) == (40, "b.md:20-1-1")


def test_align_expands_spacy_patterns(tmp_path, capsys):
    patterns = [
        "Tide",
        [{"LOWER": "new", "OP": "?"}, {"LOWER": {"IN": ["york", "ulm"]}}],
        [{"IS_DIGIT": True}],
    ]
    kb = "".join(json.dumps({"label": "X", "pattern": pattern}) + "\n" for pattern in patterns)
    records = run_align(tmp_path, "typing", kb, "In NEW York, Ulm, 5, tide and Tide.")
    assert [name for name, _ in get_typed_names(records)] == ["NEW York", "Ulm", "Tide"]
    assert "kb:3: the token pattern" in capsys.readouterr().err


def test_align_encodes_caseless_pattern_without_id(tmp_path, capsys):
    (tmp_path / "kb").write_text(json.dumps({"label": "X", "pattern": [{"LOWER": "ulm"}]}))
    (tmp_path / "text").write_text("In Ulm.")
    assert main(["extract", "--kb", str(tmp_path / "kb"), str(tmp_path / "text")]) == 0
    assert json.loads(capsys.readouterr().out)["entities"][0]["kb_ids"] == ["ulm"]


def test_align_summarizes_names(tmp_path):
    (tmp_path / "kb").write_text("name,type\nOslo,city\nAda,person\nAda,language\n=Rome,city\n")
    (tmp_path / "text").write_text("Ada left Oslo for Oslo, or oslo. It rained.")
    paths = [tmp_path / name for name in ("kb", "text", "out")]
    result = relabel_plugin.align("typing", *paths, names_output=tmp_path / "names.csv")
    statistics = {name: (value, total) for name, value, total in result.statistics}
    assert statistics["sentences labelled"] == (1, 2)
    assert statistics["tokens in mentions"] == (3, 12)
    assert statistics["most matched"][0] == "Oslo (2), Ada (1)"
    assert statistics["ambiguous"][0] == "Ada (1)"
    assert statistics["missed without --ignore-case"][0] == "Oslo (1)"
    assert statistics["never matched"][0] == "=Rome"
    rows = list(csv.reader((tmp_path / "names.csv").read_text("utf-8-sig").splitlines()))
    assert (rows[1], rows[3][:2]) == (["Oslo", "2", "1", "Oslo", "city"], ["'=Rome", "0"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Oslo", "in oslo", "add --ignore-case"),
        ("It", "It rained.", "never matched: It"),
    ],
)
def test_align_explains_empty_corpus_and_writes_nothing(tmp_path, name, text, message):
    (tmp_path / "kb").write_text(f"name,type\n{name},x\n", encoding="utf-8")
    (tmp_path / "text").write_text(text, encoding="utf-8")
    with pytest.raises(relabel_plugin.InputError, match=message):
        relabel_plugin.align("ner", tmp_path / "kb", tmp_path / "text", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kb", "text"]


@pytest.mark.parametrize(
    ("language", "head", "tail", "text", "spans"),
    [
        ("zh", "李明", "北京", "李明出生于北京。", [[0, 2], [5, 7]]),
        ("de", "Jörg", "Köln", "Jörg kam am 3. Mai nach Köln.", [[0, 1], [6, 7]]),
    ],
)
def test_align_records_language(tmp_path, language, head, tail, text, spans):
    kb, options = f"head,relation,tail\n{head},r,{tail}\n", ("--language", language)
    record = run_align(tmp_path, "relations", kb, text, *options)[0]
    assert (record["language"], record["h"]["name"], record["t"]["name"]) == (language, head, tail)
    assert [record["h"]["pos"], record["t"]["pos"]] == spans
    assert main(["check", "relations", str(tmp_path / "out")]) == 0


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_align_is_independent_of_process_count(tmp_path, monkeypatch):
    monkeypatch.setattr("relabel_plugin.workflows.align.CHARACTERS_PER_BATCH", 1)
    (tmp_path / "text").write_text((RELATION_SAMPLE / "text.txt").read_text() * 3)
    inputs = RELATION_SAMPLE / "kb.csv", tmp_path / "text"
    serial, parallel = (
        relabel_plugin.align("relations", *inputs, tmp_path / str(count), processes=count)
        for count in (1, 2)
    )
    assert serial.output.read_bytes() == parallel.output.read_bytes()
    assert serial.statistics == parallel.statistics


def test_align_relations_matches_variants_values_and_symmetric_facts(tmp_path):
    kb = "head,head_type,relation,tail,tail_type\nIda Renn,person,spouse,Bo Hale,person\n"
    kb += "Ida Renn,person,born_on,1971-05-02,date\n"
    kb += "Ida Renn,person,studied_at,Tarn Art School,college\n"
    text = "Ida M. Renn married Bo Hale. Renn was born on May 2, 1971. She left Tarn Art School "
    text += "(TAS). Renn attended TAS. Renn is from 1971. Hale left in 1990."
    triples = get_triples(run_align(tmp_path, "relations", kb, text, "--keep-na", "1"))
    assert [triple for triple in triples if triple[1] != "NA"] == [
        ("Ida Renn", "spouse", "Bo Hale"),
        ("Bo Hale", "spouse", "Ida Renn"),
        ("Ida Renn", "born_on", "1971-05-02"),
        ("Ida Renn", "studied_at", "Tarn Art School"),
        ("Ida Renn", "born_on", "1971"),
    ]
    assert ("Bo Hale", "NA", "1990") in triples
