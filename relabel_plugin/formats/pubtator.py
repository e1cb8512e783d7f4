"""PubTator: a title and an abstract, then a line for each mention and for each relation."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats import rewriting
from relabel_plugin.formats.base import Losses, count_lost_keys
from relabel_plugin.formats.document import (
    Annotation,
    Document,
    DocumentFormat,
    Edits,
    EditSupplier,
    ParsedDocument,
    Relation,
    make_initial_edits,
)
from relabel_plugin.formats.source import Source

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
        mentions = [Annotation(int(row[1]), int(row[2]), [row[4]]) for row in rows]
        indices: dict[str, int] = {}
        for index, row in enumerate(rows):
            if (entity := "".join(row[5:6]).strip()) not in _NO_ENTITY:
                mentions[index].extra["entity"] = entity
                indices[entity] = index
        arguments = {cell for row in self.relation_rows.values() for cell in row[2:4]}
        parts: dict[str, list[str]] = {}  # a composite mention has several ids
        for entity, index in list(indices.items()):
            for part in sorted(arguments.intersection(re.split(r"[|,;]", entity)) - {entity}):
                parts.setdefault(entity, []).append(part)
                indices.setdefault(part, index)
        relations = [
            Relation(indices.get(head, head), indices.get(tail, tail), label)
            for _, label, head, tail, *_ in self.relation_rows.values()
        ]
        passages = self.passages if any(self.passages[1:]) else self.passages[:1]
        # The offsets count the spaces that end a title, unless an editor has added them.
        texts = " ".join(passages), " ".join(passage.rstrip(" ") for passage in passages)
        text = max(texts, key=lambda t: sum(t[int(r[1]) : int(r[2])] == r[3] for r in rows))
        document = Document(text, mentions, relations, {"id": self.id}, has_document_facts=True)
        document.symmetric_labels, document.entity_parts = _SYMMETRIC_LABELS, parts
        return document.resolve_offsets([row[3] for row in rows])


def _detect(source: Source) -> bool:
    return any(_TEXT_LINE.match(line) for line in source.sample_lines[:2])


def _iter_articles(source: Source) -> Iterator[tuple[int, _Article | MalformedRecordError]]:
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


def _read(source: Source) -> Iterator[ParsedDocument]:
    for line_number, article in _iter_articles(source):
        yield line_number, article.make_document() if isinstance(article, _Article) else article


def _flatten(text: str) -> str:
    return re.sub(r"[\t\r\n]", " ", text)


def _encode_mention(mention: Annotation, document: Document, losses: Losses) -> list[str]:
    offsets = map(document.offsets.to_offset, (mention.start, mention.end))
    return [
        *map(str, offsets),
        *map(_flatten, (document.get_name(mention), mention.get_label(losses))),
    ]


def _iter_new_lines(article_id: str, edits: Edits, losses: Losses) -> Iterator[str]:
    for mention in edits.new_mentions:
        cells = _encode_mention(mention, edits.document, losses)
        yield "\t".join([article_id, *cells, _flatten(str(mention.extra.get("entity", "-")))])
    for *arguments, label in edits.new_relations:
        entities = [edits.document.mentions[int(i)].extra.get("entity") for i in arguments]
        if all(entities):
            yield "\t".join([article_id, _flatten(label), *map(str, entities)])
        else:
            losses["relations of a mention that has no entity id"] += 1


def _write(documents: Iterable[Document], output: Path, losses: Losses) -> None:
    def iter_lines() -> Iterator[str]:
        for number, document in enumerate(documents, 1):
            article_id = re.sub(r"[|\s]", "_", str(document.metadata.get("id") or number))
            count_lost_keys(losses, document.metadata, ["id"])
            for mention in document.mentions:
                count_lost_keys(losses, mention.extra, ["entity"])
            for index in (int(i) for relation in document.relations for i in relation[:2]):
                document.mentions[index].extra.setdefault("entity", f"E{index}")
            text = re.sub(r"[\r\n]", " ", document.text)
            losses["texts whose line breaks became spaces"] += text != document.text
            starts = (i for i in document.find_sentence_starts()[1:] if text[i - 1] == " ")
            start = next(starts, len(text) + 1)
            yield f"{article_id}|t|{text[: start - 1]}\n{article_id}|a|{text[start:]}"
            yield from _iter_new_lines(article_id, make_initial_edits(document), losses)
            yield ""

    rewriting.write_lines(output, iter_lines())


def _rewrite(source: Source, get_edits: EditSupplier, output: Path, losses: Losses) -> None:
    def iter_replacements(article: _Article) -> list[rewriting.Replacement]:
        edits = get_edits(article.make_document())
        mention_rows, relation_rows = (
            [*article.mention_rows.items()],
            [*article.relation_rows.items()],
        )
        lines: dict[int, list[str]] = {}
        for index, mention in edits.mentions.items():
            number, row = mention_rows[index]
            cells = _encode_mention(mention, edits.document, losses) if mention else []
            lines[number] = ["\t".join([row[0], *cells, *row[5:]])] if mention else []
        for index, label in edits.relations.items():
            number, row = relation_rows[index]
            lines[number] = ["\t".join([row[0], _flatten(label), *row[2:]])] if label else []
        if added := list(_iter_new_lines(article.id, edits, losses)):
            lines.setdefault(article.last_line_number, [article.last_line]).extend(added)
        return [(number, "\n".join(lines[number]) or None) for number in sorted(lines)]

    articles = (article for _, article in _iter_articles(source) if isinstance(article, _Article))
    rewriting.rewrite_lines(
        source.path, output, (r for a in articles for r in iter_replacements(a))
    )


FORMAT = DocumentFormat(_detect, _read, _write, _rewrite)
