"""`relabel serve`: models behind HTTP."""
