"""What the review page shows and stores for mentions, bags and spans, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from tests.helpers import make_typing_record, write_jsonl
from tests.web.helpers import make_span_run
from tests.workflows.review.helpers import make_run

pytestmark = pytest.mark.integration


@pytest.fixture
def span_server(tmp_path, start_server):
    return start_server(make_span_run(tmp_path / "run"))


def test_labels_keep_their_keys_and_picker_declares_new_label(server, open_tab):
    tab = open_tab(server, "#view=item&index=0")
    expect(tab.question).to_have_text("Which type does Japan have here?")
    tab.type_keys("/", "ArrowDown", "Escape")
    tab.type_keys("/", *"/place/country", "Enter")  # a new label is not preselected
    assert server.read_lines() == []
    tab.type_keys("ArrowDown")
    tab.press_keys("Enter")
    for _ in range(3):
        expect(tab.locate(".choice")).to_contain_text(
            ["1/org", "2/person", "3/place/city", "4/place/country"]
        )
        tab.press_keys("f", "4")
    first, *others = server.read_lines()
    assert (first["label"], first["origin"], first.get("is_false")) == (
        "/place/country",
        "list",
        None,
    )
    assert [(line["label"], line["is_false"]) for line in others] == [("/place/country", True)] * 3


def test_list_keeps_position_and_shows_who_chose_each_label(server, open_tab):
    tab = open_tab(server, "#view=list")
    tab.locate(".more").click()
    expect(rows := tab.locate(".row")).to_have_count(100)
    rows.nth(70).focus()
    sentences, top = tab.locate(".row p").all_inner_texts(), rows.nth(70).bounding_box()["y"]
    tab.press_keys("Enter")
    tab.pick_label("city" if "Oslo" not in sentences[70] else "org")
    expect(rows.nth(70)).to_be_focused()
    expect(rows.nth(70).locator(".source")).to_have_text("decided by ada")
    assert tab.locate(".row p").all_inner_texts() == sentences
    assert rows.nth(70).bounding_box()["y"] == pytest.approx(top, abs=1)

    tab.locate("[name=name]").fill("osl")
    expect(tab.locate(".row mark")).to_have_text(["Oslo"] * 30)
    expect(tab.locate("[name=change] option")).to_contain_text(["Unchanged", "Replaced"])


def test_group_labels_only_listed_and_checked_members(tmp_path, start_server, open_tab):
    names = {"Japan": "/org", "Ada": "/person"}
    records = [make_typing_record(f"{x} {n}", 0, 1, names[x]) for x in names for n in range(60)]
    server = start_server(make_run(tmp_path / "run", records))
    tab = open_tab(server, "#view=groups&text=japan")
    tab.page.set_viewport_size({"width": 760, "height": 650})
    assert tab.locate(".row").bounding_box()["height"] < 70
    tab.click(".row")
    tab.locate(".row input").first.uncheck()
    expect(tab.question).to_contain_text("49 checked examples of Japan")
    checked = tab.locate(".row:has(:checked) p").all_inner_texts()
    tab.press_keys("2")
    stored = {(line["text"], line["label"], line["origin"]) for line in server.read_lines()}
    assert stored == {(text, "/person", "group") for text in checked}
    expect(tab.question).to_contain_text("10 checked examples")
    expect(tab.locate(".row")).to_have_count(11)


def test_bag_keeps_answers_on_screen_and_tells_unstated_from_false(
    tmp_path, start_server, open_tab
):
    markup, relation = "<img src=x onerror=alert(1)>", "/organization/organization/place_founded"
    entities = {"h": {"id": 1, "pos": [0, 3]}, "t": {"id": 2, "pos": [2, 3]}}
    records = [
        {"token": ["😀", "of", "Oslo", markup, str(n)], **entities, "relation": relation}
        for n in range(30)
    ]
    records.append(records[0] | {"h": {"id": 3, "pos": [0, 1]}, "relation": "NA"})
    server = start_server(make_run(tmp_path / "run", records))
    tab = open_tab(server, "#view=item&index=0&from=view%3Ditem%26index%3D0")  # stays on the item
    expect(tab.locate(".evidence p")).to_have_text([f"😀 of Oslo {markup} {n}" for n in range(30)])
    expect(tab.locate(".evidence mark.head.tail")).to_have_text(["Oslo"] * 30)
    assert tab.locate("img").count() == 0
    tab.page.set_viewport_size({"width": 1366, "height": 650})
    for button in tab.locate("#content button").all():
        expect(button).to_be_in_viewport(ratio=1)

    tab.press_keys("f")
    expect(tab.locate(".outcome")).to_contain_text("NA (no relation stated)")
    tab.click("text=The text does not state this")
    answers = [(line["label"], line.get("is_false", False)) for line in server.read_lines()]
    assert answers == [("NA", True), ("NA", False)]

    tab.page.set_viewport_size({"width": 375, "height": 700})
    for key in "QLG":
        tab.click(f"nav [data-key={key}]")
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 375


def test_selection_acts_on_the_entity_that_the_screen_names(span_server, open_tab):
    tab = open_tab(span_server, "#view=item&index=0")
    expect(tab.locate(".entity")).to_have_text(
        ["KillingMISC given", "New YorkLOC given", "Ada QuillPER run"]
    )
    tab.click(".token:text-is('York')")
    expect(tab.question).to_contain_text("Is New York an entity")
    tab.press_keys("k")
    assert span_server.read_labels() == {"0:4-6": "LOC"}

    tab.click(".token:text-is('Ada')")
    tab.click(".token:text-is('Ada')")
    expect(tab.question).to_contain_text("Is Ada an entity")
    expect(tab.locate("[data-key=X]")).to_contain_text("Not an entity: “Ada Quill”")
    tab.press_keys("x")
    expect(tab.locate(".entity")).to_have_text(["KillingMISC given", "New YorkLOC ✓"])

    tab.press_keys(".", "ArrowRight", "Escape")
    expect(tab.question).to_contain_text("Is Killing an entity")
    tab.press_keys("ArrowRight", "ArrowRight")
    expect(tab.locate(".details")).to_have_text("As an entity, it replaces “Killing”.")
    expect(tab.locate(".primary")).to_contain_text("Accept MISC")
    tab.press_keys("Enter")
    expected = {"0:4-6": "LOC", "0:7-9": "O", "0:0-1": "O", "0:0-3": "MISC"}
    assert span_server.read_labels() == expected
    origins = {line["id"]: line["origin"] for line in span_server.read_lines()}
    assert origins == dict.fromkeys(expected, "span") | {"0:0-1": "list"}


def test_dragged_span_is_added_and_sentence_is_completed(span_server, open_tab):
    tab = open_tab(span_server, "#view=item&index=0")
    tab.locate(".token:text-is('played')").drag_to(tab.locate(".token:text-is('in')"))
    expect(tab.question).to_contain_text("Is played in an entity")
    tab.press_keys("Shift+ArrowRight")
    alt_graph = {"key": "[", "ctrlKey": True, "altKey": True, "modifierAltGraph": True}
    tab.locate("#content").dispatch_event("keydown", alt_graph)
    tab.press_keys("3")
    assert span_server.read_labels() == {"0:2-4": "PER"}

    tab.press_keys("a")
    labels = {"0:0-1": "MISC", "0:2-4": "PER", "0:4-6": "LOC", "0:7-9": "PER"}
    assert (span_server.read_labels(), span_server.review.complete_lines) == (labels, {0})
    tab.press_keys("u")
    assert span_server.read_labels() == {"0:2-4": "PER"}
    assert not span_server.review.complete_lines

    tab.press_keys("r")
    expect(tab.locate("#content")).to_contain_text("1 decided label and 3 other changes")
    expect(tab.locate("code")).to_contain_text(["relabel apply", "relabel train"])


def test_unmatched_decisions_are_listed_and_annotation_is_no_decision(
    tmp_path, start_server, open_tab
):
    run = make_run(tmp_path / "run")
    unmatched = {"id": "gone", "label": "/org", "text": "Old <b> text", "spans": [[4, 7]]}
    annotation = {"id": 0, "label": "/person", "language_model": "tiny", "verified": False}
    write_jsonl(run.review_path, [unmatched | {"reviewer": "bo"}, annotation])
    tab = open_tab(start_server(run), "#view=item&index=0")
    expect(tab.locate(".outcome")).to_contain_text("model-labelled: /person (tiny)")
    expect(tab.locate(".source.decision")).to_have_count(0)
    tab.click("#progress >> text=unmatched")
    expect(tab.locate(".row mark")).to_have_text("<b>")
    expect(tab.locate(".row")).to_contain_text("Old <b> text/orgby bo")
