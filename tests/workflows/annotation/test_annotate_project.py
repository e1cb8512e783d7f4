import os
import re

import pytest

import relabel_plugin
from relabel_plugin.workflows.annotation.passages import compute_read_fraction
from tests.helpers import read_jsonl
from tests.workflows.annotation.helpers import (
    get_element,
    get_labels,
    get_question,
    make_error,
    make_reply,
)
from tests.workflows.project_review.helpers import (
    ORACLE,
    TEXTS,
    TRUE_DOCUMENTS,
    find_fact,
    list_verified,
    rebuild_records,
    write_sample_project,
    write_small_project,
)

NEW_LABELS = """
[relations.visited]
description = "paid a visit to"
[types.port]
description = "a harbor town"
"""


def annotate(project, server, **options):
    return relabel_plugin.annotate(project, base_url=server.url, model="tiny", **options)


def answer_first_label(body):
    return make_reply({"label": get_labels(body)[0]})


def test_annotations_correct_scores_without_verifying_or_estimating(tmp_path, server):
    ids = {document["text"]: document["id"] for document in TRUE_DOCUMENTS}

    def answer_correctly(body):
        if "<claim>" not in get_question(body):
            return answer_first_label(body)
        document = ids[re.sub("</?(head|tail)>", "", get_element(body, "text"))]
        fact = {role: get_element(body, role) for role in ("head", "tail")}
        fact["relation"] = get_element(body, "claim").partition(":")[0]
        return make_reply({"label": fact["relation"] if ORACLE.is_true(document, fact) else "NA"})

    def count_errors():
        return sum(
            ORACLE.is_true(document, fact) != (fact["score"] >= 0.5)
            for document, record in rebuild_records(project).items()
            for fact in record["relations"]
        )

    project, server.make_reply = write_sample_project(tmp_path / "project"), answer_correctly
    error_count = count_errors()
    assert annotate(project, server, max_items=150).answer_count == 150
    assert annotate(project, server, max_items=150).request_count == 0
    assert {line["kind"] for line in read_jsonl(project.review_path)} == {"fact", "entity"}
    assert count_errors() < 0.9 * error_count
    progress = relabel_plugin.open_review(project).get_progress()
    assert (progress["annotation_count"], progress["precision"]) == (150, None)
    assert not list_verified(project)


def test_fact_prompt_has_edited_description_and_decisions(tmp_path, server):
    project, server.make_reply = write_small_project(tmp_path / "project"), answer_first_label
    project.config_path.write_text('[relations.born_in]\ndescription = "is a native of"')
    review = relabel_plugin.open_review(project)
    review.add_decision(find_fact(review, "b", "Bo Reed", "born_in", "Oakwick"), "lives_in")
    planned_count = annotate(project, server, dry_run=True).request_count
    assert annotate(project, server).request_count == planned_count
    [body] = [body for body in server.bodies if "<tail>Marlow</tail>" in get_question(body)]
    assert get_element(body, "claim") == "born_in: HEAD is a native of TAIL"
    assert get_labels(body) == ["born_in", "NA"]
    *_, example, answer, _ = (message["content"] for message in body["messages"])
    assert "<tail>Oakwick</tail>" in example and answer == '{"label":"NA"}'


def test_failed_item_is_asked_again_only_by_next_call(tmp_path, server):
    project = write_small_project(tmp_path / "project")
    server.make_reply = lambda body: (
        make_error(400) if "<tail>Marlow" in get_question(body) else answer_first_label(body)
    )
    assert annotate(project, server).failed.total() == 1
    server.make_reply = answer_first_label
    assert annotate(project, server).request_count == 1


def test_label_without_rows_starts_from_spans_in_text(tmp_path, server):
    def answer_passage(body):
        if "<claim>" in get_question(body) or "<mention>" in get_question(body):
            return answer_first_label(body)
        if TEXTS["b"] not in get_question(body):
            return make_reply({"entities": [], "facts": []})
        entities = [
            {"name": x, "type": "port"} for x in ("Marlow", "Port Marlow", "Oak", "Hull", "")
        ]
        facts = [
            {"head": "Bo Reed", "relation": relation, "tail": tail}
            for relation, tail in (("visited", "Oakwick"), ("visited", "Hull"), ("saw", "Oakwick"))
        ]
        return make_reply({"entities": entities, "facts": facts})

    project, server.make_reply = write_small_project(tmp_path / "project"), answer_passage
    project.config_path.write_text(NEW_LABELS)
    assert annotate(project, server, max_items=4).passage_count == 2
    assert compute_read_fraction(project.annotated_passages_path, TEXTS.items()) == 2 / 3
    assert "visited: HEAD paid a visit to TAIL" in server.bodies[0]["messages"][0]["content"]
    results = [annotate(project, server, max_items=100) for _ in range(2)]
    assert [result.passage_count for result in results] == [1, 0]
    found = [line for line in read_jsonl(project.review_path) if line["origin"] == "span"]
    assert [(x["label"], [quote[1] for quote in x["quotes"]], x["verified"]) for x in found] == [
        ("port", ["Port Marlow"], False),
        ("visited", ["Bo Reed", "Oakwick"], False),
    ]


def test_long_document_is_read_completely_in_bounded_passages(tmp_path, server):
    text = " ".join(f"Sentence {number} ends here." for number in range(500))
    project = write_small_project(tmp_path / "project", TEXTS | {"long": text})
    project.config_path.write_text(NEW_LABELS)
    server.make_reply = lambda body: (
        make_reply({"facts": []})
        if get_question(body).endswith("</text>")
        else answer_first_label(body)
    )
    annotate(project, server)
    passages = [get_element(body, "text") for body in server.bodies if "Sentence" in str(body)]
    assert max(map(len, passages)) <= 3000
    assert "".join(sorted(passages, key=text.index)) == text


@pytest.mark.external
@pytest.mark.skipif("RELABEL_TEST_BASE_URL" not in os.environ, reason="needs a server's address")
def test_real_server_answers_passages_and_facts(tmp_path):
    options = {name: os.environ[f"RELABEL_TEST_{name.upper()}"] for name in ("base_url", "model")}
    project = write_small_project(tmp_path / "project")
    project.config_path.write_text(NEW_LABELS)
    result = relabel_plugin.annotate(project, max_items=6, max_tokens=80, timeout=600, **options)
    assert (result.request_count, result.passage_count, result.failed) == (6, 3, {})
    assert result.answer_count >= 3
