"""The review items of a run, as requests."""

from functools import partial

import numpy as np

from relabel_plugin.errors import InputError
from relabel_plugin.kb.schema import Schema
from relabel_plugin.review.annotation_queue import AnnotationQueue
from relabel_plugin.review.features import FeatureReader
from relabel_plugin.runs.decisions import check_label
from relabel_plugin.runs.review_file import Decision
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.workflows.annotation import prompts
from relabel_plugin.workflows.annotation.requests import Annotator, Request
from relabel_plugin.workflows.review.run_examples import load_run_examples
from relabel_plugin.workflows.review.store import DecisionStore

_MAX_SENTENCE_COUNT = 6  # of a bag
_MAX_EXAMPLE_POOL_SIZE = 2048  # of the latest decisions


class RunSource:
    """The prompt shows no label of the run, so that an answer is independent evidence."""

    def __init__(self, run: RunDirectory, model: str, schema: Schema) -> None:
        self._corpus, self._arrays = corpus, arrays = load_run_examples(run)
        self._store = DecisionStore(corpus, run.review_path)
        self._queue, self._reader = AnnotationQueue(arrays), FeatureReader(arrays)
        name = run.read_config()["model"].get("na_label")
        negative = corpus.find_negative_label(arrays.classes, name)
        if len(corpus.SPAN_NAMES) == 2:
            kind, descriptions = "relation", prompts.describe_relations(schema)
        else:
            descriptions = prompts.describe_types(schema)
            kind = "entity" if negative else "typing"
        try:
            for label in descriptions:
                check_label(label, corpus.list_permitted_labels())
        except InputError as error:
            raise InputError(f"schema: {error}") from None
        labels = {label: descriptions.get(label, "") for label in arrays.classes}
        self._instructions = prompts.make_instructions(kind, {"Labels": labels}, negative)
        self._annotator = Annotator(model, prompts.compute_digest(self._instructions))
        self._requested: set[int] = set()

    def count_answered(self) -> int:
        return len(self._read_logs()[0])

    def count_unanswered(self) -> int:
        annotations, decisions = self._read_logs()
        return len(self._corpus) - len(annotations.keys() | decisions.keys())

    def make_requests(self, count: int) -> list[Request]:
        annotations, decisions = self._read_logs()
        origins = self._queue.select_examples(count, annotations, decisions, self._requested)
        self._requested.update(origins)
        indices = np.array(list(origins), np.int64)
        decided = np.array(list(decisions), np.int64)[-_MAX_EXAMPLE_POOL_SIZE:]
        queries, keys = (
            self._reader.read_kernel_features(x).embeddings for x in (indices, decided)
        )
        is_permitted = np.isfinite(self._reader.read_prior_logits(indices))
        requests = []
        for row, (index, origin) in enumerate(origins.items()):
            similar = decided[np.argsort(-keys @ queries[row], kind="stable")]
            examples = [
                (self._format_question(i, prompts.EXAMPLE_LENGTH), str(decisions[i].label))
                for i in similar[similar != index][: prompts.MAX_EXAMPLE_COUNT].tolist()
            ]
            question = self._format_question(index, prompts.ITEM_LENGTH)
            labels = [self._arrays.classes[x] for x in np.flatnonzero(is_permitted[row])]
            prompt = prompts.make_label_prompt(self._instructions, examples, question, labels)
            write_annotation = partial(self._write_annotation, index)
            requests.append(self._annotator.make_label_request(prompt, origin, write_annotation))
        return requests

    def _read_logs(self) -> tuple[dict[int, Decision], dict[int, Decision]]:
        """This annotator's annotations, and people's decisions, on the run's own examples."""
        with self._store.lock():
            stored, count = self._store.decisions, len(self._corpus)
        is_author, classes = self._annotator.is_author, set(self._arrays.classes)
        return (
            {i: a for i, a in stored.annotations.items() if i < count and is_author(a)},
            {i: d for i, d in stored.merged_log.items() if i < count and d.label in classes},
        )

    def _format_question(self, index: int, max_length: int) -> str:
        sentences, names = self._corpus.serialize_sentences(index), self._corpus.SPAN_NAMES
        text, spans = sentences[0]["text"], sentences[0]["spans"]
        lines = [
            prompts.format_text(
                sentence["text"],
                [(i, j, name) for (i, j), name in zip(sentence["spans"], names, strict=True)],
                max_length // min(len(sentences), _MAX_SENTENCE_COUNT),
            )
            for sentence in sentences[:_MAX_SENTENCE_COUNT]
        ]
        lines += map(prompts.format_element, names, (text[start:end] for start, end in spans))
        return "\n".join(lines)

    def _write_annotation(self, index: int, annotation: Decision) -> None:
        with self._store.lock():
            self._store.write_annotations({index: annotation})
