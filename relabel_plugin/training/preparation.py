"""The step before the first epoch: fixed features, example embeddings and the label estimate."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from relabel_plugin.corpus.arrays import encode_label_sets
from relabel_plugin.corpus.base import UNASSIGNED_LABEL, Corpus
from relabel_plugin.io.files import write_json
from relabel_plugin.nn.determinism import use_host_seed
from relabel_plugin.nn.network import Network
from relabel_plugin.relabeling.labels import LabelTable
from relabel_plugin.relabeling.relabeler import ReviewContext
from relabel_plugin.relabeling.run_estimate import (
    can_estimate_from_archive,
    open_example_features,
    write_label_estimate,
)
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.training.run_data import RunData

logger = logging.getLogger(__name__)


def prepare_corpus(network: Network, data: RunData, run: RunDirectory, cache: str | None) -> None:
    """Encode the text for a network with fixed features, and add the examples that it proposes."""
    corpus = data.train.corpus
    if not run.has_checkpoint():  # a run that 0.1 began may have ambiguous labels
        na_label = run.read_config()["model"].get("na_label")
        data.reader.parser.check_labels(data.paths["train"], corpus, na_label)
    write_json(run.language_path, corpus.sentences.language)
    if argument_types := getattr(corpus, "argument_types", None):
        write_json(run.argument_types_path, argument_types)
    network.eval()
    if (extractor := getattr(network, "features", None)) is not None:
        logger.info("Encoding the text")
        is_shared = cache and network.embedder.compute_digest()
        cache_directory = Path(cache) if cache and is_shared else run.feature_cache_directory
        extractor.build_caches([corpus, *data.corpora.values()], cache_directory)
    if corpus.OUTSIDE_LABEL is not None:
        with use_host_seed(torch.initial_seed()):  # a recovered run skips these random draws
            network.estimate_labels(data.verification.make_original_corpus(), run)
        data.replace_file_corpus(network.add_proposals(data.verification.file_corpus, run))
    network.train()


def prepare_examples(network: Network, data: RunData, run: RunDirectory, round_count: int) -> None:
    """`network` has its initial weights. What an earlier attempt stored in `run` is reused.

    With a `round_count` of 0 and no decisions, the estimate is left to a review where possible.
    """
    corpus, classes = data.train.corpus, network.classes
    is_required = round_count or corpus.verified.any() or not can_estimate_from_archive(network)
    if run.noise_model_path.exists() or not is_required:
        return
    network.eval()
    with open_example_features(network, corpus, run) as get_features:
        corpus = data.verification.make_unreviewed_corpus(classes, run)
        indices = np.asarray(data.train.example_indices)
        with use_host_seed(torch.initial_seed()):  # a recovered run skips these random draws
            write_label_estimate(corpus, classes, get_features, indices, max(round_count, 1), run)
    network.train()


def load_example_arrays(corpus: Corpus, classes: list[str], run: RunDirectory) -> ExampleArrays:
    """What `prepare_examples` stored, with each example's first candidate as its label."""
    label_sets = encode_label_sets(corpus.label_sets, classes)
    first_candidates = np.where(label_sets.any(1), label_sets.argmax(1), UNASSIGNED_LABEL)
    return ExampleArrays(
        classes=classes,
        label_sets=label_sets,
        candidate_set_ids=corpus.candidate_set_ids,
        known_set_ids=corpus.known_set_ids,
        labels=first_candidates[corpus.candidate_set_ids],
        pred_probs=_load_estimate_array(run.pred_probs_path),
        posterior=_load_estimate_array(run.posterior_path),
        embeddings=_load_estimate_array(run.embeddings_path),
        link_ids=corpus.get_link_ids(),
        ranges=corpus.get_exclusive_ranges(),
    )


def make_review_context(data: RunData, run: RunDirectory) -> ReviewContext | None:
    classes, decisions = data.get_classes(), data.verification.decisions
    if not (decisions.merged_log or decisions.complete_lines or decisions.annotations):
        return None
    corpus = data.verification.make_unreviewed_corpus(classes, run)
    table = LabelTable(corpus, classes, torch.device("cpu"))
    return ReviewContext(decisions, table, load_example_arrays(corpus, classes, run))


def _load_estimate_array(path: Path) -> Any:
    return np.load(path, "r") if path.exists() else None
