"""Process-wide settings. Only the command-line entry points apply them.

`allennlp` has no hook but imports: `.allennlp_plugins` and `--include-package` import this module.
"""

import ctypes
import gc
import os
import platform
import sys
from pathlib import Path

from relabel_plugin.nn import transformer_hooks

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def configure_process() -> None:
    gc.set_threshold(5000, 20, 100)  # each full collection traverses torch and the knowledge base
    transformer_hooks.add(_limit_kernel_cache)
    if platform.libc_ver()[0] == "glibc":  # by default each step page-faults its tensors in again
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the maximum
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def import_spacy_without_torch() -> None:
    """For a command without a model. spaCy would import torch, which triples its start-up."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import spacy  # noqa: F401
        finally:
            del sys.modules["torch"]


def _limit_kernel_cache() -> None:
    """A transformer's shapes rarely recur. oneDNN and torch's binding each cache 1,024 kernels."""
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")


if "allennlp" in Path(sys.argv[0]).parts[-2:]:
    configure_process()
