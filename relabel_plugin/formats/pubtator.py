"""PubTator: a title and an abstract, then a line for each mention and for each relation."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import DocumentFormat
from relabel_plugin.formats.edits import DocumentEdits
from relabel_plugin.formats.output import Output, make_line_writer
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Parsed, parse_items
from relabel_plugin.text.document import Document, Fact, Mention

_TEXT_LINE = re.compile(r"([^|\t]+)\|([ta])\|(.*)")
_NO_ENTITY = ("", "-", "-1")
# The relation types of BioRED and of PubTator 3 whose arguments are in no order.
_SYMMETRIC_LABELS = frozenset(
    "Association Bind Comparison Conversion Cotreatment Drug_Interaction Negative_Correlation "
    "Positive_Correlation associate compare cotreat drug_interact interact negative_correlate "
    "positive_correlate".split()
)


@dataclass
class _Article:
    id: str
    first_line_number: int
    last_line_number: int = 0
    last_line: str = ""
    passages: list[str] = field(default_factory=list)
    mention_rows: dict[int, list[str]] = field(default_factory=dict)  # by line number
    relation_rows: dict[int, list[str]] = field(default_factory=dict)

    def make_document(self) -> Document:
        rows = list(self.mention_rows.values())
        mentions = [Mention(int(row[1]), int(row[2]), [row[4]]) for row in rows]
        indices: dict[str, int] = {}
        for index, row in enumerate(rows):
            if (entity := "".join(row[5:6]).strip()) not in _NO_ENTITY:
                mentions[index].metadata["entity"] = entity
                indices[entity] = index
        arguments = {cell for row in self.relation_rows.values() for cell in row[2:4]}
        parts: dict[str, list[str]] = {}  # a composite mention has several ids
        for entity, index in list(indices.items()):
            for part in sorted(arguments.intersection(re.split(r"[|,;]", entity)) - {entity}):
                parts.setdefault(entity, []).append(part)
                indices.setdefault(part, index)
        facts = [
            Fact(indices.get(head, head), indices.get(tail, tail), label)
            for _, label, head, tail, *_ in self.relation_rows.values()
        ]
        passages = self.passages if any(self.passages[1:]) else self.passages[:1]
        # The offsets count the spaces that end a title, unless an editor has added them.
        texts = " ".join(passages), " ".join(passage.rstrip(" ") for passage in passages)
        text = max(texts, key=lambda t: sum(t[int(r[1]) : int(r[2])] == r[3] for r in rows))
        document = Document(self.id, text, {"id": self.id}, mentions=mentions, facts=facts)
        document.has_document_facts = True
        document.symmetric_labels, document.entity_parts = _SYMMETRIC_LABELS, parts
        return document.resolve_offsets([row[3] for row in rows])


def _detect(source: Source) -> bool:
    return any(_TEXT_LINE.match(line) for line in source.sample_lines[:2])


def _iter_articles(source: Source) -> Parsed[_Article]:
    article = None
    for line_number, line in source.read_lines():
        if line.isspace():
            continue
        cells = line.rstrip(" \n").split("\t")
        if match := _TEXT_LINE.match(line):
            if article is None or match[2] == "t" or match[1] != article.id:
                yield from [(article.first_line_number, article)] if article else ()
                article = _Article(match[1], line_number)
            article.passages.append(match[3])
        elif article is None or cells[0] != article.id or len(cells) < 4:
            message = "expected ID|t|title, ID|a|abstract, or an annotation with the same ID"
            yield line_number, MalformedRecordError(message)
            continue
        elif not cells[1].isdecimal():
            article.relation_rows[line_number] = cells
        elif len(cells) > 4 and cells[2].isdecimal():
            article.mention_rows[line_number] = cells
        else:
            yield line_number, MalformedRecordError("expected an ID, start, end, text and type")
        article.last_line_number, article.last_line = line_number, line.rstrip("\n")
    yield from [(article.first_line_number, article)] if article else ()


def _read(source: Source) -> Parsed[Document]:
    return parse_items(_iter_articles(source), lambda article: [article.make_document()])


def _flatten(text: str) -> str:
    return re.sub(r"[\t\r\n]", " ", text)


def _encode_mention(mention: Mention, document: Document, output: Output) -> list[str]:
    cells = *document.get_file_offsets(mention), document.get_name(mention)
    return [_flatten(str(cell)) for cell in (*cells, output.select_label(mention))]


def _iter_new_lines(article_id: str, edits: DocumentEdits, output: Output) -> Iterator[str]:
    for mention in edits.new_mentions:
        cells = _encode_mention(mention, edits.document, output)
        yield "\t".join([article_id, *cells, _flatten(str(mention.metadata.get("entity", "-")))])
    for *arguments, label in edits.new_facts:
        entities = [edits.document.mentions[int(i)].metadata.get("entity") for i in arguments]
        if all(entities):
            yield "\t".join([article_id, _flatten(label), *map(str, entities)])
        else:
            output.warnings["relations of a mention that has no entity id"] += 1


@make_line_writer
def _write(documents: Iterable[Document], output: Output) -> Iterator[str]:
    for number, document in enumerate(documents, 1):
        article_id = re.sub(r"[|\s]", "_", str(document.id or number))
        output.count_lost_keys(document.metadata, stored=["id"])
        output.count_lost_keys(*(m.metadata for m in document.mentions), stored=["entity"])
        for index in (int(i) for relation in document.facts for i in relation[:2]):
            document.mentions[index].metadata.setdefault("entity", f"E{index}")
        text = output.remove_line_breaks(document.text)
        starts = (i for i in document.find_sentence_starts()[1:] if text[i - 1] == " ")
        start = next(starts, len(text) + 1)
        yield f"{article_id}|t|{text[: start - 1]}\n{article_id}|a|{text[start:]}"
        yield from _iter_new_lines(article_id, DocumentEdits.from_annotations(document), output)
        yield ""


def _edit_article(article: _Article, edits: DocumentEdits, output: Output) -> dict[int, str]:
    """The new text of each changed line."""
    mention_rows, relation_rows = [*article.mention_rows.items()], [*article.relation_rows.items()]
    lines = {}
    for index, mention in edits.mentions.items():
        number, row = mention_rows[index]
        cells = _encode_mention(mention, edits.document, output) if mention else []
        lines[number] = "\t".join([row[0], *cells, *row[5:]]) if mention else ""
    for index, label in edits.facts.items():
        number, row = relation_rows[index]
        lines[number] = "\t".join([row[0], _flatten(label), *row[2:]]) if label else ""
    if added := list(_iter_new_lines(article.id, edits, output)):
        last_line = lines.get(article.last_line_number, article.last_line)
        lines[article.last_line_number] = "\n".join(filter(None, [last_line, *added]))
    return lines


def _rewrite(source: Source, edits: Mapping[int, DocumentEdits], output: Output) -> None:
    lines: dict[int, str] = {}
    for number, article in _iter_articles(source):
        if number in edits and isinstance(article, _Article):
            lines |= _edit_article(article, edits[number], output)
    output.rewrite_lines(source, lines)


FORMAT = DocumentFormat(_detect, _read, _write, _rewrite)
