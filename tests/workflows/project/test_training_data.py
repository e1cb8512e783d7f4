from hypothesis import given
from hypothesis import strategies as st

from relabel_plugin.kb.schema import RelationSchema, Schema
from relabel_plugin.runs.project_config import TrainingSettings
from relabel_plugin.workflows.project.row_usage import withhold_rows
from relabel_plugin.workflows.project.sampling import Candidate, select_documents

SCHEMA = Schema(
    {
        "spouse": RelationSchema("is married to", symmetric=True),
        "mentor": RelationSchema("was taught by"),
        "owns": RelationSchema("owns", tail_types=["company"]),
    }
)


def select_indices(rows_by_document, lengths=None, **limits):
    lengths = lengths or [1] * len(rows_by_document)
    candidates = [Candidate(str(index), length) for index, length in enumerate(lengths)]
    digests = select_documents(candidates, lambda: rows_by_document, TrainingSettings(**limits))
    return list(map(int, digests))


def test_sample_covers_rare_relation_and_distinct_rows():
    rows = [[("a", "common", "b")]] * 900 + [[(str(n), "common", "b")] for n in range(10)]
    rows += [[]] * 500 + [[(str(n), "rare", "b")] for n in range(5)]
    indices = select_indices(rows, max_documents=30)
    assert indices[0] >= 1410 and {*range(900, 910), *range(1410, 1415)} < set(indices)
    assert any(not rows[index] for index in indices) and len(indices) == 30


@given(
    st.lists(st.tuples(st.sampled_from("abc "), st.integers(1, 9)), min_size=1), st.integers(3, 9)
)
def test_sample_respects_limits_and_covers_every_relation(documents, limit):
    rows = [[("h", relation, "t")] * (relation != " ") for relation, _ in documents]
    indices = select_indices(rows, max_documents=limit)
    assert len(set(indices)) == len(indices) == min(limit, len(rows))
    assert {row for i in indices for row in rows[i]} == {row for each in rows for row in each}
    lengths = [length for _, length in documents]
    assert 0 < sum(lengths[i] for i in select_indices(rows, lengths, max_characters=20)) <= 20


def make_pair(head, relation, tail):
    mentions = [
        {"text": name, "type": "person", "kb_ids": [name], "entity": number}
        for number, name in enumerate([head, tail])
    ]
    entities = [{"id": str(number), "type": "person"} for number in range(2)]
    return {"id": head, "entities": entities, "facts": [["0", relation, "1"]]}, mentions


def list_emptied_ids(pairs, apply_decisions=dict):
    usage, records = withhold_rows(lambda: pairs, apply_decisions, SCHEMA, TrainingSettings())
    return usage, {record["id"] for record in records if not record["facts"]}


def test_withholding_removes_row_from_every_document_and_spares_rare_relation():
    pairs = [make_pair(f"a{n}", "spouse", f"b{n}") for n in range(400)]
    pairs += [make_pair(f"b{n}", "spouse", f"a{n}") for n in range(400)]
    rare_pairs = [make_pair(f"c{n}", "mentor", "d") for n in range(29)]
    usage, ids = list_emptied_ids([*pairs, *rare_pairs, make_pair("e", "owns", "f")])
    assert 10 <= len(usage.withheld) <= 30 and usage.excluded == [("id:e", "owns", "id:f")]
    assert ids == {key[3:] for head, _, tail in usage.withheld for key in (head, tail)}
    assert {relation for _, relation, _ in usage.withheld} == {"spouse"}
    assert list_emptied_ids(pairs[:200][::-1])[1] == ids & {f"a{n}" for n in range(200)}

    accepted = list_emptied_ids(pairs, lambda r: r | {"verified": [["0", "spouse", "1", True]]})
    assert accepted[1] == set()
