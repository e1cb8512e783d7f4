"""DocRED: sentences, entities with their mentions, and the facts of the whole document."""

from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import msgspec

from relabel_plugin.errors import MalformedRecordError
from relabel_plugin.formats.base import DocumentFormat
from relabel_plugin.formats.edits import DocumentEdits
from relabel_plugin.formats.json_documents import omit_removed, read_documents
from relabel_plugin.formats.output import Output
from relabel_plugin.formats.source import Source
from relabel_plugin.io.records import Record, validate_record
from relabel_plugin.text.document import Document, Fact, Mention, find_token_span, join_tokens


class _Mention(msgspec.Struct):
    sent_id: int
    pos: tuple[int, int]
    type: str | None = None


class _Fact(msgspec.Struct):
    h: int
    t: int
    r: str


class _Article(msgspec.Struct, rename={"entities": "vertexSet"}):
    title: str
    sents: list[list[str]]
    entities: list[list[_Mention]]
    labels: list[_Fact] | None = None  # the test set has none


def _parse_article(item: Record, source: Source) -> Document | None:
    article = validate_record(item, _Article)
    if article.labels is None and source.omit_incomplete("relations"):
        return None
    text, token_spans = join_tokens([token for tokens in article.sents for token in tokens])
    bases = [0, *accumulate(map(len, article.sents))]
    document = Document(article.title, text, {"id": article.title}, token_spans=token_spans)
    first_indices: dict[int, int] = {}
    for entity_index, entity in enumerate(article.entities):
        for mention in entity:
            (start, end), sentence = mention.pos, mention.sent_id
            length = len(article.sents[sentence]) if 0 <= sentence < len(article.sents) else 0
            if not 0 <= start < end <= length:
                raise MalformedRecordError(f"`pos` {[start, end]} is outside sentence {sentence}")
            first_indices.setdefault(entity_index, len(document.mentions))
            tokens = token_spans[bases[sentence] + start : bases[sentence] + end]
            labels, metadata = [mention.type] if mention.type else [], {"entity": str(entity_index)}
            document.mentions.append(Mention(tokens[0][0], tokens[-1][1], labels, metadata))
    document.facts = [
        Fact(first_indices.get(fact.h, ""), first_indices.get(fact.t, ""), fact.r)
        for fact in article.labels or ()
    ]
    starts = [token_spans[base][0] for base in sorted(set(bases)) if base < len(token_spans)]
    return replace(document, sentence_starts=starts, has_document_facts=True)


def _apply_edits(item: Record, edits: DocumentEdits, output: Output) -> None:
    document, entities = edits.document, item["vertexSet"]
    bases = [0, *accumulate(map(len, item["sents"]))]
    sentence_spans = list(pairwise(bases))

    def update(target: Record, mention: Mention) -> bool:
        start, end = find_token_span(document.token_spans or (), mention.start, mention.end)
        sentence, last = find_token_span(sentence_spans, start, end)
        if last > sentence + 1:
            output.warnings["mentions that cross a sentence boundary"] += 1
            return False
        location = {"sent_id": sentence, "pos": [start - bases[sentence], end - bases[sentence]]}
        if any(target.get(key) != value for key, value in location.items()):
            target |= location | {"name": document.get_name(mention)}
        target["type"] = output.select_label(mention)
        return True

    owners = [(entity, target) for entity in entities for target in entity]
    for index, mention in edits.mentions.items():
        entity, target = owners[index]
        if mention is not None:
            update(target, mention)
        elif len(entity) > 1:
            entity.remove(target)
        else:  # facts refer to an entity by its position
            output.warnings["removals of an entity's only mention"] += 1
    for mention in edits.new_mentions:
        if update(target := {}, mention):
            entities.append([target])
    facts = item.get("labels", [])
    for index, label in edits.facts.items():
        facts[index]["r"] = label
    for *arguments, label in edits.new_facts:
        head, tail = (int(document.get_entity(i)) for i in arguments)
        facts.append({"r": label, "h": head, "t": tail, "evidence": []})
    if facts:
        item["labels"] = omit_removed(facts, edits.facts)


FORMAT = DocumentFormat(
    lambda source: "vertexSet" in source.sample_keys,
    partial(read_documents, _parse_article),
    None,
    lambda source, edits, output: output.rewrite_objects(source, edits, _apply_edits),
)
