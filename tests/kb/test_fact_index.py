import pytest

from relabel_plugin.kb.fact_index import Argument, FactIndex
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import RelationSchema, Schema

FACTS = {("Ada", "Ben"): ("employs", "spouse"), ("Ada", "13 March 1963"): ("born_on",)}
FACTS |= {("Ben", "1970"): ("born_on",)}
ADA, BEN = Argument(["Ada"]), Argument(["Ben"])


@pytest.fixture(scope="module")
def index():
    table = KnowledgeBase({(name, name): None for pair in FACTS for name in pair}, {}, FACTS)
    return FactIndex(table, Schema({"spouse": RelationSchema("is married to", symmetric=True)}))


@pytest.mark.parametrize(
    ("head", "relation", "tail", "expected"),
    [
        (BEN, "spouse", ADA, True),
        (BEN, "employs", ADA, False),
        (ADA, "born_on", Argument([], "1963"), True),
        (ADA, "born_on", Argument([], "1963-04"), False),
        (BEN, "born_on", Argument([], "1970-01-02"), False),
        (Argument([]), "spouse", BEN, False),
    ],
)
def test_has_fact_knows_symmetry_and_coarser_dates(index, head, relation, tail, expected):
    assert index.has_fact(head, relation, tail) == expected


def test_find_facts_accepts_dates_of_any_precision(index):
    dates = [Argument([], value) for value in ("1963-03", "1970-01-02", "1963-03-14")]
    assert list(index.find_facts([ADA, BEN, *dates])) == [
        (0, "born_on", 2),
        (0, "employs", 1),
        (0, "spouse", 1),
        (1, "born_on", 3),
        (1, "spouse", 0),
    ]
