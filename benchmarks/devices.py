"""A GPU against the same machine's CPU: `python benchmarks/devices.py DATA ENCODER`.

DATA is as for quality.py, with ner/bc5cdr. ENCODER is a Hugging Face model's name or directory.
"""

import argparse
import tempfile
from pathlib import Path

from common import VECTORS, measure_time, print_row, read_epoch_seconds, train_quietly

import relabel_plugin

CORPORA = {
    "typing": "typing/bbn",
    "relations": "relations/gids",
    "ner": "ner/bc5cdr",
    "bbn_ar": "typing/bbn",
    "nyt_att": "relations/gids",
}


def measure_device(config, files, device_index, **settings):
    """Seconds for a whole run of 3 epochs, for one epoch, and for predicting the test file."""
    seconds = {}
    with tempfile.TemporaryDirectory() as directory:
        with measure_time(seconds, "run"):
            settings |= {"train": files / "train.jsonl.gz", "devices": [device_index]}
            run = train_quietly(config, Path(directory), epochs=3, **settings)
        seconds["epoch"] = read_epoch_seconds(run)
        model = relabel_plugin.load(run, "cpu" if device_index < 0 else f"cuda:{device_index}")
        with measure_time(seconds, "predict"):
            list(model.predict_file(files / "test.jsonl.gz"))
    return seconds.values()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("encoder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:  # for the imports and CUDA's start-up
        train_quietly("typing", Path(directory), epochs=1, pretrained=options.encoder)
    for config, name in CORPORA.items():
        is_paper = "_" in config
        embedder = (
            {"vectors": options.data / VECTORS} if is_paper else {"pretrained": options.encoder}
        )
        for device_index in (0, -1):
            seconds = measure_device(config, options.data / name, device_index, **embedder)
            print_row(config, name, "CPU" if device_index < 0 else "GPU", *seconds)


if __name__ == "__main__":
    main()
