import json
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relabel_plugin import InputError, open_review
from relabel_plugin.errors import ConflictError
from relabel_plugin.io.files import read_json_lines, write_json_lines
from tests.workflows.project_review.helpers import (
    FACTS,
    TABLE,
    TEXTS,
    TYPES,
    find_fact,
    find_span,
    list_triples,
    list_verified,
    make_config,
    make_record,
    rebuild_records,
    write_small_project,
)

BORN = "a", "Quill", "born_in", "Oakwick"


def test_queue_offers_every_permitted_item_once(review):
    items = review.get_next_items(100)
    facts = [item for item in items if item["kind"] == "fact"]
    expected = [fact[:3] for facts in FACTS.values() for fact in facts if fact[0] != "Fenwick"]
    assert list_triples(facts) == sorted(expected)
    assert len({item["id"] for item in items}) == len(items) == len(facts) + 12
    for item in items:
        if item["kind"] == "entity":
            assert TEXTS[item["document"]][item["start"] : item["end"]] == item["text"]
        review.add_decision(json.loads(json.dumps(item)), item["label"])
    assert review.get_next_items(1) == []
    assert review.get_progress()["decision_count"] == len(items)


def test_decision_records_reviewer_and_origin(review, project):
    items = review.get_next_items(2)
    for item in items:
        review.add_decision(item, "NA")
    review.add_decision(items[1]["id"], items[1]["relation"])
    review.add_decision(review.get_span_item("a", *find_span("a", "Fenwick")), "city")
    lines = list(read_json_lines(project.review_path))
    assert [line["origin"] for line in lines] == ["queue", "sample", "sample", "list"]
    assert {line["reviewer"] for line in lines} == {"first"}
    assert open_review(project).get_item(items[1])["decision"] == items[1]["relation"]


def test_other_relation_replaces_fact(review, project):
    review.add_decision(find_fact(review, *BORN), "lives_in")
    relations = rebuild_records(project)["a"]["relations"]
    assert BORN[1:] not in list_triples(relations)
    assert list_verified(project) == [("Quill", "lives_in", "Oakwick")]
    review.add_decision(find_fact(review, *BORN), "NA")
    assert list_verified(project) == []


def test_corrected_boundary_replaces_mention(review, project):
    item = find_fact(review, "b", "Bo Reed", "born_in", "Marlow")
    review.correct_arguments(item, tail_span=find_span("b", " Port Marlow"))
    record = rebuild_records(project)["b"]
    mentions = [(m["text"], m["type"], m["entity"]) for m in record["entities"]]
    assert mentions == [
        ("Bo Reed", "person", 0),
        ("Oakwick", "city", 1),
        ("Port Marlow", "city", 2),
    ]
    assert list_verified(project) == [("Bo Reed", "born_in", "Port Marlow")]
    assert len(record["relations"]) == 2


def test_corrected_argument_rejects_original(review, project):
    review.correct_arguments(find_fact(review, *BORN), tail_span=find_span("a", "Fenwick"))
    assert find_fact(review, *BORN)["decision"] == "NA"
    assert list_verified(project) == [("Quill", "born_in", "Fenwick")]


def test_merge_and_split_move_facts_and_links(review, project):
    spans = find_span("a", "Ada Quill"), find_span("a", "Quill", 1)
    review.merge_entities("a", *spans)
    assert find_fact(review, *BORN)["head_ids"] == ["P1"]
    assert [m["entity"] for m in rebuild_records(project)["a"]["entities"]] == [0, 1, 0, 2, 3]
    review.split_entity("a", spans[1])
    assert find_fact(review, *BORN)["head_ids"] == []
    assert [m["entity"] for m in rebuild_records(project)["a"]["entities"]] == [0, 1, 2, 3, 4]


def test_link_makes_fact_known(review):
    (match, *_) = review.search_table("cy dunn")
    assert match == {"id": "P3", "name": "Cyrus Dunn", "types": ["person"]}
    before = review.get_progress()["undecided_new_count"]
    review.link_entity("c", find_span("c", "Cy Dunn", 1), "P3")
    assert find_fact(review, "c", "Cy Dunn", "lives_in", "Fenwick")["new"] is False
    assert review.get_progress()["undecided_new_count"] == before - 1


def test_rejected_or_retyped_entity_removes_its_facts(review, project):
    review.add_entity("a", find_span("a", "Oakwick"), "person")
    review.add_decision(review.get_span_item("b", *find_span("b", "Bo Reed")), "O")
    facts = [item for item in review.get_next_items(100) if item["kind"] == "fact"]
    assert BORN[1:] not in list_triples(facts)
    assert "b" not in {item["document"] for item in facts}
    assert rebuild_records(project)["b"]["relations"] == []


@pytest.mark.parametrize("edit", ["rejection", "type", "merge"])
def test_edit_that_rules_out_sampled_fact_answers_it(review, edit):
    item = next(item for item in review.get_next_items(3) if item["origin"] == "sample")
    if edit == "merge":
        review.merge_entities(item["document"], item["head_span"], item["tail_span"])
    else:
        other_type = "city" if item["tail_type"] == "person" else "person"
        review.add_entity(
            item["document"], item["tail_span"], other_type if edit == "type" else "O"
        )
    record = review.get_item(item)["decision_record"]
    assert (record["label"], record["origin"]) == ("NA", "sample")


def test_symmetric_fact_has_one_decision(review):
    review.add_fact("a", find_span("a", "Bo Reed"), "spouse", find_span("a", "Quill", 1))
    assert find_fact(review, "a", "Quill", "spouse", "Bo Reed")["decision"] == "spouse"


def test_focus_limits_undecided_facts_of_document(review, monkeypatch):
    monkeypatch.setattr("relabel_plugin.workflows.project_review.reader._FOCUS_FACT_COUNT", 1)
    review.add_decision(find_fact(review, *BORN), "NA")
    review.add_fact("a", find_span("a", "Ada Quill"), "lives_in", find_span("a", "Oakwick"))
    review.add_entity("a", find_span("a", "Fenwick"), "city")
    document = review.get_document("a", focus=70)
    assert [fact["relation"] for fact in document["facts"]] == ["born_in", "spouse", "lives_in"]
    decisions = [mention.get("decision") for mention in document["entities"]]
    assert decisions == [None, "city", None, None, None]


def test_undo_restores_other_reviewers_decision(review, project):
    other, item = open_review(project, "second"), find_fact(review, *BORN)
    first_change = review.add_decision(item, "born_in")
    with pytest.raises(ConflictError, match="'born_in' by first"):
        other.add_decision(item, "NA", expected=item["decision_record"])
    change = other.add_decision(item, "NA", expected=other.get_item(item)["decision_record"])
    (disagreement,) = review.list_disagreements()
    opinions = [(each["reviewer"], each["label"]) for each in disagreement["decisions"]]
    assert opinions == [("first", "born_in"), ("second", "NA")]
    with pytest.raises(ConflictError, match="'NA' by second"):
        review.undo(first_change)
    other.undo(change)
    assert review.get_item(item)["decision_record"]["reviewer"] == "first"
    assert review.list_disagreements() == []
    review.undo(first_change)
    assert other.get_item(item)["decision"] is None


def accept_items(project, reviewer):
    review, ids = open_review(project, reviewer), []
    for _ in range(5):
        for item in review.get_next_items(3):
            review.add_decision(item, item["label"], expected=None)
            ids.append(item["id"])
    return ids


@pytest.mark.parametrize(
    "make_executor",
    [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_concurrent_reviewers_get_different_items(sample_project, make_executor):
    with make_executor(2) as executor:
        first, second = executor.map(partial(accept_items, sample_project), ["first", "second"])
    assert (
        len({*first, *second}) == open_review(sample_project).get_progress()["decision_count"] == 30
    )


@pytest.mark.parametrize(
    ("document", "text"),
    [
        ("a", "A new first paragraph.\n\n" + TEXTS["a"]),
        ("a", TEXTS["a"].replace(" moved to ", "\r\nmoved  to ").replace("was born", "grew up")),
        ("renamed", TEXTS["a"]),
    ],
)
def test_decision_follows_changed_document(review, project, document, text):
    review.add_decision(find_fact(review, *BORN), "lives_in")
    write_small_project(project.path, {"c": TEXTS["c"], document: text}, {document: FACTS["a"]})
    reopened = open_review(project)
    assert find_fact(reopened, document, *BORN[1:])["decision"] == "lives_in"
    assert reopened.list_unmatched_decisions() == []
    reopened.remove_decision(find_fact(reopened, document, *BORN[1:]))
    assert list_verified(project) == []


def test_unmatched_decisions_are_listed_and_kept(review, project):
    review.add_decision(find_fact(review, *BORN), "lives_in")
    review.add_decision(find_fact(review, "b", "Bo Reed", "born_in", "Oakwick"), "NA")
    review.add_decision(find_fact(review, "c", "Cy Dunn", "lives_in", "Fenwick"), "lives_in")
    review.link_entity("c", find_span("c", "Cy Dunn"), "P3")
    texts, config = {"a": TEXTS["a"].replace("moved", "never went"), "c": TEXTS["c"]}, make_config()
    config.ignored_relations = ["lives_in"]
    write_small_project(project.path, texts, config=config, table=TABLE.replace("P3", "P4"))
    causes = [line["cause"] for line in open_review(project).list_unmatched_decisions()]
    assert [cause.split()[-1] for cause in causes] == ["text", "document", "'lives_in'", "'P3'"]
    assert list_verified(project) == []
    write_small_project(project.path)
    assert open_review(project).get_progress()["unmatched_count"] == 0
    assert len(list_verified(project)) == 2


def test_decision_is_unmatched_without_its_evidence(project):
    text = "Cy Dunn saw Oakwick. Later they moved. Dunn was born there."
    record = make_record("c", text, FACTS["c"], TYPES)
    sentence = {"start": 39, "end": 59, "text": text[39:], "head_span": None, "tail_span": None}
    record["relations"][0]["evidence"] = [sentence]
    write_json_lines(project.records_path, [record])
    write_json_lines(project.documents_path, [{"id": "c", "text": text}])
    review = open_review(project)
    review.add_decision(review.get_document("c")["facts"][0], "born_in")
    for old, count in [("moved", 0), ("was born", 1)]:
        write_small_project(project.path, {"c": text.replace(old, "died")})
        assert len(open_review(project).list_unmatched_decisions()) == count


def test_accepted_fact_survives_model_that_misses_its_entity(review, project):
    review.add_decision(find_fact(review, "c", "Cy Dunn", "born_in", "Oakwick"), "born_in")
    write_small_project(project.path, types={k: v for k, v in TYPES.items() if k != "Cy Dunn"})
    (relation,) = rebuild_records(project)["c"]["relations"]
    assert (relation["head"], relation["head_type"], relation["new"]) == ("Cy Dunn", "person", True)
    assert [each["text"] for each in relation["evidence"]] == [
        "Cy Dunn lives in Fenwick.",
        "Cy Dunn was born in Oakwick.",
    ]


def test_truncated_line_loses_no_other_decision(review, project):
    review.add_decision(find_fact(review, *BORN), "NA")
    with project.review_path.open("ab") as stream:
        stream.write(project.review_path.read_bytes()[:60])
    review.add_entity("b", find_span("b", "He"), "person")
    assert open_review(project).get_progress()["decision_count"] == 2


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add_entity", ("z", (0, 3), "person"), "no document 'z'"),
        ("add_entity", ("a", (0, 300), "person"), "81 characters"),
        ("add_entity", ("a", (3, 4), "person"), "no text"),
        ("add_entity", ("a", (0, "3"), "person"), "two integers"),
        ("add_entity", ("a", (0, 3), "river"), "unknown label"),
        ("add_fact", ("a", (0, 9), "owns", (22, 29)), "unknown relation"),
        ("add_fact", ("a", (0, 9), "spouse", (4, 9)), "overlap"),
        ("link_entity", ("a", (0, 9), "P9"), "no entity with the id"),
        ("merge_entities", ("a", (0, 9), (10, 13)), "not a mention"),
        ("add_decision", ("12", "NA"), "not the id"),
        ("add_decision", ({}, "NA"), "not the id"),
    ],
)
def test_invalid_decision_writes_nothing(review, project, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(review, method)(*arguments)
    assert not project.review_path.exists()


def test_malformed_line_names_its_location(project):
    project.review_path.write_text('{"id": "1", "label": "NA"}\n')
    with pytest.raises(InputError, match=r"review\.jsonl:1: .*kind"):
        open_review(project)


_SPANS = st.sampled_from([(0, 9), (0, 3), (22, 29), (38, 43), (53, 60), (73, 80), (76, 80)])
_RELATIONS = st.sampled_from(["born_in", "spouse"])
_EDITS = st.one_of(
    st.tuples(st.just("add_entity"), _SPANS, st.sampled_from(["person", "city", "O"])),
    st.tuples(st.just("add_fact"), _SPANS, _RELATIONS, _SPANS),
    st.tuples(st.just("merge_entities"), _SPANS, _SPANS),
    st.tuples(st.just("split_entity"), _SPANS),
    st.tuples(st.just("link_entity"), _SPANS, st.sampled_from(["P2", None])),
)


@settings(max_examples=15)
@given(st.lists(_EDITS, min_size=2, max_size=7))
def test_edits_keep_record_valid_and_undo_restores_it(tmp_path, edits):
    shutil.rmtree(tmp_path / "project", ignore_errors=True)
    project = write_small_project(tmp_path / "project")
    review, changes = open_review(project), []
    original = review.get_document("a")
    for method, *arguments in edits:
        try:
            changes.append(getattr(review, method)("a", *arguments))
        except InputError:
            continue
    record = rebuild_records(project)["a"]
    mentions = record["entities"]
    assert all(left["end"] <= right["start"] for left, right in pairwise(mentions))
    for relation in record["relations"]:
        assert relation["head_entity"] != relation["tail_entity"]
        for role in ("head", "tail"):
            names = [m["text"] for m in mentions if m["entity"] == relation[f"{role}_entity"]]
            assert relation[role] in names
    assert open_review(project).get_document("a") == review.get_document("a")
    for change in reversed(changes):
        review.undo(change)
    assert review.get_document("a") == original
