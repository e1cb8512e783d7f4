"""The pipeline from raw text to entities and relations."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from more_itertools import constrained_batches

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.inference.project_pipeline import ProjectPipeline
from relabel_plugin.inference.sentence_pipeline import SentencePipeline
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record
from relabel_plugin.kb.knowledge_base import Paths
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.text.document import Document
from relabel_plugin.text.sources import read_documents

_CHARACTERS_PER_BATCH = 100_000
_DOCUMENTS_PER_BATCH = 1024


class Extractor:
    """Runs a project, or any of a NER model, a table, a typing model and a relation model.

    A pickle contains the archives and the table, so it needs no file where it is loaded.

    project: a built project, in place of the models, the table and their options.
    min_score: the score from which a relation is proposed; by default the project's, or 0.5.
    language: selects the tokenizer; by default, that of the models' training data.
    ignore_case: match the table's names in any case.
    columns: by standard column, the header that the table has for it.
    device: by default the CPU or, for a project, a GPU if there is one.
    """

    def __init__(
        self,
        *,
        project: PathLike | None = None,
        ner: PathLike | None = None,
        kb: Paths | None = None,
        types: PathLike | None = None,
        relations: PathLike | None = None,
        min_score: float | None = None,
        language: str | None = None,
        ignore_case: bool = False,
        columns: Mapping[str, str] | None = None,
        device: str | None = None,
        include_package: Iterable[str] = (),
    ) -> None:
        check_range("min_score", min_score, 0, 1)
        self._pipeline: ProjectPipeline | SentencePipeline
        sources: dict[str, Any] = {"ner": ner, "kb": kb, "types": types, "relations": relations}
        sources |= {"language": language, "ignore_case": ignore_case, "columns": columns}
        options: dict[str, Any] = {"min_score": min_score, "device": device}
        options["include_package"] = tuple(include_package)
        if project is None:
            options = {name: value for name, value in options.items() if value is not None}
            self._pipeline = SentencePipeline(**sources, **options)
        elif given := [name for name, value in sources.items() if value]:
            raise InputError(f"a project has its own models, table and options; omit {given[0]}")
        else:
            self._pipeline = ProjectPipeline.from_project(ProjectDirectory(project), **options)
        self.knowledge_base, self.schema = self._pipeline.knowledge_base, self._pipeline.schema
        self.language = self._pipeline.language

    def __call__(self, text: str) -> Record:
        """The `entities` and `relations` of one text."""
        if not isinstance(text, str):
            raise InputError(f"text must be a string, not {type(text).__name__}")
        return self._pipeline.extract_batch([text])[0]

    def extract_texts(self, texts: Iterable[str]) -> Iterator[Record]:
        """A record per text, computed in batches. Its `id` is the index of the text."""
        if isinstance(texts, str):
            raise InputError("texts must be an iterable of strings; call the extractor on one")
        documents = (
            Document(index, text, {})
            if isinstance(text, str)
            else Document(index, "", {}, f"text must be a string, not {type(text).__name__}")
            for index, text in enumerate(texts)
        )
        return (record for _, record in self.extract_documents(documents))

    def extract_files(self, *paths: PathLike, text_column: str | None = None) -> Iterator[Record]:
        """The records that `relabel extract` prints for these files and directories."""
        return (record for _, record in self.extract_documents(read_documents(paths, text_column)))

    def extract_documents(self, documents: Iterable[Document]) -> Iterator[tuple[Document, Record]]:
        """Each document with its record. That of an unreadable document has an `error`."""
        for batch in batch_documents(documents):
            results = self._pipeline.extract_batch([document.text for document in batch])
            for document, result in zip(batch, results, strict=True):
                yield document, make_record(document, result)


def batch_documents(documents: Iterable[Document]) -> Iterator[tuple[Document, ...]]:
    limits = _CHARACTERS_PER_BATCH, _DOCUMENTS_PER_BATCH
    return constrained_batches(documents, *limits, lambda d: len(d.text), strict=False)


def make_record(document: Document, result: Record) -> Record:
    """Adds the document's fields to its `entities` and `relations`."""
    error = {} if document.error is None else {"error": document.error}
    text = {"text": document.text} if document.is_extracted else {}
    evidence = (e for relation in result["relations"] for e in relation["evidence"])
    for span in chain(result["entities"], evidence) if document.page_starts else ():
        span |= document.get_page_field(span["start"])
    return {"id": document.id} | text | result | error
