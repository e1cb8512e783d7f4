import json
import re
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relabel_plugin.inference.entities import EntityFinder
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import Schema, TypeSchema
from tests.inference.helpers import write_table

TABLE = """\
name,type,id,aliases
Nora Vance,person,P1,
George Hale,person,P2,
Tarn Institute of Technology,college,O1,
The Korva Group,company,O2,
KLR,company,O3,
Zürich,city,L1,
Vance,city,L2,
Fenwick,city,Q1,
Fenwick,team,Q2,
myocardial infarction,disease,D1,MI
seizure,disease,D2,
1963-03-13,date,T1,
1200,number,N1,
5000000,number,N2,
"""


class ListNer:
    """Finds the first occurrence of each listed name, whose tokens are separated by spaces."""

    language = "en"

    def __init__(self, types_by_name):
        self._types_by_name = dict(types_by_name)

    def predict_tokens(self, sentences):
        return [list(self._find_entities(tokens)) for tokens in sentences]

    def _find_entities(self, tokens):
        for name in list(self._types_by_name):
            words = name.split()
            starts = (i for i in range(len(tokens)) if tokens[i : i + len(words)] == words)
            if (start := next(starts, None)) is not None:
                label = self._types_by_name.pop(name)
                yield SimpleNamespace(start=start, end=start + len(words), type=label, score=0.8)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return KnowledgeBase.from_files(write_table(tmp_path_factory.mktemp("table"), TABLE))


def find_mentions(table, text, predictions=None, schema=None):
    return EntityFinder(predictions and ListNer(predictions), table, schema).find_entities([text])[
        0
    ]


def list_entities(table, text, predictions=None, schema=None):
    """Each entity as its ids, a colon and its mentions."""
    groups = {}
    for mention in find_mentions(table, text, predictions, schema):
        key = mention["entity"], "|".join(mention["kb_ids"])
        groups.setdefault(key, []).append(mention["text"])
    return [f"{ids}: {' = '.join(names)}" for (_, ids), names in groups.items()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Nora M. Vance left. Then N. Vance wrote to Ben Vance on Vance Street.",
            ["P1: Nora M. Vance = N. Vance", "L2: Vance = Vance"],
        ),
        ("George Hale left, and Dr. Hale's dog too.", ["P2: George Hale = Hale"]),
        ("George Hale met Ida Hale at Hale Hall, hale and well.", ["P2: George Hale"]),
        ("Hale left.", []),
        ("George W. Hale met George H. Hale.", [": George W. Hale", ": George H. Hale"]),
        (
            "The Tarn Institute of Technology (TIT) grew. Not a tit, but TIT.",
            ["O1: Tarn Institute of Technology = TIT = TIT"],
        ),
        ("TIT (Tarn Institute of Technology) grew.", ["O1: TIT = Tarn Institute of Technology"]),
        ("Kest Light Rail (KLR) grew.", ["O3: Kest Light Rail = KLR"]),
        ("The Bank of Zürich (BZ) grew, and BZ paid.", ["L1: Zürich"]),
        ("The motility index (MI) fell, and MI rose.", []),
        ("MI was rare.", ["D1: MI"]),
        (
            "One seizure, then Seizures; Zürich or Zurich.",
            ["D2: seizure = Seizures", "L1: Zürich = Zurich"],
        ),
    ],
)
def test_finder_groups_variants_of_table_names(table, text, expected):
    assert list_entities(table, text) == expected


@pytest.mark.parametrize(
    ("text", "predictions", "expected"),
    [
        (
            "Ida Renn met Ben Renn. Renn left, as did I. Renn.",
            {"Ida Renn": "person", "Ben Renn": "person"},
            [": Ida Renn = I. Renn", ": Ben Renn", ": Renn"],
        ),
        ("West Tarn is not Tarn.", {"West Tarn": "city"}, [": West Tarn"]),
        (
            "Ida Roberts met Ida Robert.",
            {"Ida Roberts": "person", "Ida Robert": "person"},
            [": Ida Roberts", ": Ida Robert"],
        ),
        ("Korva Group Inc. grew.", {"Korva Group Inc.": "company"}, ["O2: Korva Group Inc."]),
        ("They had seizures.", {"seizures": "disease"}, ["D2: seizures"]),
        (
            "It was beta-blocker toxicity. Beta blocker toxicity is rare.",
            {"beta - blocker toxicity": "disease"},
            [": beta-blocker toxicity = Beta blocker toxicity"],
        ),
        (
            "They had mesenteric ischemia (MI). MI is rare.",
            {"mesenteric ischemia": "disease"},
            [": mesenteric ischemia = MI = MI"],
        ),
        (
            "Nora Vance left. Vance is ill.",
            {"Nora Vance": "person"},
            ["P1: Nora Vance", "L2: Vance"],
        ),
        ("Vance, or Nora Vance, left.", {"Vance": "person"}, ["P1: Vance = Nora Vance"]),
        ("They saw It. It rained.", {"It": "film"}, [": It"]),
        ("Love is a film about love.", {"Love": "film"}, [": Love"]),
    ],
)
def test_finder_groups_and_links_predicted_names(table, text, predictions, expected):
    assert list_entities(table, text, predictions) == expected


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("Day After Day is a film.", "After Day", ["Day After Day"]),
        ('She sang "Rain on My Mind," once.', "on My Mind", ["Rain on My Mind"]),
        ('She said "we left Tarn today".', "Tarn", ["Tarn"]),
        ("She left the Tarn's port.", "the Tarn 's", ["Tarn"]),
        ("She saw The end.", "The", []),
    ],
)
def test_finder_corrects_predicted_boundaries_in_project(table, text, name, expected):
    assert [m["text"] for m in find_mentions(table, text, {name: "film"}, Schema())] == expected


def test_finder_prefers_longer_span_and_resolves_ambiguous_type(table):
    predictions = {"Vance Hall": "college", "Fenwick": "team", "Zürich": "person"}
    mentions = find_mentions(table, "At Vance Hall, Fenwick beat Zürich.", predictions)
    assert [(m["text"], m["type"], m["kb_ids"]) for m in mentions] == [
        ("Vance Hall", "college", []),
        ("Fenwick", "team", ["Q1", "Q2"]),
        ("Zürich", "city", ["L1"]),
    ]


def test_finder_matches_dates_and_numbers_by_value(table):
    text = "On March 13, 1963 (13.3.1963) it had 1,200 or 1200 staff, and 70 in 1990\u20131995."
    expected = [("1963-03-13", "date", ["T1"], 0)] * 2 + [(1200, "number", ["N1"], 1)] * 2
    expected += [(70, "number", [], 2), ("1990", "date", [], 3), ("1995", "date", [], 4)]
    mentions = find_mentions(table, text, schema=Schema())
    assert [(m["value"], m["type"], m["kb_ids"], m["entity"]) for m in mentions] == expected
    assert "70" not in [mention["text"] for mention in find_mentions(table, text)]


def test_finder_follows_schema_for_value_types(table):
    schema = Schema(types={"date": TypeSchema("a code"), "day": TypeSchema("a day", "date")})
    mentions = find_mentions(table, "See 13 March 1963.", schema=schema)
    assert [(m["type"], m["kb_ids"]) for m in mentions if m["text"] == "13 March 1963"] == [
        ("day", [])
    ]


def test_finder_finds_values_and_surnames_of_untyped_table(tmp_path):
    content = "head,relation,tail\nNora Vance,born_on,1963-03-13\nNora Vance,born_in,New Tarn\n"
    table = KnowledgeBase.from_files(write_table(tmp_path, content))
    text = "Nora Vance left New Tarn for Tarn. Vance was born on 13 March 1963."
    assert list_entities(table, text) == [
        "Nora Vance: Nora Vance = Vance",
        "New Tarn: New Tarn",
        "1963-03-13: 13 March 1963",
    ]


def test_finder_keeps_documents_apart(table):
    first, second = EntityFinder(None, table).find_entities(["George Hale left.", "Hale left."])
    assert (len(first), second) == (1, [])


FRAGMENTS = ["Nora", "M.", "Vance", "Hale", "George Hale", "(", ")", "MI", "KLR", "-", ".", "'s"]
FRAGMENTS += [
    "myocardial infarction",
    "13 March",
    "1963",
    "1990\u20131200",
    "<b>",
    "\n\n",
    "\xad",
    " ",
]


@settings(max_examples=150, derandomize=True)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12), st.sampled_from(["", " "]))
def test_finder_returns_consistent_entities_for_any_text(table, fragments, separator):
    text = separator.join(fragments)
    mentions = find_mentions(table, text, {"M. Hale": "person", "MI": "city"}, Schema())
    assert json.loads(json.dumps(mentions)) == mentions
    assert all(text[m["start"] : m["end"]] == m["text"] != "" for m in mentions)
    assert all(first["end"] <= second["start"] for first, second in pairwise(mentions))
    numbers = list(dict.fromkeys(mention["entity"] for mention in mentions))
    assert numbers == list(range(len(numbers)))
    assert len({(m["entity"], m["type"], *m["kb_ids"]) for m in mentions}) == len(numbers)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Die Familie zog im Jahr 1990 nach Zürich, wo sie blieb.", ["de"]),
        ("La famille est partie pour Zürich avec ses enfants.", ["fr"]),
        ("The family moved to Zürich in 1990, where it stayed.", []),
        (
            "Cast: Leonardo de la Vega, Ana del Rio, Nora Vance, George Hale, Ida Renn, Ben Marsh",
            [],
        ),
    ],
)
def test_finder_warns_once_about_another_language(table, caplog, text, expected):
    EntityFinder(ListNer({}), table).find_entities([text, text])
    assert re.findall(r"--language (\w+)", caplog.text) == expected
