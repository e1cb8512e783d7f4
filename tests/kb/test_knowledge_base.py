import datetime
import json

import openpyxl
import pyarrow.parquet
import pytest

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import encode_csv
from relabel_plugin.kb.knowledge_base import KnowledgeBase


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


@pytest.mark.parametrize("prefix", ["Q", "country-"])
def test_knowledge_base_keeps_id_of_entity_with_two_names(tmp_path, prefix):
    content = "head_id,head,relation,tail_id,tail\n#1,USA,r,#2,UK\n#2,Britain,r,#1,America\n"
    first, second = f"{prefix}1", f"{prefix}2"
    facts = read_content(tmp_path, content.replace("#", prefix)).facts
    assert set(facts) == {(first, second), (second, first)}


def test_knowledge_base_reads_table_of_extracted_facts(tmp_path):
    rows = [
        ["head", "relation", "tail", "head_id", "tail_id"],
        ["=Ada", "r", "-Co", "Q1|Q2", "-Co"],
    ]
    knowledge_base = read_content(tmp_path, encode_csv(rows).decode())
    assert list(knowledge_base.names) == [("=Ada", "Q1"), ("=Ada", "Q2"), ("-Co", "-Co")]
    assert set(knowledge_base.facts) == {("Q1", "-Co"), ("Q2", "-Co")}


def test_knowledge_base_applies_changes_in_any_file_order(tmp_path, caplog):
    files = {
        "a.csv": "action,head,relation,tail,head_id\nremove,A. Q.,r,oslo,Q1\nadd,Bo,r,Oslo,\n"
        "remove,Cy,r,Oslo,\n",
        "b.csv": "action,name,type\nremove,Ada,city\n",
        "c.csv": "head_id,head,head_type,relation,tail\nQ1,Ada,city|person,r|s,Oslo\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    knowledge_base = KnowledgeBase.from_files(tmp_path)
    assert knowledge_base.facts == {("Q1", "Oslo"): ("s",), ("Bo", "Oslo"): ("r",)}
    assert knowledge_base.types == {"Q1": ("person",)}
    assert {name for name, _ in knowledge_base.names} == {"Ada", "Bo", "Oslo"}
    assert "1 rows with the action `remove` match no other row" in caplog.text


@pytest.mark.parametrize(
    ("name", "aliases"),
    [
        ("Tarnby", ["Tarnby, Norland", "Tarn"]),
        ("Ada Quill", ["A. Q.", "Quill, Ada"]),
        ("Tide", ["Tide Works, Inc.", "TW"]),
    ],
)
def test_knowledge_base_keeps_comma_inside_wikidata_alias(tmp_path, name, aliases):
    content = f'x,xLabel,xAltLabel,typeLabel\nq:1,{name},"{", ".join(aliases)}",t\n'
    assert [name for name, _ in read_content(tmp_path, content).names] == [name, *aliases]


def test_knowledge_base_ignores_wikidata_pages_and_properties(tmp_path, caplog):
    item, rdf_type = (
        "<http://www.wikidata.org/entity/Q1>",
        "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>",
    )
    content = f"""{item}<http://schema.org/name>"Ada"@en.
        {item}{rdf_type}<x:t/human>.
        <x:page> {rdf_type} <http://schema.org/Article> .
        <x:page> <http://schema.org/about> {item} .
        <x:page> <http://schema.org/name> "Ada (poet)"@en .
        <x:p> {rdf_type} <http://wikiba.se/ontology#Property> .
        <x:p> {rdf_type} <x:t/relation> .
        <x:p> <http://schema.org/name> "spouse"@en ."""
    knowledge_base = read_content(tmp_path, content)
    assert (get_types_by_name(knowledge_base), knowledge_base.facts) == ({"Ada": ("human",)}, {})
    assert "did not read 4 statements" in caplog.text


def test_knowledge_base_reads_workbook_as_it_looks(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    sheets = {
        "old": [["Bo", "stale"]],
        "people": [["Ada_x000D_\nQuill", "person"], ["Cy", None]],
        "dates": [[datetime.date(1963, 3, 13), "date"]],
    }
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in [["name", "type"], *rows]:
            sheet.append(row)
    workbook["old"].sheet_state = "hidden"
    workbook["people"].merge_cells("B2:B3")
    workbook.save(tmp_path / "kb.xlsx")
    expected = {"Ada Quill": ("person",), "Cy": ("person",), "1963-03-13": ("date",)}
    assert KnowledgeBase.from_files(tmp_path / "kb.xlsx").types == expected
    assert caplog.text.endswith("did not read the sheets old\n")


def test_knowledge_base_reads_key_that_first_occurs_late(tmp_path, caplog):
    records = [{"name": "Ada", "type": "t"}] * 300 + [
        {"name": "Bo", "type": "t", "aliases": ["B"], "url": 1}
    ]
    assert ("B", "Bo") in read_content(tmp_path, json.dumps(records)).names
    assert "did not read the columns url" in caplog.text


def test_knowledge_base_merges_spellings_of_accent(tmp_path):
    content = "name,type\nZo\u00eb,caf\u00e9\nZoe\u0308,cafe\u0301\n"
    assert read_content(tmp_path, content).types == {"Zo\u00eb": ("caf\u00e9",)}
