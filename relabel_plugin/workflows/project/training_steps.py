"""The steps that train the models. A model is retrained only if its corpus's content changes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from relabel_plugin.errors import InputError
from relabel_plugin.inference.entities import EntityFinder
from relabel_plugin.inference.extractor import batch_documents
from relabel_plugin.io.files import read_json, write_json, write_json_lines
from relabel_plugin.io.records import Record
from relabel_plugin.text.document import Document
from relabel_plugin.workflows.annotation.passages import compute_read_fraction
from relabel_plugin.workflows.project.context import BuildContext
from relabel_plugin.workflows.project.description_examples import add_description_examples
from relabel_plugin.workflows.project.entities import make_facts_record, write_ner_corpus
from relabel_plugin.workflows.project.model_training import train_model
from relabel_plugin.workflows.project.row_usage import Row, TrainingPair, list_rows, withhold_rows
from relabel_plugin.workflows.project.sampling import TrainingSample, select_documents
from relabel_plugin.workflows.project.steps import compute_digest, compute_file_digest


def choose_sample(context: BuildContext, retrain: bool) -> TrainingSample:
    """Unless `retrain` is set, the sample stays for a few changed documents, and for decisions."""
    path, settings = context.project.sample_path, context.config.training
    decisions = context.decisions
    digests = [candidate.digest for candidate in context.candidates]
    revisions = {
        "documents": compute_digest(sorted(digests)),
        "decisions": decisions.compute_digest(),
    }
    change_count = 0
    if path.exists() and not retrain:
        previous = msgspec.convert(read_json(path), TrainingSample)
        change_count = previous.count_changes(digests)
        if change_count <= settings.retrain_fraction * len(previous.corpus):
            revisions = previous.revisions

    def write_sample(staged_path: Path) -> None:
        selected = select_documents(context.candidates, partial(_find_rows, context), settings)
        if len(selected) < len(digests):
            context.notify(f"  Chose {len(selected):,} of {len(digests):,}")
        reviews = decisions.compute_digest("entities"), decisions.compute_digest()
        write_json(staged_path, TrainingSample(revisions, digests, sorted(selected), *reviews))

    inputs = context.matching_inputs | revisions
    inputs["limits"] = [settings.max_documents, settings.max_characters]
    inputs["examples that the table lacks"] = _list_new_examples(context)
    inputs["annotations"] = decisions.compute_proposal_digest()
    context.runner.run_step("Choosing the training documents", inputs, [path], write_sample)
    if change_count and context.runner.locate_output(path) == path:
        context.notify(
            f"Not retraining for {change_count:,} new, changed or removed documents; --retrain does"
        )
    return msgspec.convert(read_json(context.runner.locate_output(path)), TrainingSample)


def train_ner(context: BuildContext, sample: TrainingSample) -> None:
    project, config, runner = context.project, context.config, context.runner

    def write_corpus(corpus_path: Path, arguments_path: Path) -> None:
        documents = context.iter_documents(set(sample.selected))
        write_json(
            arguments_path,
            write_ner_corpus(documents, context.table, config, corpus_path, context.decisions),
        )

    inputs = context.matching_inputs | {"training documents": sample.selected}
    inputs |= {"pretrained": config.pretrained, "decisions": sample.entity_decisions}
    inputs["entity settings"] = config.training.entities
    outputs = [project.ner_corpus_path, project.ner_arguments_path]
    runner.run_step("Labelling entities from the table", inputs, outputs, write_corpus)
    arguments = read_json(runner.locate_output(project.ner_arguments_path))
    if arguments is not None:
        arguments |= config.training.ner
    _train_on_corpus(context, "ner", "Training the NER model", project.ner_corpus_path, arguments)


def train_facts(context: BuildContext, sample: TrainingSample) -> None:
    project, config, schema = context.project, context.config, context.config.schema
    selected, decisions = set(sample.selected), context.decisions

    def iter_pairs() -> Iterator[TrainingPair]:
        results = context.iter_entities(context.iter_documents(selected))
        for document, mentions in context.show_progress(results, len(selected)):
            mentions = decisions.apply_to_entities(document.id, mentions)
            yield _make_record(context, document, mentions), mentions

    def write_corpus(corpus_path: Path, usage_path: Path) -> None:
        usage, records = withhold_rows(
            iter_pairs, decisions.apply_to_training_record, schema, config.training
        )
        usage.latest_decision_time = decisions.latest_time
        if not usage.trained and schema.relations.keys() <= _list_table_labels(context):
            raise InputError(_explain_empty_corpus(context, bool(usage.excluded)))
        records = add_description_examples(records, schema, config.training.min_examples)
        write_json_lines(corpus_path, records)
        write_json(usage_path, usage)

    inputs = context.get_entity_inputs() | {"training documents": sample.selected}
    inputs["decisions"] = sample.all_decisions
    inputs["relations"] = msgspec.to_builtins(schema.relations)
    inputs["withholding"] = [config.training.withheld_fraction, config.training.min_examples]
    outputs = [project.facts_corpus_path, project.row_usage_path]
    context.runner.run_step("Labelling facts from the table", inputs, outputs, write_corpus)
    arguments = None
    if read_json(context.runner.locate_output(project.row_usage_path))["trained"]:
        arguments = {"pretrained": config.pretrained, "language": config.language}
        arguments["schema"] = msgspec.to_builtins(schema.relations)
        arguments |= _describe_partial_labels(context, selected) | config.training.facts
    title = "Training the facts model"
    _train_on_corpus(context, "facts", title, project.facts_corpus_path, arguments)


def _train_on_corpus(
    context: BuildContext, task: str, title: str, corpus: Path, arguments: dict[str, Any] | None
) -> None:
    """If `arguments` is `None`, the run's directory is left without a model."""
    corpus, seed = context.runner.locate_output(corpus), context.config.training.seed

    def write_run(path: Path) -> None:
        if arguments is None:
            context.notify("  Skipped, because there are too few examples")
            path.mkdir(parents=True, exist_ok=True)
        else:
            options = {"seed": seed, **arguments, "train": corpus}
            train_model(task, options, context.device, context.verbose, path)

    inputs = {"corpus": compute_file_digest([corpus]), "settings": arguments, "seed": seed}
    run = context.project.get_runs()[task]
    context.model_digests[task] = context.runner.run_step(title, inputs, [run], write_run)


def _describe_partial_labels(context: BuildContext, selected: set[str]) -> dict[str, Any]:
    """Config arguments for relations that have labels only where a language model has read."""
    relations = sorted(context.config.schema.relations.keys() - _list_table_labels(context))
    if not relations or "relabeler" in context.config.training.facts:
        return {}
    texts = ((str(document.id), document.text) for document in context.iter_documents(selected))
    fraction = round(compute_read_fraction(context.project.annotated_passages_path, texts), 3)
    if fraction == 1:
        return {}
    return {
        "relabeler_options": {"coverage_by_label": dict.fromkeys(relations, fraction)},
        "overrides": {"model.uncalibrated_labels": relations},
    }


def _list_table_labels(context: BuildContext) -> set[str]:
    """The relations and the types that have rows."""
    return set().union(*context.table.facts.values(), *context.table.types.values())


def _list_new_examples(context: BuildContext) -> list[tuple[str, str | None]]:
    """The decisions for relations and types without rows, which only training can use."""
    schema, entries = context.config.schema, context.decisions.log.iter_entries("decision")
    labels = {*schema.relations, *schema.types} - _list_table_labels(context)
    return sorted((e.subject.id, e.decision.label) for e in entries if e.decision.label in labels)


def _make_record(context: BuildContext, document: Document, mentions: list[Record]) -> Record:
    """Without the facts of ignored relations."""
    record = make_facts_record(document.id, document.text, mentions, context.pipeline.fact_index)
    relations = context.pipeline.schema.relations
    return record | {"facts": [fact for fact in record["facts"] if fact[1] in relations]}


def _find_rows(context: BuildContext) -> Iterator[list[Row]]:
    """For each document, by lookup alone."""
    config, schema = context.config, context.config.schema
    options: dict[str, Any] = {"language": config.language, "ignore_case": config.ignore_case}
    finder = EntityFinder(None, context.table, schema, **options)
    documents = context.show_progress(context.iter_documents(), len(context.candidates))
    for batch in batch_documents(documents):
        entities = finder.find_entities([document.text for document in batch])
        for document, mentions in zip(batch, entities, strict=True):
            yield list_rows(mentions, _make_record(context, document, mentions)["facts"], schema)


def _explain_empty_corpus(context: BuildContext, has_excluded_rows: bool) -> str:
    if has_excluded_rows:
        return f"{context.project.config_path}: head_types and tail_types rule out every example"
    return (
        "there is nothing to learn from: no document mentions both the head and the tail of a row. "
        "Check that the table and the documents cover the same things, with the same spelling"
    )
