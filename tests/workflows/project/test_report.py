import pytest

from relabel_plugin.inference.fact_table import FactRow
from relabel_plugin.kb.knowledge_base import KnowledgeBase
from relabel_plugin.kb.schema import RelationSchema
from relabel_plugin.runs.project_config import ProjectConfig
from relabel_plugin.workflows.project.report import make_report
from relabel_plugin.workflows.project.row_usage import RowUsage


def make_record(head, score=0.9, new=False):
    entities = [
        {"text": str(head), "type": None, "kb_ids": [str(head)], "entity": 0},
        {"text": "1963", "type": None, "value": "1963", "entity": 1},
    ]
    relation = {"head_entity": 0, "relation": "born_on", "tail_entity": 1}
    return {"entities": entities, "relations": [relation | {"score": score, "new": new}]}


def report_relation(records, row_count, **heads):
    """`heads` has the numbers of the heads for each field of `RowUsage`."""
    config = ProjectConfig(relations={"born_on": RelationSchema("was born on")})
    table = KnowledgeBase(facts={(str(n), "1963"): ("born_on",) for n in range(row_count)})
    rows = {key: [(f"id:{n}", "born_on", "value") for n in each] for key, each in heads.items()}
    facts = [FactRow("h", "born_on", "t", 0.9, True, *[None] * 9)] * len(records)
    return make_report(config, table, RowUsage(**rows), records, facts).relations["born_on"]


def test_report_recovers_row_once_and_only_with_its_value_and_min_score():
    records = [make_record(0), make_record(0), make_record(1, 0.4), make_record(2, new=True)]
    relation = report_relation([*records, make_record(9)], 10, withheld=range(4), trained=[8, 9])
    assert (relation.withheld, relation.recovered, relation.fitted) == (4, 1, 1)


@pytest.mark.parametrize(
    ("row_count", "example_count", "extracted_count", "excluded_count", "phrases"),
    [
        (50, 50, 40, 0, []),
        (5, 5, 5, 0, ["too few examples (5;", "add rows"]),
        (500, 5, 5, 0, ["few of its 500 rows", "add documents"]),
        (50, 50, 0, 0, ["not learned", "its description"]),
        (50, 50, 3, 0, ["not learned: only 3"]),
        (50, 10, 10, 40, ["40 rows do not fit", "widen head_types"]),
    ],
)
def test_report_advises_by_cause(
    row_count, example_count, extracted_count, excluded_count, phrases
):
    records = [make_record(number) for number in range(extracted_count)]
    heads = {"trained": range(example_count), "excluded": range(excluded_count)}
    advice = report_relation(records, row_count, **heads).advice
    assert bool(advice) == bool(phrases) and all(phrase in advice for phrase in phrases)
