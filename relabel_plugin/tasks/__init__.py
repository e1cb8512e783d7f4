"""The tasks, without AllenNLP. `task.py` lists them, and no task imports another."""
