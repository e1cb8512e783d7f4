"""What `allennlp train` executes: reading the data, training, testing and exporting."""

import glob
import json
import logging
import math
import shutil
from dataclasses import dataclass
from typing import Any, Optional

import numpy as np
import torch
from allennlp.commands.train import TrainModel
from allennlp.common import FromParams, Lazy, Params
from allennlp.common.checks import check_for_gpu
from allennlp.common.util import int_to_device
from allennlp.data import DatasetReader, Vocabulary
from allennlp.models import Model
from allennlp.nn.parallel import DdpAccelerator
from allennlp.training import Trainer
from more_itertools import always_iterable

from relabel_plugin.corpus.base import UNASSIGNED_LABEL
from relabel_plugin.errors import InputError, check_range
from relabel_plugin.io.files import write_json, write_json_lines
from relabel_plugin.nn.determinism import use_deterministic_algorithms
from relabel_plugin.nn.registry import Factory
from relabel_plugin.relabeling.export import Corrections
from relabel_plugin.relabeling.relabeler import Relabeler
from relabel_plugin.runs.example_arrays import ExampleArrays
from relabel_plugin.runs.run_directory import CHANGE_PREFIX, TEST_PREFIX, RunDirectory
from relabel_plugin.runs.settings import ErrorModelSettings, TrainingSettings
from relabel_plugin.runs.stored_corpus import save_corpus
from relabel_plugin.tasks.task import find_config_task
from relabel_plugin.training.configuration import (
    check_config,
    find_relabeler_config,
    resolve_config,
    store_resolved_config,
)
from relabel_plugin.training.console import exit_on_input_error
from relabel_plugin.training.distributed import run_primary_first
from relabel_plugin.training.loader import BatchLoader
from relabel_plugin.training.optimization import replace_plateau_scheduler
from relabel_plugin.training.preparation import (
    make_review_context,
    prepare_corpus,
)
from relabel_plugin.training.run_data import RunData, use_text_rules
from relabel_plugin.training.trainer import RelabelTrainer
from relabel_plugin.version import __version__


@dataclass
class LoaderSettings(FromParams):
    """A config's `data_loader` or `validation_data_loader`. Only training data is shuffled."""

    batch_size: Optional[int] = None  # by default it follows from `TrainingSettings`
    shuffle: bool = True
    type: str = "relabel"

    def __post_init__(self) -> None:
        check_range("batch_size", self.batch_size, 1)


@TrainModel.register("relabel", constructor="from_partial_objects")
class TrainingRun(TrainModel):
    """Registered as "relabel", the top-level `type` of a config."""

    def __init__(self, directory: RunDirectory, trainer: RelabelTrainer, data: RunData) -> None:
        super().__init__(str(directory), trainer.model, trainer)
        self.directory = directory
        self.data = data

    @classmethod
    def from_params(cls, params: Params, **kwargs: Any) -> "TrainingRun":
        directory = RunDirectory(kwargs["serialization_dir"])
        with exit_on_input_error(), use_text_rules(directory):
            check_config(resolve_config(directory.read_config()))
            config = resolve_config(params.as_dict(quiet=True))
            config["trainer"] = replace_plateau_scheduler(config["trainer"])
            return super().from_params(Params(config), **kwargs)

    @classmethod
    def from_partial_objects(
        cls,
        serialization_dir: str,
        local_rank: int,
        dataset_reader: DatasetReader,
        train_data_path: str,
        model: Lazy[Model],
        data_loader: LoaderSettings,
        trainer: Lazy[Trainer],
        validation_dataset_reader: Optional[DatasetReader] = None,
        validation_data_path: Optional[str] = None,
        validation_data_loader: Optional[LoaderSettings] = None,
        test_data_path: Optional[str] = None,
        evaluate_on_test: bool = True,
        verified_path: Any = None,
        dev_share: float = 0.1,
        remove_clean: float = 0.0,
        ancestor_classes: bool = False,
        feature_cache: Optional[str] = None,
        settings: Any = None,
        sample: Optional[dict[str, str]] = None,
        vocabulary: Optional[dict[str, Any]] = None,  # AllenNLP's distributed launcher sets it
        ddp_accelerator: Optional[DdpAccelerator] = None,
    ) -> "TrainingRun":
        directory, is_primary = RunDirectory(serialization_dir), local_rank == 0
        paths = {"train": train_data_path, "dev": validation_data_path}
        paths["test"] = test_data_path if evaluate_on_test else None
        check_range("dev_share", dev_share, 0, 0.5)
        check_range("remove_clean", remove_clean, 0, 1)
        if glob.has_magic(str(directory)):  # AllenNLP would omit the embedder from the archive
            raise InputError(f"{directory}: the run directory's path must not contain [, ? or *")
        config = resolve_config(directory.read_config())
        relabeler = Factory.from_config(Relabeler, find_relabeler_config(config), "relabeler")
        round_count = relabeler.build().ESTIMATION_ROUND_COUNT
        settings = _resolve_settings(config, directory)
        readers = dataset_reader, validation_dataset_reader or dataset_reader
        review_paths = list(always_iterable(verified_path))
        stored_classes = directory.read_classes() if directory.has_checkpoint() else None
        data = RunData.from_files(
            *readers, paths, dev_share, review_paths, stored_classes, settings["training"]
        )
        data.remove_clean_examples(remove_clean)
        data.has_ancestor_classes = ancestor_classes

        vocab = Vocabulary()
        vocab.add_tokens_to_namespace(data.get_classes(), "labels")
        with run_primary_first(is_primary):  # the other processes load the stored word vectors
            if is_primary:
                data.check_digests(directory)
                write_json(directory.settings_path, settings)
                data.write_skipped_rows(directory)
                vocab.save_to_files(str(directory.vocabulary_directory))
            words = data.count_training_words()
            network = model.construct(
                vocab=vocab, serialization_dir=serialization_dir, training_words=words
            )
            if not directory.network_config_path.exists():
                network_config = {"version": __version__, "model": network.resolved_config}
                write_json(directory.network_config_path, network_config)
            network.to(_select_device(config, local_rank))
            with use_deterministic_algorithms(network.device):
                prepare_corpus(network, data, directory, feature_cache, round_count)

        batch_size, epoch_count = _choose_schedule(
            len(data.train.example_indices), settings["training"]
        )
        batch_size = data_loader.batch_size or batch_size
        train_loader = BatchLoader(data.train, batch_size, data_loader.shuffle, is_training=True)
        train_loader.group_ids = network.get_batch_group_ids(data.train)
        train_loader.counts_groups = network.COUNTS_BATCH_IN_GROUPS
        train_loader.index_with(vocab)
        dev_loader = None
        if data.dev is not None:
            size = (validation_data_loader or LoaderSettings()).batch_size
            size = size or max(batch_size, network.INFERENCE_BATCH_SIZE)
            dev_loader = BatchLoader(data.dev, size)
            dev_loader.index_with(vocab)
        defaults = {}
        if config["trainer"].get("num_epochs") is None:
            defaults["num_epochs"] = network.choose_epoch_count(data.train) or epoch_count
        if "run_confidence_checks" not in config["trainer"]:
            defaults["run_confidence_checks"] = False  # they reject NFETC's bias before batch norm
        relabel_trainer = trainer.construct(
            **defaults,
            serialization_dir=serialization_dir,
            model=network,
            data_loader=train_loader,
            validation_data_loader=dev_loader,
            local_rank=local_rank,
            ddp_accelerator=ddp_accelerator,
        )
        relabel_trainer.relabel_callback.review = make_review_context(data, directory)
        return cls(directory, relabel_trainer, data)

    @exit_on_input_error()
    def run(self) -> dict[str, Any]:
        return super().run()

    @exit_on_input_error()
    def finish(self, metrics: dict[str, Any]) -> None:
        """Test and export with the best epoch's weights, in one process per node."""
        with use_deterministic_algorithms(self.model.device):
            self._write_results(metrics)

    def _write_results(self, metrics: dict[str, Any]) -> None:
        metrics |= self.data.get_metrics()
        metrics["phases"] = self.trainer.relabel_callback.relabeler.PHASES
        with use_text_rules(self.directory):
            metrics |= {CHANGE_PREFIX + name: n for name, n in self._export_labels().items()}
        class_metrics = []
        if (split := self.data.test or self.data.dev) is not None:
            outputs = (scorer := self.model.task_scorer).predict_outputs(split)
            class_metrics = scorer.compute_class_metrics(split, outputs)
            if split is self.data.test:
                test_metrics = scorer.evaluate_test_split(split, outputs, self.directory)
                metrics |= {TEST_PREFIX + name: value for name, value in test_metrics.items()}
        shutil.rmtree(self.directory.feature_cache_directory, ignore_errors=True)
        store_resolved_config(self.directory)
        write_json(self.directory.class_scores_path, class_metrics)
        write_json(self.directory.metrics_path, metrics)
        logging.getLogger("allennlp").info("Metrics: %s", json.dumps(metrics, indent=2))

    def _export_labels(self) -> dict[str, int]:
        """Returns the number of changes of each type."""
        corpus, run = self.data.train.corpus, self.directory
        callback = self.trainer.relabel_callback
        file_corpus, decisions = self.data.labels.file_corpus, self.data.labels.decisions
        predictions = self.model.predict_in_batches(corpus, np.arange(len(corpus)))
        corrections = Corrections.from_predictions(
            file_corpus, decisions.labels, predictions, callback.relabeler, callback.best_snapshot
        )
        write_json_lines(run.label_issues_path, corrections.iter_label_issues())
        records = self.data.reader.parser.correct_records(
            corrections.make_new_labels(), self.data.read_training_records()
        )
        write_json_lines(run.relabeled_path, records)
        unreviewed_labels = corrections.get_unreviewed_labels()
        review = callback.review
        arrays = (
            review.arrays
            if review
            else ExampleArrays.from_estimate(corpus, self.model.classes, run)
        )
        arrays.labels[:] = np.where(
            unreviewed_labels == UNASSIGNED_LABEL, arrays.labels, unreviewed_labels
        )
        arrays.save(run.examples_directory)
        save_corpus(file_corpus, run.corpus_directory)
        self.data.labels.write_review(run)
        return corrections.count_changes()


def _select_device(config: dict[str, Any], local_rank: int) -> torch.device:
    """The device that the trainer will use. AllenNLP defaults to the first GPU."""
    devices = (config.get("distributed") or {}).get("cuda_devices")
    device = devices[local_rank] if devices else config["trainer"].get("cuda_device")
    if device is None:
        device = 0 if torch.cuda.is_available() else -1
    check_for_gpu(device)
    return int_to_device(device)


def _resolve_settings(config: dict[str, Any], run: RunDirectory) -> dict[str, Any]:
    """By key: the run's stored settings, else those of the config, else the defaults."""
    estimator_class = find_config_task(config).load_estimator_class()
    classes = {"training": TrainingSettings, "error_model": ErrorModelSettings}
    classes["estimator"] = estimator_class.SETTINGS_CLASS
    if run.settings_path.exists():
        return {key: run.read_settings(key, classes[key]) for key in classes}
    if not isinstance(values := config.get("settings") or {}, dict) or values.keys() - classes:
        raise InputError(f"settings must be an object with keys from {', '.join(classes)}")
    return {
        key: Factory.from_config(classes[key], values.get(key, {}), f"settings.{key}").build()
        for key in classes
    }


def _choose_schedule(example_count: int, settings: TrainingSettings) -> tuple[int, int]:
    """The default batch size and epoch count."""
    size = 2 ** round(math.log2(example_count / settings.epoch_steps))
    count = round(settings.total_size / example_count)
    return (
        min(max(size, settings.min_batch_size), settings.max_batch_size),
        min(max(count, settings.min_epochs), settings.max_epochs),
    )
