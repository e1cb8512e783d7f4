import tomllib

import pytest

from relabel_plugin import InputError, build
from relabel_plugin.runs.project_config import read_config
from relabel_plugin.workflows.project.schema_draft import describe_relation
from tests.helpers import PROJECT_SAMPLE

TABLE = """\
head,head_type,relation,tail,tail_type
Ada Quill,person,born_in,Fenwick,city
Ada Quill,person,spouse,Ivo Brandt,person
Ada Quill,person,/people/dateOfBirth,13 March 1963,TIME
Korva Labs,company,partner,Fenwick,city
Korva Labs,company,staff,"1,200",size
"""


@pytest.fixture
def draft_project(tmp_path):
    def write_draft(table=None, **options):
        if table:
            (tmp_path / "kb.csv").write_text(table, encoding="utf-8")
        inputs = tmp_path / "kb.csv", PROJECT_SAMPLE / "new_documents"
        return build(tmp_path / "project", *inputs, draft=True, **options).project

    return write_draft


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("born_in", "was born in"),
        ("located in", "is located in"),
        ("foundedBy", "was founded by"),
        ("founded", "founded"),
        ("studied_at", "studied at"),
        ("WORKS_FOR", "works for"),
        ("induces", "induces"),
        ("member of", "is a member of"),
        ("member_of_sports_team", "is a member of the sports team"),
        ("part of", "is part of"),
        ("has part", "has part"),
        ("headquarters location", "has the headquarters location"),
        ("/people/person/place_of_birth", "has the place of birth"),
        ("https://schema.org/address", "has the address"),
    ],
)
def test_describe_relation_completes_sentence(name, description):
    assert describe_relation(name) == description


def test_draft_infers_types_values_and_symmetry(draft_project):
    rows = [f"A{n},gene,binds,B{n},gene\nB{n},gene,binds,A{n},gene\n" for n in range(2)]
    rows += [f"A{n},gene,cites,B{n},gene\n" for n in range(9)] + ["B1,gene,cites,A1,gene\n"]
    config = read_config(draft_project(TABLE + "".join(rows)))
    assert config.kb == ["../kb.csv"]
    born_in = config.relations["born_in"]
    assert (born_in.head_types, born_in.tail_types) == (["person"], ["city"])
    assert {name for name, each in config.relations.items() if each.symmetric} == {
        "binds",
        "spouse",
    }
    values = {label: each.value for label, each in config.types.items() if each.value}
    assert values == {"TIME": "date", "size": "number"}


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_draft_keeps_edits_and_adds_new_relations(draft_project, newline, encoding):
    path = draft_project(TABLE).config_path
    text = path.read_text().replace('"was born in"', "'is a native of'   # my wording")
    text += '\n# Not in the table yet.\n[relations.mentor]\ndescription = "was taught by"\n'
    path.write_text(text, encoding, newline=newline)
    edited = path.read_bytes()
    assert draft_project().config_path.read_bytes() == edited

    table = TABLE + "Ivo Brandt,person,wrote,Glass Tide,book\n"
    config = read_config(draft_project(table, language="de", columns={"head": "head"}))
    revised_lines = iter(path.read_bytes().decode().split(newline))
    assert all(line in revised_lines for line in text.split("\n") if line)  # in their order
    assert (config.relations["wrote"].tail_types, config.language) == (["book"], "de")
    assert config.relations["mentor"].description == "was taught by" and "book" in config.types


def test_draft_warns_of_inconsistent_labels_and_serial_dates(draft_project):
    messages = []
    draft_project(TABLE, print_message=messages.append)
    assert messages == []
    rows = "Ivo Brandt,Person,Born In,Tarnby,city\nIvo Brandt,person,died_on,23083,date\n"
    draft_project(TABLE + rows, print_message=messages.append)
    expected = "'Born In' and 'born_in'", "'Person' and 'person'", "'date' has numbers", "Added to"
    assert all(part in message for part, message in zip(expected, messages, strict=True))


def test_draft_quotes_any_name(draft_project):
    project = draft_project('head,relation,tail\n"A\nB","a.b ""c"" [d]",C\\D\n')
    assert list(tomllib.loads(project.config_path.read_text())["relations"]) == ['a.b "c" [d]']


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min_score = 0.5", "min_scor = 0.5", "unknown key min_scor; use min_score"),
        ("min_score = 0.5", "min_score = 50", "min_score = 50: Expected `float` <= 1"),
        ("min_score = 0.5", "min_score = 0,5", r"not valid TOML.*line 5"),
        ("min_score = 0.5", 'language = "German!"', "language must be a code"),
        ("min_score = 0.5", r'pretrained = "C:\models"', "single quotes"),
        ("min_score = 0.5", "training.max_documents = 0", "training.max_documents = 0"),
        ("symmetric = true", 'symmetric = "yes"', "relations.spouse.symmetric = 'yes'"),
        ("symmetric = true", "language = 'de'", "relations.spouse.language; move it above"),
        ('description = "was born in"', "", "relations.born_in.description is missing"),
        ('"was born in"', '" "', "relations.born_in.description is empty"),
        ('["company"]', '["compny"]', r"partner.head_types: there is no \[types.compny.*company"),
        ('value = "date"', 'value = "time"', "types.TIME.value = 'time'"),
        ("ignored_relations = []", 'ignored_relations = "spose"', "ignored_relations.*use spouse"),
    ],
)
def test_config_error_names_key_and_keeps_file(draft_project, old, new, message):
    path = draft_project(TABLE).config_path
    path.write_text(text := path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"project.toml: .*{message}"):
        draft_project()
    assert path.read_text() == text
