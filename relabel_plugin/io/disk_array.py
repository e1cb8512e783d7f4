"""Arrays in .npy files, for data that need not fit in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relabel_plugin.io.files import write_atomically


@dataclass(frozen=True)
class DiskArray:
    """A float16 matrix. The file is mapped for each read, so its pages do not stay resident."""

    path: Path

    @classmethod
    def from_chunks(
        cls, path: Path, shape: tuple[int, ...], chunks: Iterable[np.ndarray]
    ) -> "DiskArray":
        """`chunks` are consecutive rows."""
        with write_atomically(path) as stream:
            header = {"descr": "<f2", "fortran_order": False, "shape": tuple(shape)}
            np.lib.format.write_array_header_1_0(stream, header)
            stream.writelines(chunk.astype("<f2").tobytes() for chunk in chunks)
        return cls(path)

    def __getitem__(self, indices: Any) -> np.ndarray:
        return np.array(np.load(self.path, "r")[indices])
