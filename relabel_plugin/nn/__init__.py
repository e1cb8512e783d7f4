"""Plain torch modules that the tasks share, and the component registry."""
