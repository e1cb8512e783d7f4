import csv
import re

import openpyxl
import pytest
import rdflib

from relabel_plugin import InputError, export, open_review
from relabel_plugin.cli.main import main
from relabel_plugin.inference.fact_table import FactRow
from relabel_plugin.io import parquet
from relabel_plugin.io.files import read_json_lines
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from tests.workflows.project_review.helpers import (
    ORACLE,
    TABLE,
    TEXTS,
    find_fact,
    find_span,
    list_triples,
    make_config,
    write_small_project,
)


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def decide_facts(review):
    review.add_decision(find_fact(review, "c", "Cy Dunn", "born_in", "Oakwick"), "born_in")
    review.add_decision(find_fact(review, "a", "Ada Quill", "born_in", "Fenwick"), "NA")
    review.add_decision(
        find_fact(review, "b", "Bo Reed", "born_in", "Oakwick"), "NA", is_false=True
    )


def test_export_applies_decisions_without_build(review, project, tmp_path, capsys):
    decide_facts(review)
    assert main(["export", str(project), "--output", str(tmp_path / "facts.csv")]) == 0
    rows = read_csv(tmp_path / "facts.csv")
    assert list(rows[0]) == list(FactRow._fields)
    first = [rows[0][key] for key in ("head", "tail_id", "evidence", "document", "verified")]
    assert first[:2] + first[3:] == ["Cy Dunn", "C2", "c", "true"]
    assert "Cy Dunn was born in Oakwick." in first[2]
    assert "false" not in {row["new"] for row in rows}
    assert "1 of them accepted" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "parquet", "nt", "csv.gz"])
def test_export_can_be_read_as_table(project, tmp_path, suffix):
    summary = export(project, tmp_path / f"facts.{suffix}")
    table = KnowledgeBase.from_fact_table(summary.path)
    names = {entity_id: name for name, entity_id in table.names}
    assert summary.fact_count == 5
    assert {(names[h], r, names[t]) for (h, t), (r,) in table.facts.items()} == {
        ("Ada Quill", "born_in", "Fenwick"),
        ("Bo Reed", "born_in", "Oakwick"),
        ("Bo Reed", "spouse", "Quill"),
        ("Cy Dunn", "lives_in", "Fenwick"),
        ("Quill", "born_in", "Oakwick"),
    }


def test_export_keeps_text_and_numbers_apart(tmp_path):
    name = '=HYPERLINK("x") <\\>'
    project = write_small_project(tmp_path / "project", {"c": f"{name} {TEXTS['c']}"})
    review = open_review(project)
    review.add_fact(
        "c", (0, len(name)), "born_in", review.get_document("c")["facts"][0]["tail_span"]
    )
    paths = {
        x: export(project, tmp_path / f"facts.{x}").path for x in ("csv", "xlsx", "nt", "parquet")
    }
    assert read_csv(paths["csv"])[0]["head"] == f"'{name}"
    head, _, _, score, *_ = openpyxl.load_workbook(paths["xlsx"]).active[2]
    assert (head.value, head.data_type, score.value) == (name, "s", 1)
    assert rdflib.Literal(name) in set(rdflib.Graph().parse(paths["nt"]).objects())
    row = next(parquet.read_rows(paths["parquet"]))
    assert (row["head"], row["score"], row["verified"]) == (name, 1.0, True)


def test_updated_table_keeps_columns_and_unstated_facts(tmp_path):
    config = make_config()
    config.columns = {"head": "Person"}
    table = TABLE.replace("head,", "Person,", 1)
    project = write_small_project(tmp_path / "project", config=config, table=table)
    decide_facts(open_review(project))
    summary = export(project, tmp_path / "table.csv", table=True)
    header, kept, _, last = table.splitlines()
    expected = [header, kept, last, "Cy Dunn,,person,born_in,Oakwick,C2,city,"]
    assert summary.path.read_text("utf-8-sig").splitlines() == expected
    assert (summary.fact_count, summary.removed_count) == (1, 1)


def test_updated_table_keeps_false_fact_that_another_document_states(tmp_path):
    texts = TEXTS | {"d": "Bo Reed was born in Oakwick."}
    review = open_review(project := write_small_project(tmp_path / "project", texts))
    decide_facts(review)
    review.add_fact("d", (0, 7), "born_in", (20, 27))
    path = export(project, tmp_path / "table.jsonl", table=True).path
    assert [row["note"] for row in read_json_lines(path)] == ["-3.50", "=1+1, unchecked", "", None]


def test_updated_ntriples_use_own_iris(tmp_path):
    label = "<http://www.w3.org/2000/01/rdf-schema#label>"
    lines = [
        f'<urn:x:{name[0]}> {label} "{name}" .' for name in ("Bo Reed", "Oakwick", "Port Marlow")
    ]
    lines.append("<urn:x:P> <http://www.wikidata.org/prop/direct/P31> <urn:x:city> .")
    fact = "<urn:x:B> <http://example.org/born_in> <urn:x:O> ."
    (table := tmp_path / "kb.nt").write_text("\n".join([*lines, fact]))
    review = open_review(project := write_small_project(tmp_path / "project", table=table))
    review.link_entity("b", find_span("b", "Bo Reed"), "urn:x:B")
    review.link_entity("b", find_span("b", "Oakwick"), "urn:x:O")
    review.add_fact("b", find_span("b", "Bo Reed"), "born_in", find_span("b", "Port Marlow"))
    review.add_decision(
        find_fact(review, "b", "Bo Reed", "born_in", "Oakwick"), "NA", is_false=True
    )
    written = export(project, tmp_path / "table.nt", table=True).path.read_text().splitlines()
    assert written[:5] == [*lines, fact.replace("x:O", "x:P")]


def test_export_reaches_precision_after_the_decisions_it_asks_for(sample_project, tmp_path):
    review, output = open_review(sample_project), tmp_path / "facts.jsonl"
    ORACLE.answer_items(review, 12)
    with pytest.raises(InputError, match="more decisions") as error:
        export(sample_project, output, precision=0.9)
    assert not output.exists()
    ORACLE.answer_items(review, int(re.search(r"about (\d+)", str(error.value))[1]))
    export(sample_project, output, precision=0.9)
    ORACLE.answer_items(review, 100)
    summary = export(sample_project, output, precision=0.9, force=True)
    rows = list(read_json_lines(output))
    assert all(row["new"] or row["verified"] for row in rows)
    new_rows = [row for row in rows if row["new"]]
    assert summary.precision.fact_count == len(new_rows) > 1.5 * summary.accepted_count
    assert sum(ORACLE.is_true(row["document"], row) for row in new_rows) >= 0.9 * len(new_rows)


def test_export_at_full_precision_has_only_accepted_facts(review, project, tmp_path):
    decide_facts(review)
    rows = read_csv(export(project, tmp_path / "facts.csv", precision=1))
    assert list_triples(rows) == [("Cy Dunn", "born_in", "Oakwick")]


def test_export_refuses_invalid_arguments(project, tmp_path):
    (existing := tmp_path / "existing.csv").write_text("content")
    project.facts_path.touch()
    for output, options, message in [
        (existing, {}, "exists"),
        (project.facts_path, {"force": True}, "also an input"),
        (tmp_path / "facts.pdf", {}, "must end in"),
        (tmp_path / "facts.xlsx.gz", {}, "must end in"),
        (tmp_path / "facts.csv", {"precision": 90}, "as in 0.9"),
        (tmp_path / "facts.nt", {"table": True}, "only if all its files are"),
    ]:
        with pytest.raises(InputError, match=message):
            export(project, output, **options)
    assert existing.read_text() == "content"
    with pytest.raises(InputError, match="not a project"):
        export(tmp_path, tmp_path / "facts.csv")
