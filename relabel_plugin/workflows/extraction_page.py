"""The page of `relabel extract --html`: the best facts, and the text with its entities."""

from collections import Counter
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from itertools import islice
from string import Template

from relabel_plugin.inference.fact_table import FactRow
from relabel_plugin.io.records import Record

MAX_DOCUMENTS, MAX_CHARACTERS, MAX_FACTS = 500, 500_000, 500  # what a browser shows quickly

_HUE_STEP = 137.5  # the golden angle, so that the first types have distant hues


class ExtractionPage:
    """Keeps only the first documents, so its memory is bounded."""

    def __init__(self) -> None:
        self._articles: list[str] = []
        self._remaining_length = MAX_CHARACTERS
        self._document_count = 0
        self._type_counts: Counter[str] = Counter()
        self._hues: dict[str, float] = {}
        self._has_new_entities = False

    def add_document(self, text: str, record: Record) -> None:
        self._document_count += 1
        self._type_counts.update(entity["type"] or "" for entity in record["entities"])
        if len(self._articles) == MAX_DOCUMENTS or not self._remaining_length:
            return
        shown = text[: self._remaining_length]
        self._remaining_length -= len(shown)
        entities = [entity for entity in record["entities"] if entity["end"] <= len(shown)]
        note = record.get("error") or "The rest of the text is omitted." * (shown != text)
        self._articles.append(
            f'<article class="card"><h2>{escape(str(record["id"]))}</h2>'
            f'<div class="text" dir="auto">{self._highlight_entities(shown, entities)}</div>'
            f'<p class="muted">{escape(note)}</p></article>'
        )

    def render(self, facts: Iterable[FactRow]) -> str:
        legend = [
            f"{self._render_mark(label or 'untyped', label)} {count:,}"
            for label, count in self._type_counts.most_common()
        ]
        if self._has_new_entities:
            legend.append('<mark class="new">not in the knowledge base</mark>')
        summary = f"Documents: {self._document_count:,}."
        if len(self._articles) < self._document_count:
            summary += f" The first {len(self._articles):,} are shown."
        static = files("relabel_plugin").joinpath("web/static")
        template, *styles = (
            static.joinpath(name).read_text(encoding="utf-8")
            for name in ("extraction.html", "style.css", "extraction.css")
        )
        return Template(template).substitute(
            style="".join(styles),
            summary=summary,
            legend="".join(f"<li>{item}</li>" for item in legend),
            facts=_render_facts(list(islice(facts, MAX_FACTS + 1))),
            documents="\n".join(self._articles),
        )

    def _highlight_entities(self, text: str, entities: list[Record]) -> str:
        parts, position = [], 0
        for entity in entities:
            label, is_new = entity["type"] or "", entity.get("kb_ids") == []
            self._has_new_entities |= is_new
            attributes = f' data-type="{escape(label)}" title="score {entity["score"]:.2f}"'
            parts.append(escape(text[position : entity["start"]]))
            parts.append(
                self._render_mark(entity["text"], label, attributes + ' class="new"' * is_new)
            )
            position = entity["end"]
        return "".join(parts) + escape(text[position:])

    def _render_mark(self, text: str, label: str, attributes: str = "") -> str:
        hue = self._hues.setdefault(label, (45 + _HUE_STEP * len(self._hues)) % 360)
        return f'<mark style="--hue:{hue:g}"{attributes}>{escape(text)}</mark>'


def _render_facts(facts: list[FactRow]) -> str:
    if not facts:
        return ""
    title = "Facts" if len(facts) <= MAX_FACTS else f"The first {MAX_FACTS} facts"
    header = "Head", "Relation", "Tail", "Score", "", "Documents", "Evidence"
    rows = [_render_row("th", header)]
    for fact in facts[:MAX_FACTS]:
        cells = *fact[:3], f"{fact.score:.2f}", "new" if fact.new else "", f"{fact.documents:,}"
        source = f" ({fact.document}, page {fact.page})" if fact.page else ""
        rows.append(_render_row("td", (*cells, fact.evidence + source)))
    table = f'<div class="scroll" tabindex="0"><table>{"".join(rows)}</table></div>'
    return f'<section class="card" id="facts"><h2>{title}</h2>{table}</section>'


def _render_row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
