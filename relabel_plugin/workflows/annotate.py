"""`relabel annotate`: a language model answers review items."""

from contextlib import closing
from math import ceil
from statistics import fmean

from relabel_plugin.errors import InputError, check_range
from relabel_plugin.io.files import PathLike, open_input
from relabel_plugin.kb.schema import Schema
from relabel_plugin.runs.project_config import parse_config, read_config
from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.workflows.annotation.client import (
    DEFAULT_KEY_VARIABLE,
    ChatClient,
    check_base_url,
)
from relabel_plugin.workflows.annotation.passage_source import PassageSource, find_unlisted_labels
from relabel_plugin.workflows.annotation.project_source import ProjectSource
from relabel_plugin.workflows.annotation.requests import (
    BATCH_SIZE,
    AnnotationResult,
    RequestRunner,
    Source,
)
from relabel_plugin.workflows.annotation.run_source import RunSource
from relabel_plugin.workflows.project_review.session import ProjectReview

_PASSAGE_FRACTION = 0.5  # of max_items, if the table lacks a type or a relation
_BYTES_PER_TOKEN = 3.5  # for a dry run, which has no tokenizer


def annotate(
    directory: PathLike,
    *,
    base_url: str,
    model: str,
    max_items: int = 500,
    schema: PathLike | None = None,
    dry_run: bool = False,
    concurrency: int = 4,
    timeout: float = 120,
    max_tokens: int = 2048,
    api_key_env: str = DEFAULT_KEY_VARIABLE,
) -> AnnotationResult:
    """Add the answers of `model` to the review of a project or a run, as unverified evidence.

    base_url: of an OpenAI-compatible server. No text is sent to any other address.
    max_items: includes the answers that this model gave to the same prompt in earlier calls.
    schema: for a run, a TOML file that describes its labels as project.toml does.
    timeout: in seconds, for each attempt of a request.
    max_tokens: of an answer, with any reasoning.
    api_key_env: the environment variable that has the server's key.
    """
    check_base_url(base_url)
    if not model.strip():
        raise InputError("model must be the name of a model of the server")
    check_range("max_items", max_items, 0)
    check_range("concurrency", concurrency, 1, 256)
    check_range("timeout", timeout, 0.01, 86_400)
    check_range("max_tokens", max_tokens, 1)
    result = AnnotationResult()
    with closing(ChatClient(base_url, model, api_key_env, timeout, max_tokens)) as client:
        runner = RequestRunner(client, concurrency, result)
        sources = _open_sources(directory, model, schema)
        result.earlier_count = sum(source.count_answered() for source in sources)
        for source in sources:
            count = max_items - result.earlier_count - result.request_count
            if is_passage := isinstance(source, PassageSource):
                count = min(count, ceil(max_items * _PASSAGE_FRACTION) - source.count_answered())
            if (count := min(count, source.count_unanswered())) <= 0:
                continue
            if dry_run:
                _estimate_requests(source, count, result)
            else:
                runner.run_requests(source, count)
            result.passage_count += count * is_passage
    return result


def _open_sources(directory: PathLike, model: str, schema_path: PathLike | None) -> list[Source]:
    if not (project := ProjectDirectory(directory)).is_project():
        return [RunSource(RunDirectory(directory), model, _read_schema(schema_path))]
    if schema_path is not None:
        raise InputError(f"schema is for a run; describe the labels in {project.config_path}")
    review, edited = ProjectReview(project), read_config(project).schema
    built = review.schema  # project.toml may have newer descriptions, and further labels
    review.schema = Schema(built.relations | edited.relations, built.types | edited.types)
    unlisted = find_unlisted_labels(edited, review.knowledge_base)
    if unlisted == Schema():
        return [ProjectSource(review, model)]
    return [PassageSource(review, model, unlisted), ProjectSource(review, model)]


def _read_schema(path: PathLike | None) -> Schema:
    if path is None:
        return Schema()
    with open_input(path) as stream:
        return parse_config(stream.read(), str(path)).schema


def _estimate_requests(source: Source, count: int, result: AnnotationResult) -> None:
    prompts = [
        "\n\n".join(f"[{m['role']}]\n{m['content']}" for m in request.prompt.messages)
        for request in source.make_requests(min(count, BATCH_SIZE))
    ]
    if prompts:
        result.prompts.append(prompts[0])
        result.request_count += count
        mean_size = fmean(len(prompt.encode()) for prompt in prompts)
        result.token_count += round(count * mean_size / _BYTES_PER_TOKEN)
