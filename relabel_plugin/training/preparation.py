"""The step before the first epoch: fixed features, example embeddings and the label estimate."""

import logging
from pathlib import Path

import torch

from relabel_plugin.io.files import write_json
from relabel_plugin.nn.determinism import use_host_seed
from relabel_plugin.nn.network import Network
from relabel_plugin.relabeling.labels import LabelTable
from relabel_plugin.relabeling.relabeler import ReviewContext
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.tasks.task import TASKS
from relabel_plugin.training.run_data import RunData

logger = logging.getLogger(__name__)


def prepare_corpus(
    network: Network, data: RunData, run: RunDirectory, cache: str | None, round_count: int
) -> None:
    """`network` has its initial weights. What an earlier attempt stored in `run` is reused.

    With a `round_count` of 0 and no decisions, the estimate is left to a review where possible.
    """
    corpus = data.train.corpus
    if not run.has_checkpoint():  # a run that 0.1 began may have ambiguous labels
        na_label = run.read_config()["model"].get("na_label")
        data.reader.parser.check_labels(data.paths["train"], corpus, na_label)
    write_json(run.language_path, corpus.sentences.language)
    network.eval().fit_corpus(corpus)
    is_fine_tuned = network.embedder.is_fine_tuned
    if network.features:
        logger.info("Encoding the text")
        is_shared = cache and network.embedder.compute_digest()
        directory = Path(cache) if cache and is_shared else run.feature_cache_directory
        corpora = [*data.corpora.values(), *network.list_augmented_corpora(corpus)]
        network.features.add_corpora([corpus] if is_fine_tuned else corpora, directory)
    estimator = TASKS[network.TASK_NAME].load_estimator_class()(network, run)
    is_required = round_count or corpus.verified.any() or not estimator.is_deferrable()
    if is_required and not run.noise_model_path.exists():
        logger.info("Estimating the label noise")
        with use_host_seed(torch.initial_seed()):  # a recovered run skips these random draws
            estimator.write_estimate(data.labels, data.train.example_indices, max(round_count, 1))
    data.replace_file_corpus(estimator.add_proposals(data.labels.file_corpus))
    if network.features and is_fine_tuned:
        network.features.clear()
    network.train()


def make_review_context(data: RunData, run: RunDirectory) -> ReviewContext | None:
    classes, decisions = data.get_classes(), data.labels.decisions
    if not (decisions.merged_log or decisions.complete_lines or decisions.annotations):
        return None
    corpus = data.labels.make_unreviewed_corpus(classes, run)
    table = LabelTable(corpus, classes, torch.device("cpu"))
    return ReviewContext(decisions, table, ExampleArrays.from_estimate(corpus, classes, run))
