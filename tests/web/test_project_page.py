"""The page that reviews a project, in headless Chromium."""

import os
import re
import shlex
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import relabel_plugin
from relabel_plugin.cli.main import main
from relabel_plugin.runs.review_file import Decision
from tests.workflows.project_review.helpers import (
    ORACLE,
    TEXTS,
    find_fact,
    list_verified,
    make_config,
    write_sample_project,
    write_small_project,
)

pytestmark = pytest.mark.integration

MARKUP = "<img src=x onerror=alert(1)>"
# The emoji makes offsets in code points differ from those in UTF-16.
PAGE_TEXTS = TEXTS | {"b": f"😀😀 {MARKUP}\r\n{TEXTS['b']}"}
FIND_TEXT_BOX = """(root, text) => {
  const node = [...root.querySelectorAll("[data-start]")].find((run) => run.textContent.includes(text)).firstChild;
  const range = new Range();
  range.setStart(node, node.data.indexOf(text));
  range.setEnd(node, node.data.indexOf(text) + text.length);
  return range.getBoundingClientRect().toJSON();
}"""  # noqa: E501


@pytest.fixture
def server(tmp_path, start_server):
    return start_server(write_small_project(tmp_path / "project", PAGE_TEXTS))


@pytest.fixture
def open_fact(server, open_tab):
    def open_fact_item(*fact):
        return open_tab(server, make_item_fragment(find_fact(server.review, *fact)))

    return open_fact_item


def make_item_fragment(item):
    return "#" + urlencode({"view": "item", "id": item["id"]})


def list_mentions(server, document, *keys):
    mentions = server.review.get_document(document)["entities"]
    return [tuple(map(m.get, keys)) for m in mentions if m["decision"] != "O"]


def drag_over_text(tab, text):
    box = tab.locate(".document-text").evaluate(FIND_TEXT_BOX, text)
    tab.page.mouse.move(box["left"], y := box["top"] + box["height"] / 2)
    tab.page.mouse.down()
    tab.page.mouse.move(box["right"], y, steps=2)
    tab.page.mouse.up()


def test_queue_stores_answers_and_undo_restores_item_with_its_origin(server, open_tab):
    tab, questions = open_tab(server), []
    for key in "ynns":
        questions.append(tab.question.inner_text())
        tab.press_keys(key)
    assert len(set(questions)) == 4 and "Does the document state this?" in questions[0]
    tab.press_keys("u")
    expect(tab.question).to_have_text(questions[3], use_inner_text=True)
    expect(tab.locate(".details")).to_contain_text("random sample")
    expect(tab.locate(".details")).not_to_contain_text("score")
    tab.press_keys("f", "u", "f")
    first, second, *_, last = server.read_lines()
    assert (first["label"], first["reviewer"], second["label"]) == (first["relation"], "ada", "NA")
    assert (last["origin"], last["is_false"], "is_false" in second) == ("sample", True, False)
    expect(tab.locate("#progress")).to_contain_text("1 accepted3 rejected")


def test_relation_and_arguments_are_corrected_within_schema(server, open_fact):
    tab = open_fact("a", "Quill", "born_in", "Oakwick")
    expect(tab.locate(".evidence-sentence")).to_contain_text("Quill moved to Oakwick")
    tab.type_keys("/")
    expect(tab.locate("[role=option]")).to_have_text(["Quill lives_in Oakwick"])
    tab.type_keys(*"liv")
    tab.press_keys("Enter")

    tab = open_fact("c", "Cy Dunn", "lives_in", "Fenwick")
    expect(tab.locate("[data-key=W]")).to_have_count(0)  # a city cannot be the head
    tab.type_keys("t", *"oak")
    tab.press_keys("Enter")

    tab = open_fact("b", "Bo Reed", "born_in", "Marlow")
    assert tab.locate("img").count() == 0
    tab.locate(".mention.tail").click()
    tab.type_keys("Shift+ArrowLeft")
    expect(tab.locate(".details")).to_have_text("It replaces “Marlow”.")
    tab.press_keys("t")
    assert list_verified(server.run) == [
        ("Bo Reed", "born_in", "Port Marlow"),
        ("Cy Dunn", "lives_in", "Oakwick"),
        ("Quill", "lives_in", "Oakwick"),
    ]
    assert find_fact(server.review, "c", "Cy Dunn", "lives_in", "Fenwick")["decision"] == "NA"


def test_direction_is_reversed_and_rebuild_is_reported(tmp_path, start_server, open_tab):
    config = make_config()
    config.relations["spouse"].symmetric = False
    server = start_server(write_small_project(tmp_path / "project", config=config))
    item = find_fact(server.review, "a", "Quill", "spouse", "Bo Reed")
    tab = open_tab(server, make_item_fragment(item))
    expect(tab.locate("#progress")).to_have_text(re.compile("^0 accepted((?!rebuilt).)*$"))
    os.utime(server.run.records_path, ns=(0, 0))
    tab.press_keys("w")
    assert list_verified(server.run) == [("Bo Reed", "spouse", "Quill")]
    expect(tab.locate("#progress")).to_contain_text("The project was rebuilt")


def test_queue_moves_on_after_its_entity_is_resized(server, open_tab):
    tab = open_tab(server)
    for _ in range(12):
        if "Is this an entity" not in tab.question.inner_text():
            tab.press_keys("s")
    name = tab.locate(".question mark").inner_text()
    shown = tab.locate(".question, .document-name")
    texts = shown.all_inner_texts()
    tab.type_keys("ArrowRight")
    expect(tab.locate(".details")).to_have_text(f"It replaces “{name}”.")
    resized_name = tab.locate(".question mark").inner_text()
    tab.press_keys("Enter")
    assert server.read_lines()[-1]["quotes"][0][1] == resized_name != name
    assert shown.all_inner_texts() != texts


def test_entities_are_merged_split_and_linked(server, open_fact):
    tab = open_fact("a", "Quill", "spouse", "Bo Reed")
    tab.type_keys("ArrowDown", "m", *"ada")
    tab.press_keys("Enter")
    expect(tab.locate(".mention.head")).to_have_text(["Ada Quill", "Quill"])
    tab.type_keys("ArrowDown")
    expect(tab.locate(".details")).to_contain_text("in the table: P12 mentions, also “Ada Quill”")
    tab.press_keys("p")
    expect(tab.locate(".mention.head")).to_have_text(["Quill"])

    tab = open_fact("c", "Cy Dunn", "lives_in", "Fenwick")
    expect(tab.locate(".details")).to_contain_text("new")
    tab.type_keys("ArrowDown", "k")
    expect(tab.locate("[aria-selected=true]")).to_contain_text("Cyrus Dunn")
    tab.press_keys("Enter")
    expect(tab.locate(".details")).to_contain_text("in the table")
    assert list_mentions(server, "c", "kb_ids")[::2] == [(["P3"],), (["P3"],)]


def test_missed_entity_and_fact_are_added_from_dragged_text(server, open_tab):
    tab = open_tab(server, "#view=documents&text=visited")
    tab.press_keys("ArrowDown", "Enter")
    drag_over_text(tab, "or")  # in "onerror"
    expect(tab.locate(".question mark")).to_have_text("onerror")
    drag_over_text(tab, "He ")
    tab.press_keys("2")
    start = PAGE_TEXTS["b"].index("He")
    assert (start, start + 2, "person") in list_mentions(server, "b", "start", "end", "type")
    tab.type_keys("a", *"he lives oak")
    tab.press_keys("Enter")
    assert list_verified(server.run) == [("He", "lives_in", "Oakwick")]
    expect(tab.locate(".other-fact").first).to_be_visible()
    tab.press_keys("u", "u")
    assert list_verified(server.run) == [] and ("He",) not in list_mentions(server, "b", "text")


def test_distant_evidence_sentences_are_scrolled_into_view(tmp_path, start_server, open_tab):
    filler = "Nothing happened.\n" * 60
    texts = TEXTS | {"d": f"{filler}Cy Dunn left. {filler}He reached Fenwick."}
    server = start_server(write_small_project(tmp_path / "project", texts))
    spans = [(start := texts["d"].index(name), start + 7) for name in ("Cy Dunn", "Fenwick")]
    item = server.review.get_pair_item("d", spans[0], "lives_in", spans[1])
    tab = open_tab(server, make_item_fragment(item))
    for role in ("head", "tail", "head"):
        expect(tab.locate(f".mention.{role}")).to_be_in_viewport(ratio=1)
        tab.type_keys("e")


def test_search_text_after_early_key_never_acts_as_shortcuts(server, open_tab):
    tab = open_tab(server)
    tab.type_keys("y")
    tab.wait_until_shown()
    tab.type_keys("t", *"fny", "Enter", interval_ms=1000)
    tab.wait_until_ready()
    assert len(server.read_lines()) == 1


def test_second_reviewer_causes_conflict_and_listed_disagreement(server, open_fact):
    fact, other = (
        ("c", "Cy Dunn", "lives_in", "Fenwick"),
        relabel_plugin.open_review(server.run, "bo"),
    )
    tab = open_fact(*fact)
    other.add_entity("c", (0, 2), "person")
    tab.locate(".mention.head").first.click()
    tab.press_keys("1")
    expect(tab.status).to_contain_text("have changed since it was shown")

    fact = "a", "Quill", "spouse", "Bo Reed"
    tab, item = open_fact(*fact), find_fact(other, *fact)
    other.add_decision(item, "NA")
    other.write_annotations([(item, Decision("spouse", language_model="tiny"))])
    tab.press_keys("y")
    expect(tab.status).to_contain_text("Not saved: “Quill” is married to “Bo Reed” as stated")
    tab.press_keys("y")
    tab.click("#progress >> text=disputed")
    expect(tab.locate(".row .source")).to_have_text(
        ["not stated, decided by bo", "stated, decided by ada", "model-labelled: stated (tiny)"]
    )
    tab.click("#progress >> text=model-labelled")
    expect(tab.locate(".row")).to_have_count(1)


def test_unmatched_decision_is_listed_with_its_text(tmp_path, server, open_tab):
    server.review.add_decision(
        find_fact(server.review, "c", "Cy Dunn", "lives_in", "Fenwick"), "NA"
    )
    changed = write_small_project(tmp_path / "changed", TEXTS | {"c": "Cy Dunn left Fenwick."})
    changed.review_path.write_bytes(server.run.review_path.read_bytes())
    server.run = changed
    server.restart("second")
    tab = open_tab(server)
    tab.click("#progress >> text=unmatched")
    expect(tab.locate(".row")).to_contain_text("Cy Dunn lives in Fenwick.")


def test_precision_view_agrees_with_progress_and_fits_small_screens(
    tmp_path, start_server, open_tab
):
    server = start_server(write_sample_project(tmp_path / "Ada's project"))
    for item in server.review.get_next_items(150):
        server.review.add_decision(item, ORACLE.get_label(item))
    tab, progress = open_tab(server), server.review.get_progress()
    for width in (1366, 760):
        tab.page.set_viewport_size({"width": width, "height": 650})
        tab.press_keys("s")
        for element in tab.locate(".answers button, .question").all():
            expect(element).to_be_in_viewport(ratio=1)
        expect(tab.locate(".evidence-sentence").first).to_be_in_viewport()

    tab.press_keys("r")
    interval = "{lower:.1%}".format(**progress["precision"])[:-1]
    expect(tab.locate("#content > p").first).to_contain_text(f"95% interval: {interval}")
    expect(tab.locate("tr:has(td)")).to_have_count(len(progress["precision_by_relation"]))
    points = tab.locate("polyline").get_attribute("points").split()
    assert len(points) == len(progress["precision_curve"]) > 1
    assert main(shlex.split(tab.locate("code").last.inner_text())[1:]) == 0
