"""spaCy components. Every spaCy program imports this module, so its imports are deferred."""

import tempfile
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Optional, Self

import srsly
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import minibatch

from relabel_plugin.errors import InputError

_EXTRACTOR_FILE = "sources.msgpack"


class _Component(ABC):
    def __call__(self, doc: Doc) -> Doc:
        self._annotate_docs([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], batch_size: int = 256) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            self._annotate_docs(batch)
            yield from batch

    @abstractmethod
    def _annotate_docs(self, docs: list[Doc]) -> None: ...


class _ModelComponent(_Component):
    """The archive is read on first use, so a saved pipeline needs only its own copy."""

    TASK_NAME: str

    def __init__(self, name: str, model: str | None) -> None:
        self._name = name
        self._model_path = model

    def to_bytes(self, **_: Any) -> bytes:
        return self._archive

    def from_bytes(self, archive: bytes, **_: Any) -> Self:
        self._archive = archive
        vars(self).pop("_model", None)
        return self

    def to_disk(self, path: str | Path, **_: Any) -> None:
        from relabel_plugin.io.files import write_atomically
        from relabel_plugin.runs.run_directory import RunDirectory

        with write_atomically(RunDirectory(path).archive_path) as stream:
            stream.write(self._archive)

    def from_disk(self, path: str | Path, **_: Any) -> Self:
        return self.from_bytes(_read_archive(path))

    @cached_property
    def _archive(self) -> bytes:
        if self._model_path is None:
            raise InputError(f'component {self._name!r} needs config={{"model": PATH}}')
        return _read_archive(self._model_path)

    @cached_property
    def _model(self) -> Any:
        from relabel_plugin.inference.portable_model import PortableModel

        return PortableModel(self._archive, self.TASK_NAME, f"component {self._name!r}")


class ExtractorComponent(_Component):
    """Sets `doc.ents`, `doc._.relations` and `doc._.extraction` from an `Extractor`.

    `sources` holds the paths of a project, or of models and a table. They are read on first use.
    """

    def __init__(self, sources: dict[str, str], options: dict[str, Any]) -> None:
        self._sources, self._options = sources, options

    def to_bytes(self, **_: Any) -> bytes:
        return srsly.msgpack_dumps(self._files)

    def from_bytes(self, content: bytes, **_: Any) -> Self:
        self._files = srsly.msgpack_loads(content)
        vars(self).pop("_extractor", None)
        return self

    def to_disk(self, path: str | Path, **_: Any) -> None:
        from relabel_plugin.io.files import write_atomically

        with write_atomically(Path(path, _EXTRACTOR_FILE)) as stream:
            stream.write(self.to_bytes())

    def from_disk(self, path: str | Path, **_: Any) -> Self:
        return self.from_bytes(Path(path, _EXTRACTOR_FILE).read_bytes())

    @cached_property
    def _files(self) -> dict[str, Any]:
        """The content of each source, by parameter. That of a project is by relative path."""
        readers = {"kb": lambda path: Path(path).read_bytes(), "project": _read_project}
        return {n: readers.get(n, _read_archive)(path) for n, path in self._sources.items()}

    @cached_property
    def _extractor(self) -> Any:
        from relabel_plugin.inference.extractor import Extractor

        with tempfile.TemporaryDirectory() as directory:
            root, paths = Path(directory).resolve(), dict[str, Any]()
            for name, source in self._sources.items():
                # A name list takes its type from the file name.
                paths[name] = Path(directory, name, Path(source).resolve().name)
                files = self._files[name] if name == "project" else {"": self._files[name]}
                for relative_path, content in files.items():
                    if not (path := paths[name] / relative_path).resolve().is_relative_to(root):
                        raise InputError(f"{relative_path} is not a path inside a project")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
            return Extractor(**paths, **self._options)

    def _annotate_docs(self, docs: list[Doc]) -> None:
        records = self._extractor.extract_texts(doc.text for doc in docs)
        for doc, record in zip(docs, records, strict=True):
            _split_tokens(doc, {e[key] for e in record["entities"] for key in ("start", "end")})
            doc.ents = [_make_entity_span(doc, entity) for entity in record["entities"]]
            doc._.extraction = {key: record[key] for key in ("entities", "relations")}
            doc._.relations = [_convert_relation(doc, relation) for relation in record["relations"]]


class TypingComponent(_ModelComponent):
    """Sets `ent._.fine_type` and `ent._.fine_type_score` on each of `doc.ents`."""

    TASK_NAME = "typing"

    def _annotate_docs(self, docs: list[Doc]) -> None:
        predictor = self._model.get_predictor()
        sentences = [sentence for doc in docs for sentence in _split_doc(doc, predictor.language)]
        results = predictor.predict_many(
            {"tokens": tokens, "mentions": [{"start": m.start, "end": m.end} for m in mentions]}
            for tokens, mentions in sentences
        )
        for (_, mentions), typed_mentions in zip(sentences, results, strict=True):
            for mention, typed in zip(mentions, typed_mentions, strict=True):
                mention.span._.fine_type, mention.span._.fine_type_score = typed.type, typed.score


class RelationComponent(_ModelComponent):
    """Sets `doc._.relations`: a dict for each related pair of entities that share a sentence."""

    TASK_NAME = "relations"

    def _annotate_docs(self, docs: list[Doc]) -> None:
        predictor = self._model.get_predictor()
        bags = [bag for doc in docs for bag in _build_bags(doc, predictor.language)]
        for doc in docs:
            doc._.relations = []
        results = predictor.predict_many({"sentences": sentences} for *_, sentences in bags)
        for (head, tail, _), result in zip(bags, results, strict=True):
            if result.relation != predictor.negative_label:
                head.doc._.relations.append(
                    {
                        "head": head.text,
                        "relation": result.relation,
                        "tail": tail.text,
                        "score": result.score,
                        "head_span": (head.start, head.end),
                        "tail_span": (tail.start, tail.end),
                    }
                )


def _read_archive(path: str | Path) -> bytes:
    from relabel_plugin.runs.run_directory import find_archive

    return find_archive(path).read_bytes()


def _read_project(path: str) -> dict[str, bytes]:
    from relabel_plugin.runs.project_directory import ProjectDirectory

    (project := ProjectDirectory(path)).check_built()
    return {p.relative_to(path).as_posix(): p.read_bytes() for p in project.list_model_paths()}


def _split_tokens(doc: Doc, offsets: set[int]) -> None:
    """Split the tokens of `doc` that contain one of these character offsets."""
    with doc.retokenize() as retokenizer:
        for token in doc:
            if inner := [index for index in range(1, len(token)) if token.idx + index in offsets]:
                parts = [token.text[s:e] for s, e in pairwise([0, *inner, len(token)])]
                head = (token, 0) if token.head == token else token.head
                retokenizer.split(token, parts, [head] + [(token, 0)] * len(inner))


def _make_entity_span(doc: Doc, entity: dict[str, Any]) -> Span:
    label, kb_id = entity["type"] or "ENTITY", "|".join(entity.get("kb_ids", ()))
    return doc.char_span(entity["start"], entity["end"], label, kb_id, alignment_mode="expand")


def _convert_relation(doc: Doc, relation: dict[str, Any]) -> dict[str, Any]:
    """Adds token offsets, as `RelationComponent` has them."""
    converted = dict(relation)
    for key in ("head_span", "tail_span"):
        offsets = next(sentence[key] for sentence in relation["evidence"] if sentence[key])
        span = doc.char_span(*offsets, alignment_mode="expand")
        converted[key] = span.start, span.end
    return converted


def _split_doc(doc: Doc, language: str) -> Iterator[tuple[list[str], list[Any]]]:
    """The tokens and the mentions of the sentences that have entities.

    The tokens are those that the models were trained on, whatever the tokenizer of `doc`.
    An entity is identified by its `kb_id`, else by its text.
    """
    from relabel_plugin.text.entity_pairs import EntityMention
    from relabel_plugin.text.segmentation import find_sentence_offsets, iter_sentence_ranges
    from relabel_plugin.text.spans import tokenize_with_spans

    if not (entities := [entity for entity in doc.ents if entity.text.strip()]):
        return
    text, character_spans = doc.text, [(entity.start_char, entity.end_char) for entity in entities]
    tokens, spans = tokenize_with_spans(text, character_spans, language)
    if doc.has_annotation("SENT_START"):
        offsets = [sentence.start_char for sentence in doc.sents]
    else:
        offsets = find_sentence_offsets(text, language)
    starts = (bisect_left(tokens.offsets, (offset, 0)) for offset in offsets)
    for start, end in iter_sentence_ranges(starts, spans, len(tokens)):
        mentions = []
        for index in range(bisect_left(spans, (start, 0)), bisect_left(spans, (end, 0))):
            entity, (first, last) = entities[index], spans[index]
            key = entity.text if entity.kb_id_ in ("", "NIL") else entity.kb_id_
            mentions.append(EntityMention(first - start, last - start, key, entity))
        if mentions:
            yield tokens[start:end], mentions


def _build_bags(doc: Doc, language: str) -> Iterable[tuple[Span, Span, list[dict[str, Any]]]]:
    """For each ordered pair: its first head and tail spans, and its sentence records."""
    from relabel_plugin.text.entity_pairs import iter_entity_pairs

    bags: dict[tuple[str, str], tuple[Span, Span, list[dict[str, Any]]]] = {}
    for tokens, mentions in _split_doc(doc, language):
        for head, tail in iter_entity_pairs(mentions):
            h, t = ({"id": m.entity_key, "pos": (m.start, m.end)} for m in (head, tail))
            bag = bags.setdefault((head.entity_key, tail.entity_key), (head.span, tail.span, []))
            bag[2].append({"token": tokens, "h": h, "t": t})
    return bags.values()


@Language.factory("relabel_types", default_config={"model": None}, requires=["doc.ents"])
def make_typing_component(nlp: Language, name: str, model: Optional[str]) -> TypingComponent:
    for attribute in ("fine_type", "fine_type_score"):
        Span.set_extension(attribute, default=None, force=True)
    return TypingComponent(name, model)


@Language.factory("relabel_relations", default_config={"model": None}, requires=["doc.ents"])
def make_relation_component(nlp: Language, name: str, model: Optional[str]) -> RelationComponent:
    Doc.set_extension("relations", default=None, force=True)
    return RelationComponent(name, model)


@Language.factory(
    "relabel_extractor",
    default_config=dict.fromkeys(["project", "ner", "kb", "types", "relations", "language"])
    | {"min_score": None, "ignore_case": False},
    assigns=["doc.ents", "token.ent_iob", "token.ent_type"],
)
def make_extractor_component(
    nlp: Language,
    name: str,
    project: Optional[str],
    ner: Optional[str],
    kb: Optional[str],
    types: Optional[str],
    relations: Optional[str],
    language: Optional[str],
    min_score: Optional[float],
    ignore_case: bool,
) -> ExtractorComponent:
    for attribute in ("extraction", "relations"):
        Doc.set_extension(attribute, default=None, force=True)
    paths = {"project": project, "ner": ner, "kb": kb, "types": types, "relations": relations}
    if language is None and not (project or ner or types or relations):
        language = nlp.lang
    options = {"language": language, "min_score": min_score, "ignore_case": ignore_case}
    return ExtractorComponent({key: path for key, path in paths.items() if path}, options)
