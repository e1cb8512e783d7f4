"""`relabel build` and the other commands of a project."""
