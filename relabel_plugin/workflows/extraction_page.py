"""The results page of `relabel build` and `relabel extract --html`: facts, entities, documents."""

from relabel_plugin.inference.fact_table import FactKey, FactTable, list_entity_keys, list_fact_keys
from relabel_plugin.io.records import Record
from relabel_plugin.kb.schema import Schema
from relabel_plugin.workflows.standalone_page import render_standalone_page

MAX_FACTS, MAX_DOCUMENTS, MAX_CHARACTERS = 200_000, 50_000, 20_000_000

_STYLES = ("style", "page", "document_text", "results/results")
_MODULES = (
    *("elements", "format", "document_text", "results/data", "results/location"),
    *("results/table", "results/list_views", "results/document_view", "results/main"),
)


class ExtractionPage:
    """Keeps only the first documents, so its memory is bounded.

    results/data.js names the fields of the arrays that it embeds.
    """

    def __init__(self) -> None:
        self._documents: list[Record] = []
        self._statements: list[tuple[FactKey, int, float, list[tuple[int, int]]]] = []
        self._entity_indices: dict[str, int] = {}  # by entity key
        self._entities: list[tuple[str, str | None, str]] = []  # name, type and ids
        self._remaining_length = MAX_CHARACTERS
        self._document_count = 0

    def add_document(self, text: str, record: Record) -> None:
        self._document_count += 1
        if len(self._documents) == MAX_DOCUMENTS or not self._remaining_length:
            return
        shown = text[: self._remaining_length]
        self._remaining_length -= len(shown)
        mentions = [
            self._serialize_mention(mention, key)
            for mention, key in zip(record["entities"], list_entity_keys(record), strict=True)
            if mention["end"] <= len(shown)
        ]
        keys = list_fact_keys(record, Schema())
        for relation, key in zip(record["relations"], keys, strict=True):
            spans = [(sentence["start"], sentence["end"]) for sentence in relation["evidence"]]
            if all(end <= len(shown) for _, end in spans):
                self._statements.append((key, len(self._documents), relation["score"], spans))
        note = record.get("error") or "The rest of the text is omitted." * (shown != text)
        self._documents.append(
            {"id": str(record["id"]), "text": shown, "note": note, "mentions": mentions}
        )

    def render(self, table: FactTable, title: str = "Entities and facts") -> str:
        """`table` has the records of the added documents."""
        stated_keys = {key for key, *_ in self._statements}
        fact_indices: dict[FactKey, int] = {}
        facts, fact_count = [], 0
        for fact_count, (key, fact) in enumerate(table.iter_keyed_facts(new_first=True), 1):
            if fact_count <= MAX_FACTS:
                head = self._set_entity(key[0], fact.head, fact.head_type, fact.head_id)
                tail = self._set_entity(key[2], fact.tail, fact.tail_type, fact.tail_id)
                scores = fact.score, fact.new, fact.verified, fact.documents
                source = fact.evidence, fact.document, fact.page
                facts.append((head, fact.relation, tail, *scores, *source))
            if fact_count <= MAX_FACTS or key in stated_keys:
                fact_indices[key] = fact_count - 1
        # The row of a symmetric relation can have the opposite direction.
        statements = [
            (index, *details)
            for key, *details in self._statements
            if (index := fact_indices.get(key, fact_indices.get(key[::-1], MAX_FACTS))) < MAX_FACTS
        ]
        data = {"title": title, "factCount": fact_count, "documentCount": self._document_count}
        data |= {"facts": facts, "entities": self._entities}
        data |= {"documents": self._documents, "statements": statements}
        return render_standalone_page("results/index.html", _STYLES, _MODULES, data)

    def _serialize_mention(self, mention: Record, key: str) -> tuple[object, ...]:
        if (index := self._entity_indices.get(key)) is None:
            ids = "|".join(sorted(mention.get("kb_ids", ())))
            index = self._set_entity(key, " ".join(mention["text"].split()), mention["type"], ids)
        is_new = mention.get("kb_ids") == [] and "value" not in mention
        return mention["start"], mention["end"], index, mention["type"], int(is_new)

    def _set_entity(self, key: str, name: str, label: str | None, ids: str) -> int:
        index = self._entity_indices.setdefault(key, len(self._entities))
        self._entities[index : index + 1] = [(name, label, ids)]
        return index
