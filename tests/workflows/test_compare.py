import json

import pytest

from tests.helpers import TYPING_SAMPLE, read_jsonl, read_metrics, run_cli, write_jsonl

pytestmark = pytest.mark.integration


def test_compare_resumes_and_prints_mean_and_deviation(tmp_path, capsys):
    command = ["compare", "relations", "-s", tmp_path, "--set", "epochs=1", "--seeds", 1, 2]
    command += ["--relabelers", "none"]
    _, table, _ = run_cli(capsys, *command)
    first, second = (
        100 * read_metrics(tmp_path / "none" / f"seed-{n}")["test_auc"] for n in (1, 2)
    )
    assert f"{(first + second) / 2:.1f} ± {abs(first - second) / 2**0.5:.1f}" in table

    archive = tmp_path / "none" / "seed-2" / "model.tar.gz"
    archive.write_bytes(archive.read_bytes()[:999])
    _, again, err = run_cli(capsys, *command)
    assert again == table
    assert ("Run 1 of 2" in err, "Run 2 of 2" in err) == (False, True)
    assert "was run with other settings" in run_cli(capsys, *command, "--set", "epochs=2")[2]


def test_compare_runs_ablations_and_removes_clean_examples(tmp_path, capsys):
    records = read_jsonl(TYPING_SAMPLE / "train.jsonl")[:60]
    files = [
        "--train",
        write_jsonl(tmp_path / "f", records),
        "--truth",
        TYPING_SAMPLE / "train_true.jsonl",
    ]
    command = ["compare", "typing", "-s", tmp_path, *files, "--set", "epochs=2", "--seeds", 1]
    command += ["--pretrained", "none"]
    assert run_cli(capsys, *command, "--ablations")[0] == 0
    results = json.loads((tmp_path / "comparison.json").read_text())
    assert len(results) == 7
    assert results["random-table"][0]["moved"] > 0.5 > results["automatic"][0]["moved"]
    losses = {read_metrics(tmp_path / name / "seed-1", 0)["training_loss"] for name in results}
    assert len(losses) == 7

    run_cli(capsys, *command, "--relabelers", "none", "--remove-clean", 0.5)
    complete, halved = (
        read_metrics(tmp_path / name / "seed-1") for name in ("none", "none-50pct-removed")
    )
    clean = sum(
        len(i["given"]) == 1 for i in read_jsonl(tmp_path / "none/seed-1/label_issues.jsonl")
    )
    assert complete["training_examples"] - halved["training_examples"] == round(clean / 2)

    write_jsonl(tmp_path / "f", records[1:])
    assert "f has changed since" in run_cli(capsys, *command, "--relabelers", "none")[2]


def test_compare_simulates_a_review(tmp_path, capsys):
    command = ["compare", "typing", "-s", tmp_path, "--set", "epochs=2", "--seeds", 1]
    command += ["--relabelers", "posterior", "--decisions", 60]
    assert "requires truth" in run_cli(capsys, *command)[2]
    _, table, _ = run_cli(capsys, *command, "--truth", TYPING_SAMPLE / "train_true.jsonl")
    [scores] = json.loads((tmp_path / "comparison.json").read_text())["posterior"]
    [curves] = json.loads((tmp_path / "review_simulation.json").read_text())["posterior"]
    before, *_, after = curves["error_counts"]["error_model"]
    assert before == round((1 - scores["right_after"]) * curves["example_count"])
    assert after < before
    assert f"{100 * after / curves['example_count']:.1f}" in table.split("60 simulated")[1]
    assert (tmp_path / "posterior" / "review_simulation.png").read_bytes()[1:4] == b"PNG"
