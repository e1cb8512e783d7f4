"""The parts of `relabel annotate`: prompts, the client, and the items of runs and projects."""
