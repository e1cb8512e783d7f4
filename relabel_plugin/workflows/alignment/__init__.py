"""The parts of `relabel align`: labelling batches of text in parallel, and the summary."""
