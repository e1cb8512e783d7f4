import json
import os
import subprocess
import sys

import pytest
import torch

from relabel_plugin.errors import InputError
from relabel_plugin.runs.run_directory import RunDirectory
from relabel_plugin.training.callbacks import RelabelCallback
from tests.helpers import (
    ROOT,
    TYPING_SAMPLE,
    make_small_config,
    read_jsonl,
    read_metrics,
    train_small,
    write_jsonl,
)

pytestmark = pytest.mark.integration


def read_run_outputs(run):
    metrics = {
        k: v for k, v in read_metrics(run).items() if "memory" not in k and "duration" not in k
    }
    return metrics, *(
        (run / name).read_text() for name in ("relabeled.jsonl", "label_issues.jsonl")
    )


@pytest.mark.parametrize(
    ("name", "steps_per_epoch"),
    [("bbn_ar", 41), ("nyt_att_soft", 26), ("typing", 41), ("relations", 26), ("ner", 40)],
)
def test_killed_run_equals_uninterrupted_run(tmp_path, tiny_encoder, name, steps_per_epoch):
    config = make_small_config(
        name, epochs=6, pretrained=tiny_encoder if name == "relations" else "none"
    )
    config["trainer"]["checkpointer"]["save_every_num_batches"] = 13
    (tmp_path / "config").write_text(json.dumps(config))
    steps = [f"step:{round(epochs * steps_per_epoch)}" for epochs in (0.1, 1.4, 2, 2.05, 3.9, 5.5)]
    kill_points = [*steps[:2], "training_state:2", "model_state:1", *steps[2:]]
    if name == "typing":  # its averaged weights are saved on their selected
        kill_points.insert(1, "best:1")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    runs = [
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "tests.training.killed_run",
                tmp_path / "config",
                tmp_path / run,
                *kills,
            ],
            cwd=ROOT,
            env=environment,
        )
        for run, kills in (("complete", []), ("killed", kill_points))
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert read_run_outputs(tmp_path / "killed") == read_run_outputs(tmp_path / "complete")
    weights = [torch.load(tmp_path / run / "best.th") for run in ("killed", "complete")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_recovery_after_early_stop_trains_no_further(tmp_path):
    settings = {"overrides": {"trainer.validation_metric": "+loss"}, "patience": 1}
    before = read_run_outputs(train_small("nyt_att", tmp_path / "run", **settings))
    assert before[0]["epoch"] == 1
    assert (
        read_run_outputs(train_small("nyt_att", tmp_path / "run", recover=True, **settings))
        == before
    )


def test_recovery_rejects_changed_data_and_preserves_run(tmp_path):
    records = read_jsonl(TYPING_SAMPLE / "train.jsonl")[:100]
    settings = {"train": write_jsonl(tmp_path / "f", records), "epochs": 1}
    run = train_small("typing", tmp_path / "run", **settings)
    with pytest.raises(InputError, match="is not empty"):
        train_small("typing", run, **settings)
    records[50]["mentions"][0]["labels"] = records[0]["mentions"][0]["labels"] + ["/other"]
    write_jsonl(tmp_path / "f", records)
    with pytest.raises(InputError, match="f: the data has changed"):
        train_small("typing", run, recover=True, **settings)
    assert RunDirectory(run).is_finished()


def test_keyboard_interrupt_leaves_no_final_outputs(tmp_path, monkeypatch):
    def raise_interrupt(self, trainer, *args, **kwargs):
        if trainer._epochs_completed == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(RelabelCallback, "on_epoch", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_small("nyt_att", tmp_path / "run")
    left = {path.name for path in (tmp_path / "run").iterdir()}
    assert "best.th" in left
    assert not left & {"model.tar.gz", "metrics.json", "relabeled.jsonl", "label_issues.jsonl"}
