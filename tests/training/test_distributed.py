import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from allennlp.commands.evaluate import evaluate_from_archive

import relabel_plugin.plugin  # noqa: F401  (for `evaluate_from_archive`)
from relabel_plugin.tasks.task import TASKS
from tests.helpers import (
    RELATION_SAMPLE,
    ROOT,
    TYPING_SAMPLE,
    make_small_config,
    read_jsonl,
    read_metrics,
)

ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback device")


def run_concurrently(*commands):
    processes = [
        subprocess.Popen([sys.executable, "-m", *map(str, command)], cwd=ROOT, env=ENVIRONMENT)
        for command in commands
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0] * len(commands)
    finally:
        for process in processes:
            process.kill()


def read_relabeler_state(run):
    return torch.load(next(run.glob("training_state_*.th")))["callbacks"][0]["relabeler"]


def assert_exact_scores(run, directory, score):
    for split, key in (("dev", "best_validation"), ("test", "test")):
        single = evaluate_from_archive(run, str(directory / f"{split}.jsonl"))
        assert read_metrics(run)[f"{key}_{score}"] == pytest.approx(single[score], abs=1e-4)


@pytest.mark.integration
def test_two_processes_train_every_relabeler_and_task(tmp_path):
    runs = {}
    for task in ("typing", "relations"):
        for relabeler in ("none", "automatic", "soft_label", "posterior"):
            options = {"warmup_epochs": 1} if relabeler == "soft_label" else {}
            config = make_small_config(
                task, relabeler=relabeler, relabeler_options=options, epochs=2
            )
            run = runs[task, relabeler] = tmp_path / f"{task}-{relabeler}"
            run.mkdir()
            (run / "config.json").write_text(json.dumps(config))
    run = runs["ner", "posterior"] = tmp_path / "ner"
    run.mkdir()
    (run / "config.json").write_text(json.dumps(make_small_config("ner", epochs=1)))
    run_concurrently(
        *(["tests.training.distributed_runs", rank, *runs.values()] for rank in (0, 1))
    )

    for (task, relabeler), run in runs.items():
        metric = next(iter(TASKS[task].metric_titles))
        assert_exact_scores(run, ROOT / "fixtures" / task, metric)
        state = read_relabeler_state(run)
        assert len(read_jsonl(run / "label_issues.jsonl")) == len(state["labels"])
        if relabeler != "none":  # every row was seen, whichever process had it
            assert (state["labels"] >= 0).all()
        if relabeler == "automatic":
            assert (state["table.last_step"] > 0).all()


@pytest.mark.integration
def test_relabel_train_spawns_workers(tmp_path, tiny_encoder):
    settings = ["--set", "devices=[-1, -1]", "--set", "epochs=2", "--pretrained", tiny_encoder]
    run_concurrently(["relabel_plugin", "train", "relations", "-s", tmp_path / "run", *settings])
    assert (tmp_path / "run" / "out_worker1.log").exists()
    assert_exact_scores(tmp_path / "run", RELATION_SAMPLE, "auc")


@pytest.mark.integration
def test_two_nodes_reach_identical_state(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    config = make_small_config("bbn_ar", epochs=3)
    config["distributed"] = {"cuda_devices": [-1], "num_nodes": 2, "primary_port": port}
    (tmp_path / "config").write_text(json.dumps(config))
    nodes = [tmp_path / "first", tmp_path / "second"]
    run_concurrently(
        *(
            ["allennlp", "train", tmp_path / "config", "-s", node, "--node-rank", rank]
            for rank, node in enumerate(nodes)
        )
    )
    torch.testing.assert_close(*map(read_relabeler_state, nodes), atol=0, rtol=0)
    assert read_jsonl(nodes[0] / "relabeled.jsonl") == read_jsonl(nodes[1] / "relabeled.jsonl")
    assert_exact_scores(nodes[1], TYPING_SAMPLE, "strict_accuracy")
