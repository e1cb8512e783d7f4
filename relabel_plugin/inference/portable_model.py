"""A model that can be pickled: its archive travels, and each process loads its own network."""

import os
import tempfile
from collections.abc import Iterable
from typing import Any

from relabel_plugin.errors import InputError
from relabel_plugin.io.files import PathLike
from relabel_plugin.runs.run_directory import RunDirectory, find_archive


class PortableModel:
    """`description` names the model's origin in the error for an archive of another task.

    If `device` is `None`, each process uses a GPU if it has one.
    """

    def __init__(
        self,
        archive: bytes,
        task_name: str,
        description: str,
        device: str | None = "cpu",
        include_package: Iterable[str] = (),
    ) -> None:
        self._archive, self._task_name, self._description = archive, task_name, description
        self._device, self._include_package = device, tuple(include_package)
        self._predictor: Any = None
        self._process_id = os.getpid()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predictor": None, "_process_id": None}

    @classmethod
    def from_path(cls, path: PathLike, task_name: str, *arguments: Any) -> "PortableModel":
        """Loads the network at once, so that errors name `path`."""
        self = cls(find_archive(path).read_bytes(), task_name, *arguments)
        self._load_predictor(path)
        return self

    def get_predictor(self) -> Any:
        if self._process_id not in (None, os.getpid()):
            import torch

            torch.set_num_threads(1)  # OpenMP's thread pool deadlocks after a fork
        self._process_id = os.getpid()
        if self._predictor is None:
            with tempfile.TemporaryDirectory() as directory:
                RunDirectory(directory).archive_path.write_bytes(self._archive)
                self._load_predictor(directory)
        return self._predictor

    def _load_predictor(self, path: PathLike) -> None:
        import torch

        from relabel_plugin.inference.archive import load

        device = self._device or ("cuda" if torch.cuda.is_available() else "cpu")
        predictor = load(path, device, self._include_package)
        if predictor.task.name != self._task_name:
            raise InputError(
                f"{self._description} requires a model for task {self._task_name!r}, "
                f"but its model is for task {predictor.task.name!r}"
            )
        self._predictor = predictor
