"""Plain torch modules that the tasks share, and the component registry."""

from collections.abc import Callable

transformer_hooks: set[Callable[[], None]] = set()  # called before a transformer first runs
