"""A directory of real documents, through the commands."""

import csv

import pytest

import relabel_plugin
from relabel_plugin.errors import InputError
from tests.helpers import read_jsonl, run_cli
from tests.text.helpers import make_word_run, write_pdf, write_word


@pytest.fixture
def inputs(tmp_path):
    directory = tmp_path / "documents"
    (directory / "__old").mkdir(parents=True)
    pages = [["It rained."], ["As they say, Ada Quill was born in Fen-", "wick in May."]]
    write_pdf(directory / "a.pdf", pages)
    write_word(directory / "b.docx", f"<w:p>{make_word_run('Bo left Fenwick.')}</w:p>")
    (directory / "c.html").write_text("<script>'Ada Quill'</script><p>See <b>F</b>enwick.")
    (directory / "__old/d.txt").write_text("Fenwick is wet.")
    for name in ("e.png", "f.png", "g.rst", ".hidden.txt"):
        (directory / name).write_text("Fenwick")
    (directory / "link").symlink_to(tmp_path)
    kb = directory / "kb.csv"
    kb.write_text("head,head_type,relation,tail,tail_type\nAda Quill,person,born_in,Fenwick,city\n")
    return kb, directory


def test_align_reads_every_kind_of_document_and_counts_other_files(tmp_path, inputs):
    result = relabel_plugin.align("typing", *inputs, tmp_path / "out.jsonl")
    records = read_jsonl(result.output)
    assert [(r["document"], r.get("page"), len(r["mentions"])) for r in records] == [
        ("a.pdf", 2, 2),
        ("b.docx", None, 1),
        ("c.html", None, 1),
        ("__old/d.txt", None, 1),
    ]
    assert ("files of other types", 4, None) in result.statistics
    assert ".png (2), .rst (1), directory link (1)" in result.warnings[0]


def test_extract_records_carry_extracted_text(inputs, caplog):
    kb, directory = inputs
    *extracted, plain = relabel_plugin.extract(directory, kb=kb)
    names = [r["text"][e["start"] : e["end"]] for r in extracted for e in r["entities"]]
    assert names == ["Ada Quill", "Fen-\nwick", "Fenwick", "Fenwick"]
    assert (extracted[2]["text"], "text" in plain) == ("See Fenwick.", False)
    assert "4 files of other types" in caplog.text


@pytest.mark.integration
def test_evidence_of_pdf_names_its_page(tmp_path, inputs, extraction_runs):
    kb, directory = inputs
    options = {"relations": extraction_runs["relations"], "min_score": 0}
    outputs = {"facts": tmp_path / "facts.csv", "html": tmp_path / "page.html"}
    record = relabel_plugin.extract(directory, kb=kb, **options, **outputs)[0]
    assert {e["page"] for relation in record["relations"] for e in relation["evidence"]} == {2}
    fact = next(csv.DictReader(outputs["facts"].read_text("utf-8-sig").splitlines()))
    assert (fact["tail"], fact["document"], fact["page"]) == ("Fenwick", "a.pdf", "2")
    assert '"a.pdf",2]' in outputs["html"].read_text()  # the row that the page's script shows


def test_output_inside_input_directory_is_refused(inputs):
    kb, directory = inputs
    with pytest.raises(InputError, match="the next run would read it"):
        relabel_plugin.align("ner", kb, directory, directory / "new/corpus.jsonl")
    with pytest.raises(InputError, match="the next run would read it"):
        relabel_plugin.extract(directory, kb=kb, html=directory / "page.html")
    assert not (directory / "new").exists()


@pytest.mark.parametrize(("bad_count", "status"), [(1, 0), (5, 1)])
def test_commands_fail_if_many_documents_are_unreadable(
    tmp_path, capsys, inputs, bad_count, status
):
    kb, directory = inputs
    for index in range(bad_count):
        (directory / f"{index}.txt").write_bytes("Café in Fenwick.".encode("cp1252"))
    corpus, records = tmp_path / "corpus.jsonl", tmp_path / "records.jsonl"
    aligned = run_cli(capsys, "align", "ner", "--kb", kb, "--text", directory, "--output", corpus)
    extracted = run_cli(capsys, "extract", "--kb", kb, directory, "--output", records)
    assert (aligned[0], extracted[0], corpus.exists()) == (status, status, not status)
    assert "0.txt:1: the file is not UTF-8" in aligned[2]
    assert len(read_jsonl(records)) == 4 + bad_count
