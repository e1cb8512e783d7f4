import csv
import io
import json
import sys

import pytest

import relabel_plugin
from tests.helpers import NER_SAMPLE, read_jsonl, run_cli
from tests.inference.helpers import TABLE, install_rule_models, write_table


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def corpus(tmp_path):
    documents = {
        "a.txt": b"Ilva Renn, a native of Oakwick.\r\n\r\n=Ada Quill, a native of Fenwick.",
        "b.txt": "café".encode("latin-1"),
        "c.txt": b"",
        "d.txt": b"Ilva RENN was born in Oakwick. <script>alert(1)</script>",
        "e.txt": b"Ilva Renn, a native of Oakwick.",
    }
    (directory := tmp_path / "documents").mkdir()
    for name, content in documents.items():
        (directory / name).write_bytes(content)
    return directory


@pytest.fixture
def pipeline(tmp_path, monkeypatch):
    install_rule_models(monkeypatch)
    (model := tmp_path / "model.tar.gz").touch()
    return {"kb": write_table(tmp_path), "ner": model, "relations": model}


def test_extract_prints_line_per_document_despite_bad_one(capsys, tmp_path, corpus):
    status, output, messages = run_cli(capsys, "extract", "--kb", write_table(tmp_path), corpus)
    records = [json.loads(line) for line in output.splitlines()]
    assert (status, [r["id"] for r in records]) == (0, [f"{letter}.txt" for letter in "abcde"])
    assert [(e["start"], e["end"]) for e in records[0]["entities"]] == [(36, 45), (59, 66)]
    assert ["error" in record for record in records] == [False, True, False, False, False]
    assert "b.txt:1: the file is not UTF-8" in messages


def test_extract_ranks_facts_across_documents(tmp_path, corpus, pipeline):
    outputs = {"facts": tmp_path / "facts.csv", "output": tmp_path / "records.jsonl.gz"}
    records = relabel_plugin.extract(corpus, **pipeline, **outputs)
    assert [len(record["relations"]) for record in records] == [2, 0, 0, 1, 1]
    keys = "head", "tail", "score", "new", "documents", "sentences", "document", "evidence"
    assert [[row[key] for key in keys] for row in read_csv(outputs["facts"])] == [
        [
            "Ilva RENN",
            "Oakwick",
            "0.9",
            "true",
            "3",
            "2",
            "d.txt",
            "Ilva RENN was born in Oakwick.",
        ],
        [
            "Ada Quill",
            "Fenwick",
            "0.6",
            "false",
            "1",
            "1",
            "a.txt",
            "'=Ada Quill, a native of Fenwick.",
        ],
    ]
    pipeline["kb"] = [pipeline["kb"], outputs["facts"]]  # the table is itself a knowledge base
    [record] = relabel_plugin.extract(corpus / "d.txt", **pipeline)
    assert [relation["new"] for relation in record["relations"]] == [False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("documents --facts facts.csv", "needs a relation model"),
        ("documents --output kb.csv --force", "is also an input"),
        ("documents --html documents/a.txt --force", "is also an input"),
        ("documents --html old.html", "add --force"),
        ("documents --html x --output ./x", "different files"),
        ("documents --output documents --force", "is a directory"),
        ("documents absent.txt", "absent.txt: No such file"),
        ("documents/b.txt --html old.html --force", "No document could be read"),
    ],
)
def test_extract_refuses_and_keeps_files(capsys, monkeypatch, tmp_path, corpus, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.html").write_text("old")
    status, _, error = run_cli(capsys, "extract", "--kb", write_table(tmp_path), *arguments.split())
    assert (status, message in error) == (1, True)
    assert [(tmp_path / name).read_text() for name in ("kb.csv", "old.html")] == [TABLE, "old"]


def test_extract_reports_skipped_table_rows(capsys, tmp_path, corpus):
    table = write_table(tmp_path, "name,type\n" + "Fenwick,city\n" * 20 + "Oakwick,\n")
    assert "kb.csv:22: empty cell: no type" in run_cli(capsys, "extract", "--kb", table, corpus)[2]


@pytest.mark.integration
def test_extract_finds_facts_that_sample_table_lacks(tmp_path, extraction_runs):
    options = {
        "kb": NER_SAMPLE / "kb.csv",
        "facts": tmp_path / "facts.csv",
        "output": tmp_path / "o",
    }
    records = relabel_plugin.extract(NER_SAMPLE / "documents", **extraction_runs, **options)
    assert read_jsonl(tmp_path / "o") == records
    true, known = (
        {(row["head"], row["relation"], row["tail"]) for row in read_csv(NER_SAMPLE / name)}
        for name in ("facts_true.csv", "kb.csv")
    )
    rows = [row for row in read_csv(tmp_path / "facts.csv") if row["new"] == "true"]
    new = {(row["head"], row["relation"], row["tail"]) for row in rows}
    assert not new & known
    assert len(new & true) > 0.5 * len(new) and len(new & true) > 0.3 * len(true - known)


def test_extract_reads_standard_input(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"To\r\nTarnby")))
    _, output, _ = run_cli(capsys, "extract", "--kb", write_table(tmp_path), "-")
    assert [(e["start"], e["text"]) for e in json.loads(output)["entities"]] == [(4, "Tarnby")]
