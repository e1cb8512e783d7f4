import shutil

import numpy as np
import pytest
from synthetic_project import infer_config

from relabel_plugin import InputError, export, open_review
from relabel_plugin.inference.rescorer import Rescorer
from relabel_plugin.io.files import read_json_lines
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.review_file import Decision
from relabel_plugin.workflows.project_review.hooks import fit_rescorer
from tests.workflows.project_review.helpers import (
    ORACLE,
    TEXTS,
    TRUE_DOCUMENTS,
    find_fact,
    find_span,
    make_record,
    read_decisions,
    rebuild_records,
    simulate_sample_records,
    write_sample_project,
    write_small_project,
)


@pytest.fixture(scope="module")
def reviewed_project(tmp_path_factory):
    """The tests must not change it."""
    project = write_sample_project(tmp_path_factory.mktemp("reviewed") / "project")
    ORACLE.answer_items(open_review(project), 150)
    return project


def iter_facts(records):
    return ((record["id"], fact) for record in records for fact in record["relations"])


def count_errors(records):
    pairs = iter_facts(records)
    return sum(ORACLE.is_true(*pair) != (pair[1]["score"] >= 0.5) for pair in pairs)


def count_unseen_errors(project, trained_until=None):
    """On other scores and embeddings from the same simulated model."""
    paths = project.records_path, project.embeddings_path
    rescorer = fit_rescorer(read_decisions(project), *paths, trained_until)
    rescorer.group_offsets = {}  # the documents are the same
    (records, embeddings), schema = simulate_sample_records(1), infer_config(TRUE_DOCUMENTS).schema
    parts = np.split(embeddings, np.cumsum([len(record["relations"]) for record in records]))
    return count_errors(map(rescorer.rescore_record, records, parts, [schema] * len(records)))


def list_facts(review):
    return [f for key in review.list_document_ids() for f in review.get_document(key)["facts"]]


def annotate_facts(review, count, get_label):
    items = [item for item in review.get_annotation_items(count) if item["kind"] == "fact"]
    annotations = [Decision(get_label(i), i["origin"], language_model="model") for i in items]
    review.write_annotations(zip(items, annotations, strict=True))
    return items


def test_decisions_carry_to_unseen_records(reviewed_project):
    assert count_unseen_errors(reviewed_project) < 0.8 * count_errors(simulate_sample_records(1)[0])


def test_outdated_decisions_reorder_facts_and_keep_their_number(reviewed_project):
    paths = reviewed_project.records_path, reviewed_project.embeddings_path
    decisions = read_decisions(reviewed_project)
    rescorer = fit_rescorer(decisions, *paths, decisions.latest_time)
    records, schema = list(read_json_lines(paths[0])), infer_config(TRUE_DOCUMENTS).schema
    parts = np.split(np.load(paths[1]), np.cumsum([len(r["relations"]) for r in records]))
    rescored = map(rescorer.replace_scores, records, parts, [schema] * len(records))
    before, after = (
        np.array([fact["score"] >= 0.5 for _, fact in iter_facts(each)])
        for each in (records, rescored)
    )
    assert after.sum() == pytest.approx(before.sum(), abs=2) and (before != after).sum() > 20


def test_build_reproduces_scores_of_review(reviewed_project, tmp_path):
    project = ProjectDirectory(shutil.copytree(reviewed_project, tmp_path / "project"))
    review = open_review(project)
    assert review.get_progress()["inferred_count"] > 50
    built = {
        (key, fact["head"], fact["relation"], fact["tail"]): fact["score"]
        for key, fact in iter_facts(rebuild_records(project, min_score=0).values())
    }
    shown = {
        (item["document"], item["head"], item["relation"], item["tail"]): item["score"]
        for item in list_facts(review)
        if item["decision"] in (None, item["relation"])
    }
    assert built == pytest.approx(shown, abs=2e-4)
    assert open_review(project).get_progress()["inferred_count"] == 0


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_precision_covers_undecided_new_facts(reviewed_project, tmp_path, is_rebuilt):
    project = ProjectDirectory(shutil.copytree(reviewed_project, tmp_path / "project"))
    records = rebuild_records(project).values() if is_rebuilt else simulate_sample_records()[0]
    review = open_review(project)
    decided = {
        (i["document"], i.get("head"), i.get("relation"), i.get("tail"))
        for i in review.list_decided_items()
    }
    outcomes = [
        ORACLE.is_true(key, fact)
        for key, fact in iter_facts(records)
        if fact["new"] and fact["score"] >= 0.5
        if (key, fact["head"], fact["relation"], fact["tail"]) not in decided
    ]
    progress = review.get_progress()
    estimate = progress["precision"]
    assert estimate["lower"] < np.mean(outcomes) < estimate["upper"] < estimate["lower"] + 0.35
    assert estimate["sample_size"] == 75
    counts = [each["fact_count"] for each in progress["precision_by_relation"].values()]
    assert sum(counts) == estimate["fact_count"] == pytest.approx(len(outcomes), rel=0.1)
    assert (
        progress["precision_curve"][0]["fraction"] > 0.95 > progress["precision_curve"][-1]["upper"]
    )


@pytest.mark.parametrize("selection", ["rejections", "acceptances", "errors"])
def test_selected_decisions_do_not_bias_other_facts(sample_project, selection):
    review, before = open_review(sample_project), count_unseen_errors(sample_project)
    is_selected = {
        "rejections": lambda item, is_true: not is_true and item["score"] >= 0.5,
        "acceptances": lambda item, is_true: is_true,
        "errors": lambda item, is_true: is_true != (item["score"] >= 0.5),
    }[selection]
    items = [i for i in list_facts(review) if is_selected(i, ORACLE.is_true(i["document"], i))]
    for item in items[:60]:
        review.add_decision(item, ORACLE.get_label(item))
    assert review.get_progress()["precision"] is None
    assert count_unseen_errors(sample_project) <= 1.03 * before


def test_answering_only_wrong_items_keeps_interval_valid(sample_project):
    review, before = open_review(sample_project), count_unseen_errors(sample_project)
    for _ in range(4):
        for item in review.get_next_items(25):
            if (label := ORACLE.get_label(item)) != item["label"]:
                review.add_decision(item, label)
    facts = [f for f in iter_facts(simulate_sample_records()[0]) if f[1]["new"]]
    precision = np.mean([ORACLE.is_true(*fact) for fact in facts if fact[1]["score"] >= 0.5])
    estimate = review.get_progress()["precision"]
    assert estimate["lower"] < precision < estimate["upper"]
    assert count_unseen_errors(sample_project) < before


def test_annotations_are_evidence_but_not_decisions(reviewed_project, tmp_path):
    project = ProjectDirectory(shutil.copytree(reviewed_project, tmp_path / "project"))
    review = open_review(project)
    before = review.get_progress()
    items = annotate_facts(review, 200, ORACLE.get_label)
    after = review.get_progress()
    assert after["annotation_count"] == len(items)
    for key in ("decision_count", "accepted_count", "precision"):
        assert after[key] == before[key]
    current = [review.get_item(item) for item in items]
    errors = [sum(i["label"] != ORACLE.get_label(i) for i in group) for group in (items, current)]
    assert errors[1] < errors[0]
    assert {item["decision"] for item in current} == {None}
    assert not {i["id"] for i in review.get_annotation_items(50)} & {i["id"] for i in items}
    paths = [
        export(p, tmp_path / f"{i}.csv", precision=1)
        for i, p in enumerate([project, reviewed_project])
    ]
    assert paths[0].fact_count == paths[1].fact_count
    review.add_decision(items[0], "NA")
    review.write_annotations([(items[0], Decision(items[0]["relation"], language_model="model"))])
    assert open_review(project).get_item(items[0])["label"] == "NA"


def test_uninformative_annotations_change_little_and_are_checked_first(sample_project):
    review, before = open_review(sample_project), count_unseen_errors(sample_project)
    annotate_facts(review, 300, lambda item: item["relation"])
    assert count_unseen_errors(sample_project) <= 1.03 * before
    assert review.get_progress()["precision"] is None
    (item,) = review.get_next_items()
    assert (item["label"], item["annotation"]["label"]) == ("NA", item["relation"])
    with pytest.raises(InputError, match="language_model"):
        review.write_annotations([(item, Decision("NA"))])


def test_answers_on_name_carry_to_its_other_mentions(tmp_path):
    texts = dict.fromkeys("abc", "Cy Dunn was born in Oakwick.")
    facts = {key: [("Cy Dunn", "born_in", "Oakwick", 0.9, True)] for key in texts}
    review = open_review(project := write_small_project(tmp_path / "project", texts, facts))
    for key in "ab":
        review.add_decision(review.get_span_item(key, 20, 27), "O", origin="list")
    assert review.get_document("c")["facts"][0]["score"] == 0.9
    for key in "ab":
        review.add_decision(review.get_span_item(key, 20, 27), "O", origin="queue")
    assert review.get_document("c")["facts"][0]["score"] == 0
    assert rebuild_records(project)["c"]["relations"] == []
    unseen = make_record("d", "In OAKWICK, Cy Dunn.", [], {"OAKWICK": "city", "Cy Dunn": "person"})
    record = Rescorer.load(project.rescorer_path).rescore_record(
        unseen, np.empty((0, 0)), review.schema
    )
    assert [(mention["text"], mention["entity"]) for mention in record["entities"]] == [
        ("Cy Dunn", 0)
    ]


def test_training_record_has_decisions(review, project):
    review.add_decision(find_fact(review, "a", "Quill", "born_in", "Oakwick"), "lives_in")
    review.add_decision(find_fact(review, "a", "Quill", "spouse", "Bo Reed"), "NA", origin="sample")
    digests = (
        read_decisions(project).compute_digest(),
        read_decisions(project).compute_digest("entities"),
    )
    review.add_decision(find_fact(review, "a", "Ada Quill", "born_in", "Fenwick"), "NA")
    decisions = read_decisions(project)
    assert decisions.compute_digest() != digests[0]
    assert decisions.compute_digest("entities") == digests[1]
    mentions = next(read_json_lines(project.records_path))["entities"]
    entities = [{"id": m["text"], "mentions": [[m["start"], m["end"]]]} for m in mentions]
    record = {"id": "a", "text": TEXTS["a"], "entities": entities, "facts": []}
    assert decisions.apply_to_training_record(record)["verified"] == [
        ["Quill", "born_in", "Oakwick", False],
        ["Quill", "lives_in", "Oakwick", True],
        ["Quill", "spouse", "Bo Reed", False],
        ["Ada Quill", "born_in", "Fenwick", False],
    ]


def test_training_entities_have_decisions_and_unverified_proposals(review, project):
    def propose_entity(name):
        item = review.get_span_item("b", *find_span("b", name))
        review.write_annotations([(item, Decision("person", "span", language_model="model"))])

    propose_entity("He")
    propose_entity("Port")
    review.add_entity("b", find_span("b", "Port Marlow"), "city")
    review.add_entity("b", find_span("b", "Oakwick"), "O")
    mentions = list(read_json_lines(project.records_path))[1]["entities"]
    reviewed = read_decisions(project).apply_to_entities("b", mentions)
    expected = [("Bo Reed", None), ("He", None), ("Port Marlow", True)]
    assert [(mention["text"], mention.get("verified")) for mention in reviewed] == expected
    assert len(rebuild_records(project)["b"]["entities"]) == 2
