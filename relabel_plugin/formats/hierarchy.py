"""Types as paths: /person is an ancestor of /person/artist. A path starts with a slash.

Any other label, such as a URI or "TV/Radio", is flat.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray


def get_ancestors(label: str) -> list[str]:
    """The proper ancestors, root first, by whole segments: /art is not an ancestor of /artist."""
    if not label.startswith("/"):
        return []
    return [label[:end] for end in range(1, len(label)) if label[end] == "/"]


def add_ancestors(labels: Iterable[str]) -> set[str]:
    return {node for label in labels for node in (*get_ancestors(label), label)}


def select_terminal_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """The sorted labels that are not an ancestor of another of `labels`."""
    labels = set(labels)
    return tuple(sorted(labels.difference(*map(get_ancestors, labels))))


def build_hierarchy_matrix(classes: Sequence[str], weight: float) -> NDArray[np.float32]:
    """R of the hierarchical loss: `p @ R` adds to each type `weight` times its ancestors' mass."""
    indices = {label: index for index, label in enumerate(classes)}
    matrix = np.eye(len(classes), dtype=np.float32)
    for label, index in indices.items():
        matrix[[indices[node] for node in get_ancestors(label) if node in indices], index] = weight
    return matrix
