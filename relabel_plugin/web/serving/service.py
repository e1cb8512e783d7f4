"""What a project or a model archive answers, as a function over a batch of request bodies."""

from collections.abc import Iterable
from typing import Any, NamedTuple, NotRequired, TypedDict

from relabel_plugin.errors import InputError
from relabel_plugin.inference.archive import load
from relabel_plugin.inference.extractor import Extractor
from relabel_plugin.io.files import PathLike
from relabel_plugin.io.records import Record
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.text.document import Document
from relabel_plugin.web.serving.batcher import BatchFunction


class Service(NamedTuple):
    route: str
    schema: Any  # of a request's body
    process_batch: BatchFunction  # the result of an unusable input has an `error`


class _TextRequest(TypedDict):
    text: str
    id: NotRequired[str | int]


def load_service(
    path: PathLike,
    min_score: float | None = None,
    device: str | None = None,
    include_package: Iterable[str] = (),
) -> Service:
    packages = tuple(include_package)
    options: dict[str, Any] = {"device": device, "include_package": packages}
    if ProjectDirectory(path).is_project() or ProjectDirectory(path).built_config_path.exists():
        return make_extraction_service(Extractor(project=path, min_score=min_score, **options))
    if min_score is not None:
        raise InputError(f"--min-score applies to a project, and {path} is not one")
    predictor = load(path, device or "cpu", packages)
    if predictor.task.name == "ner":
        return make_extraction_service(Extractor(ner=path, **options))
    return Service("predict", dict, lambda records: predictor.predict_records(records, []))


def make_extraction_service(extractor: Extractor) -> Service:
    def extract_batch(requests: list[Record]) -> list[Record]:
        documents = (Document(request.get("id", 0), request["text"], {}) for request in requests)
        return [record for _, record in extractor.extract_documents(documents)]

    return Service("extract", _TextRequest, extract_batch)
