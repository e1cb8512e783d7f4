"""Loading a model archive without executing or importing anything that it names."""

import tarfile
import tempfile
from collections.abc import Iterable
from pickle import UnpicklingError
from typing import Any

import torch
from isal import igzip
from isal.igzip_lib import IsalError

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike
from relabel_plugin.nn.network import Network, parse_network_config
from relabel_plugin.nn.registry import import_plugins
from relabel_plugin.runs.run_directory import RunDirectory, find_archive
from relabel_plugin.tasks.predictor import Predictor
from relabel_plugin.tasks.task import TASKS

_BUFFER_SIZE = 1 << 20
_CORRUPT_ARCHIVE_ERRORS: tuple[Any, ...] = (  # the stub of IsalError is not an exception
    *(tarfile.TarError, IsalError, EOFError, OSError),
    *(ValueError, KeyError, TypeError, AttributeError, RuntimeError),
)


def load(
    path: PathLike, device: str = "cpu", include_package: Iterable[str] = ()
) -> Predictor[Any]:
    """Load a `model.tar.gz`, or the one in a run directory.

    include_package: modules that register components which the model uses.
    """
    archive_path = find_archive(path)
    for task in TASKS.values():
        task.register_components()
    import_plugins(include_package)
    with tempfile.TemporaryDirectory() as directory:
        try:
            with (
                igzip.open(archive_path) as stream,
                tarfile.TarFile(fileobj=stream, copybufsize=_BUFFER_SIZE) as archive,
            ):
                archive.extractall(directory, filter=_filter_member)
            network = _load_network(run := RunDirectory(directory))
            reader_options = _read_label_options(run)
        except UnpicklingError:
            raise InputError(f"{archive_path}: its weights contain non-tensor objects") from None
        except (InputError, *_CORRUPT_ARCHIVE_ERRORS) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{archive_path}: not a usable model archive: {cause}") from None
    try:
        network.to(device)
    except (RuntimeError, AssertionError) as error:  # a CPU build raises the latter for CUDA
        raise InputError(f"cannot use device {device!r}: {str(error).splitlines()[0]}") from None
    task = TASKS[network.TASK_NAME]
    predictor = task.load_predictor_class()(task, network)
    predictor.reader_options = reader_options
    return predictor


def _read_label_options(run: RunDirectory) -> dict[str, Any]:
    """The reader's options that define the labels, as opposed to those that describe one file."""
    config = run.read_config()
    reader = config.get("validation_dataset_reader") or config.get("dataset_reader")
    mapping = reader.get("type_mapping") if isinstance(reader, dict) else None
    return {} if mapping is None else {"type_mapping": mapping}


def _filter_member(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo:
    if not (member.isfile() or member.isdir()):
        raise InputError(f"{member.name} is not a regular file")
    return tarfile.data_filter(member, destination)


def _load_network(run: RunDirectory) -> Network:
    config = run.read_config()["model"]
    config.pop("regularizer", None)  # an AllenNLP object that only training uses
    factory = parse_network_config(config, run)
    with torch.random.fork_rng(devices=[]):  # initialization must not advance the caller's RNG
        network = factory.build(
            classes=run.read_classes(), directory=run.embedder_directory, training_words=None
        )
    network.load_state_dict(torch.load(run.archived_weights_path, "cpu", weights_only=True))
    network.language = run.read_language()
    return network
