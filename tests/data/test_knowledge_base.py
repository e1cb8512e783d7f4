import json

import openpyxl
import pyarrow.parquet
import pytest

from relabel_plugin.data.knowledge_base import KnowledgeBase
from relabel_plugin.errors import InputError


@pytest.mark.parametrize(
    "table",
    [
        'name,type\n"Quill, Ada",/person\n"The ""Tide""",/film\n',
        '\ufeffTitle;;\r\n Name ; TYPE ;\r\nQuill, Ada ; /person;\r\n;;\r\n"The ""Tide""";/film',
        'type\tname\n/person\tQuill, Ada\n/film\tThe "Tide"\n',
        '"name"\t"type"\n"Quill, Ada"\t/person\n"The ""Tide"""\t/film\n',
        '"a, b",name,type,c\n1,"Quill, Ada",/person\n2,"The ""Tide""",/film,"x,\ny"\n',
    ],
)
def test_type_table_accepts_spreadsheet_variants(tmp_path, table):
    (tmp_path / "kb").write_bytes(table.encode())
    types = KnowledgeBase.from_type_table(tmp_path / "kb").types
    assert types == {"Quill, Ada": ("/person",), 'The "Tide"': ("/film",)}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("head,relation,tail\na,r,b\n", "expected the columns name, type"),
        ("name,type\nQuill, Ada,/person\n", "kb:2: the row has 3 cells"),
        ('name,type\nAda,x\n"Quill,/person\nOslo,y\n', "kb:3: unbalanced quote"),
        ('name,type\n"Ada,x\nDisc 7",y\n', "kb:2: unbalanced quote"),
        ("title,kind\nAda,x\n", "--column .* its columns are title, kind"),
        ("<a:b> <a:c> <a:d> .\n<a:b> oops\n", "kb:2: not valid as N-Triples"),
        ("name,type\nAda,x\nOslo,\n", "kb:3: empty cell: no type"),
    ],
)
def test_type_table_rejects_malformed_rows(tmp_path, table, message):
    (tmp_path / "kb").write_text(table)
    with pytest.raises(InputError, match=message):
        KnowledgeBase.from_type_table(tmp_path / "kb")


def read_content(tmp_path, content, **options):
    (tmp_path / "kb").write_text(content, encoding="utf-8")
    return KnowledgeBase.from_files(tmp_path / "kb", **options)


def get_types_by_name(knowledge_base):
    return {name: knowledge_base.types[entity] for name, entity in knowledge_base.names}


def make_sparql_json(**values):
    bindings = [{name: {"type": "literal", "value": value} for name, value in values.items()}]
    return json.dumps({"head": {"vars": list(values)}, "results": {"bindings": bindings}})


@pytest.mark.parametrize(
    "content",
    [
        'item,itemLabel,itemAltLabel,kind,kindLabel\nq:1,Zoë,"Zo, Z",q:5,human\n',
        '?id\t?name\t?aliases\t?type\n<q:1>\t"Zo\\u00EB"@en\t"Zo|Z"\t"human"^^<x:string>\n',
        "?id\t?name\t?aliases\t?type\n<q:1>\tZoë@en-GB\tZo|Z\thuman^^<x:string>\n",
        make_sparql_json(x="q:1", xLabel="Zoë", xAltLabel="Zo, Z", type="q:5", typeLabel="human"),
        '[{"id": "q:1", "name": "Zoë", "aliases": ["Zo", "Z", "N/A"], "type": "human"}]',
    ],
)
def test_knowledge_base_reads_query_results(tmp_path, content):
    knowledge_base = read_content(tmp_path, content)
    assert list(knowledge_base.names) == [("Zoë", "q:1"), ("Zo", "q:1"), ("Z", "q:1")]
    assert knowledge_base.types == {"q:1": ("human",)}


def test_knowledge_base_reads_query_for_one_property(tmp_path):
    content = "person,personLabel,spouse,spouseLabel\nq:1,Ada,q:2,Bo\n"
    assert read_content(tmp_path, content, prefer_facts=True).facts == {("q:1", "q:2"): ("spouse",)}


def test_knowledge_base_reads_ntriples_in_its_language(tmp_path):
    label = "<http://www.w3.org/2000/01/rdf-schema#label>"
    content = f"""<q:1> {label} "Cologne"@en .
        <q:1> {label} "K\\u00F6ln"@de .
        <q:2> {label} "Ada"@en .
        <q:2> <http://x.test/p#born_in> <q:1> .
        <q:2> <http://x.test/p#age> "x"^^<http://www.w3.org/2001/XMLSchema#integer> .
        <q:1> <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <http://x.test/City> ."""
    knowledge_base = read_content(tmp_path, content, language="de")
    assert set(knowledge_base.names) == {("Köln", "q:1"), ("Ada", "q:2")}
    assert knowledge_base.facts == {("q:2", "q:1"): ("born_in",)}
    assert knowledge_base.types == {"q:1": ("City",)}


def test_knowledge_base_combines_lists_workbooks_and_parquet(tmp_path):
    (tmp_path / "city.txt").write_text("Oslo\n\nParis, Texas\n")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in (["A title"], ["Title", "Type"], [1984.0, "book"]):
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    table = pyarrow.table({"title": ["Oslo"], "type": [["film", "play"]]})
    pyarrow.parquet.write_table(table, tmp_path / "b.parquet")
    assert get_types_by_name(KnowledgeBase.from_files(tmp_path, {"name": "Title"})) == {
        "1984": ("book",),
        "Oslo": ("city", "film", "play"),
        "Paris, Texas": ("city",),
    }


@pytest.mark.parametrize("shared_id", ["N/A", "1.23457E+17", "7"])
def test_knowledge_base_separates_entities_with_shared_id(tmp_path, shared_id):
    content = f"id,name,type\n{shared_id},Oslo,city\n{shared_id},Ada,person\n"
    expected = {"Oslo": ("city",), "Ada": ("person",)}
    assert get_types_by_name(read_content(tmp_path, content)) == expected


def test_knowledge_base_separates_head_ids_from_tail_ids(tmp_path):
    header = "head_id,head,relation,tail_id,tail\n"
    facts = read_content(tmp_path, header + "1,Ada,r,2,Oslo\n2,Bo,r,1,Rome\n").facts
    assert set(facts) == {("1:Ada", "2:Oslo"), ("2:Bo", "1:Rome")}
    facts = read_content(tmp_path, header + "1,Ada,r,2,Bo\n2,Bo,r,1,Ada\n1,A. Q.,s,2,Bo\n").facts
    assert facts == {("1", "2"): ("r", "s"), ("2", "1"): ("r",)}
