"""RDF in N-Triples. A resource with a label is an entity."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike, read_lines
from relabel_plugin.kb.readers.columns import NumberedRow
from relabel_plugin.text.language import parse_language

logger = logging.getLogger(__name__)

_LABEL_PREDICATES = {  # with their priority as the entity's name
    "http://www.w3.org/2004/02/skos/core#prefLabel": 0,
    "http://www.w3.org/2000/01/rdf-schema#label": 1,
    "http://schema.org/name": 2,
    "https://schema.org/name": 2,
    "http://xmlns.com/foaf/0.1/name": 2,
    "http://www.w3.org/2004/02/skos/core#altLabel": 3,
}
_TYPE_PREDICATES = (
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#type",
    "http://www.wikidata.org/prop/direct/P31",
)
_SCHEMA_NAMESPACES = ("http://www.w3.org/", "http://wikiba.se/")  # owl:Class, rdfs:subClassOf, ...
_SUBJECT_AND_PREDICATE = re.compile(r"^\s*(<[^<>]*>|_:[^\s<]+)\s*(<[^<>]*>)\s*")


def read_rows(path: PathLike, language: str) -> Iterator[NumberedRow]:
    """A type or predicate is named by its label, or else by the last segment of its IRI."""
    labels: defaultdict[str, list[tuple[bool, int, str]]] = defaultdict(list)
    statements, unread_count = [], 0
    for line_number, subject, predicate, value, tag in read_triples(path):
        if tag is None:
            statements.append((line_number, subject, predicate, value))
        elif predicate in _LABEL_PREDICATES and (name := " ".join(value.split())):
            is_foreign = parse_language(tag, language) not in (language, "mul")
            labels[subject].append((is_foreign, _LABEL_PREDICATES[predicate], name))
        else:
            unread_count += 1

    def list_names(iri: str) -> list[str]:
        items = sorted(labels[iri], key=lambda item: item[:2])
        return [name for is_foreign, _, name in items if not is_foreign] or [items[0][2]]

    def get_label(iri: str) -> str:
        iri = iri.replace("wikidata.org/prop/direct/", "wikidata.org/entity/")
        return (
            list_names(iri)[0] if iri in labels else unquote(re.split("[/#]", iri.strip("/"))[-1])
        )

    def describe_entity(iri: str, column: str, prefix: str) -> dict[str, str]:
        name, *aliases = list_names(iri)
        return {column: name, f"{prefix}id": iri, f"{prefix}aliases": "|".join(aliases)}

    if not labels:
        raise InputError(f"{path}: no resource has an rdfs:label, so there are no names to match")
    entities = labels.keys() - {s for _, s, p, value in statements if _marks_non_entity(p, value)}
    for line_number, subject, predicate, value in statements:
        is_type = predicate in _TYPE_PREDICATES
        is_schema = (value if is_type else predicate).startswith(_SCHEMA_NAMESPACES)
        if is_schema or subject not in entities:
            unread_count += 1
        elif is_type:
            yield line_number, describe_entity(subject, "name", "") | {"type": get_label(value)}
        elif value in entities:
            row = describe_entity(subject, "head", "head_") | {"relation": get_label(predicate)}
            yield line_number, row | describe_entity(value, "tail", "tail_")
        else:
            unread_count += 1
    if unread_count:
        logger.warning(
            f"{path}: did not read {unread_count:,} statements that are no name or type of an "
            "entity, and no fact between two"
        )


def _marks_non_entity(predicate: str, value: str) -> bool:
    """Whether the subject is a property, or the page that Wikidata links to an item."""
    if predicate in _TYPE_PREDICATES:
        return value.startswith(_SCHEMA_NAMESPACES) and value.endswith("Property")
    return predicate == "http://schema.org/about" and "wikidata.org/entity/" in value


def read_triples(path: PathLike) -> Iterator[tuple[int, str, str, str, str | None]]:
    """The line number, the three terms, and a literal's language tag (`None` for a resource)."""
    try:
        from rdflib import BNode, Literal
        from rdflib.exceptions import ParserError
        from rdflib.plugins.parsers.ntriples import W3CNTriplesParser
    except ImportError:
        raise InputError(f"{path}: RDF needs `pip install 'relabel_plugin[formats]'`") from None
    triples: list[tuple[Any, ...]] = []
    sink: Any = SimpleNamespace(triple=lambda *terms: triples.append(terms))
    parser = W3CNTriplesParser(sink)
    blank_node_ids: dict[Any, str] = {}  # rdflib's own are random
    for line_number, line in read_lines(path):
        line = _SUBJECT_AND_PREDICATE.sub(r"\1 \2 ", line)  # rdflib requires the optional spaces
        try:
            # Without its datatype, rdflib does not convert a literal, or log that it cannot.
            parser.parsestring(re.sub(r'"\^\^<[^<>]*>(?=\s*\.\s*$)', '"', line))
        except (ParserError, ValueError) as error:
            raise InputError(f"{path}:{line_number}: not valid as N-Triples ({error})") from None
        for subject, predicate, value in triples:
            first, last = (
                blank_node_ids.setdefault(term, f"_:{len(blank_node_ids)}")
                if isinstance(term, BNode)
                else str(term)
                for term in (subject, value)
            )
            tag = (value.language or "") if isinstance(value, Literal) else None
            yield line_number, first, str(predicate), last, tag
        triples.clear()
