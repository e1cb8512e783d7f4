"""The results page, in headless Chromium."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

import relabel_plugin
from relabel_plugin.inference.fact_table import FactTable
from relabel_plugin.kb.schema import RelationSchema, Schema
from relabel_plugin.workflows import extraction_page
from tests.web.helpers import make_fact_record

pytestmark = pytest.mark.integration

MARKUP = "</script><img src=x onerror=alert(1)>"
DOCUMENTS = {
    "a.txt": ("😀 Intro. [Zoë Quill] was born in [Fenwick]. Unrelated.", "born_in", 0.7),
    "b.txt": (f"{MARKUP}. [Ivo] married [Zoë Quill].", "spouse", 0.9),
    "c.txt": ("Filler line.\n" * 80 + "Then. [Zoë Quill] wed [Ivo].", "spouse", 0.6),
    "d.txt": ("[Bo] was born in [Fenwick].", "born_in", 0.8),
}


@pytest.fixture
def open_results(page, tmp_path):
    def open_results_page(documents=DOCUMENTS):
        schema = Schema({"spouse": RelationSchema("is married to", symmetric=True)})
        results = extraction_page.ExtractionPage()
        with closing(FactTable(schema=schema)) as table:
            for name, (marked_text, relation, score) in documents.items():
                text, record = make_fact_record(name, marked_text, relation, score)
                record["relations"][0]["new"] = name != "d.txt"
                table.add_record(record)
                results.add_document(text, record)
            (tmp_path / "page.html").write_text(results.render(table), encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page.locator("tbody td:first-child a")

    return open_results_page


def test_facts_are_searched_sorted_and_filtered(page, open_results):
    heads = open_results()
    expect(heads).to_have_text(["Ivo", "Zoë Quill", "Bo"])  # the new ones first
    page.click("th >> text=Score")
    expect(heads).to_have_text(["Ivo", "Bo", "Zoë Quill"])
    page.click("th >> text=Score")
    expect(heads).to_have_text(["Zoë Quill", "Bo", "Ivo"])
    page.keyboard.type("/fenwick ZOE")
    expect(heads).to_have_text(["Zoë Quill"])
    page.fill("#search", "")
    page.select_option("[name=relation]", "born_in")
    page.reload()
    expect(heads).to_have_text(["Zoë Quill", "Bo"])
    page.locator("[name=min_score]").press_sequentially("0.75")
    expect(heads).to_have_text(["Bo"])
    page.select_option("[name=status]", "new")
    expect(page.locator("#count")).to_contain_text("0 facts")


def test_fact_leads_to_its_sentence_and_entity_to_its_facts(page, open_results):
    heads = open_results()
    page.click("tr:has-text('Zoë Quill was born') .evidence-link")
    expect(page.locator(".evidence-sentence")).to_have_text("Zoë Quill was born in Fenwick.")
    page.click(".mention.tail")
    expect(heads).to_have_text(["Zoë Quill", "Bo"])

    page.click("nav >> text=Facts")
    page.click("tr:has-text('spouse') .evidence-link")
    expect(page.locator(".document-text")).to_have_text(f"{MARKUP}. Ivo married Zoë Quill.")
    assert page.locator("img").count() == 0
    page.click("aside >> text=c.txt")  # which states it in the opposite direction
    expect(sentence := page.locator(".evidence-sentence")).to_have_text("Zoë Quill wed Ivo.")
    expect(sentence).to_be_in_viewport(ratio=1)

    page.set_viewport_size({"width": 375, "height": 700})
    for view in ("Facts", "Entities", "Documents"):
        page.click(f"nav >> text={view}")
        expect(page.locator(f"table.{view.lower()}")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_back_restores_rows_and_scroll_position(page, open_results):
    heads = open_results({f"{n}": (f"[P{n}] saw [Q].", "saw", 1 - n / 500) for n in range(150)})
    page.click(".more")
    (link := page.locator(".evidence-link").nth(140)).scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    link.click()
    expect(page.locator(".evidence-sentence")).to_have_text("P140 saw Q.")
    page.go_back()
    expect(heads).to_have_count(150)
    assert link.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_page_states_its_limits(page, open_results, monkeypatch):
    monkeypatch.setattr(extraction_page, "MAX_CHARACTERS", 60)
    monkeypatch.setattr(extraction_page, "MAX_FACTS", 2)
    expect(open_results()).to_have_text(["Ivo", "Zoë Quill"])
    expect(page.locator("#summary")).to_contain_text("only the first 2 facts and 2 documents")
    expect(page.locator("tbody tr").first).to_contain_text("Ivo married Zoë Quill.")
    expect(page.locator(".evidence-link")).to_have_count(1)
    page.click("nav >> text=Documents")
    page.click("text=b.txt")
    expect(page.locator("article")).to_contain_text("The rest of the text is omitted")


def test_extract_without_relation_model_shows_entities(page, tmp_path):
    (tmp_path / "kb.csv").write_text("name,type\nFenwick,city\n")
    (tmp_path / "a.txt").write_text("Fenwick is not far from Fenwick.")
    relabel_plugin.extract(tmp_path / "a.txt", kb=tmp_path / "kb.csv", html=tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    page.click("td >> text=Fenwick")
    page.click(".links a")
    expect(page.locator(".document-text .mention.head")).to_have_text(["Fenwick"] * 2)
