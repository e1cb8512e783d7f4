"""Runs the `bash` and `python` blocks of the README and the docs unchanged."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pyarrow.parquet
import pytest

from relabel_plugin.runs.project_config import parse_config
from tests.helpers import (
    NER_SAMPLE,
    PROJECT_SAMPLE,
    ROOT,
    TYPING_SAMPLE,
    read_gold_labels,
    read_jsonl,
    read_metrics,
)


def extract_code_blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_code(tmp_path):
    for name in ("fixtures", "training_configs"):
        (tmp_path / name).symlink_to(ROOT / name)
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    interpreters = {"bash": ["bash", "-e", "-c"], "python": [sys.executable, "-c"]}

    def run_blocks(language, blocks, expected_status=0):
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": search_path}, "text": True}
        command = [*interpreters[language], "\n".join(blocks)]
        process = subprocess.run(command, capture_output=True, **options)
        assert process.returncode == expected_status, process.stderr
        return process.stderr if expected_status else process.stdout

    return run_blocks


@pytest.mark.integration
def test_tutorial_exports_new_facts_at_requested_precision(tmp_path, run_code):
    blocks = extract_code_blocks("docs/tutorial.md", "bash")
    [readme_block] = extract_code_blocks("README.md", "bash")
    assert readme_block.replace("out/mine", "out/tutorial/project") == blocks[0]
    run_code("bash", blocks)
    true_facts = {
        (head, relation, tail)
        for record in read_jsonl(PROJECT_SAMPLE / "documents_true.jsonl")
        for h, relation, t in record["facts"]
        for head, tail in [(h, t), (t, h)][: 1 + (relation == "spouse")]
    }
    text = (tmp_path / "out/tutorial/new_facts.csv").read_text(encoding="utf-8-sig")
    rows = [row for row in csv.DictReader(text.splitlines()) if row["new"] == "true"]
    new_facts = {(row["head"], row["relation"], row["tail"]) for row in rows}
    assert len(new_facts & true_facts) >= max(80, 0.9 * len(new_facts))
    assert any(record["relations"] for record in read_jsonl(tmp_path / "out/tutorial/next.jsonl"))


@pytest.mark.integration
def test_single_task_and_python_examples_run(tmp_path, run_code):
    output = run_code("bash", extract_code_blocks("docs/single_tasks.md", "bash"))
    assert '"relation":"born_in"' in output
    gold_labels = read_gold_labels(TYPING_SAMPLE)
    records = read_jsonl(tmp_path / "out/tutorial/second/relabeled.jsonl")
    verified = [m for record in records for m in record["mentions"] if m.get("verified")]
    gold_ids = [re.sub(r"^(\d+)-1-", r"train-\1-", m["id"]) for m in verified]
    is_correct = [
        m["labels"][-1] in gold_labels[i] for m, i in zip(verified, gold_ids, strict=True)
    ]
    assert (len(verified), all(is_correct)) == (40, True)
    output = run_code("python", extract_code_blocks("docs/python.md", "python"))
    assert output.startswith("/location/city")
    assert "Ada Quill born_in Oakwick" in output


@pytest.mark.integration
def test_extension_examples_run(tmp_path, run_code):
    page = "docs/extending.md"
    for name, code in zip(
        ["bootstrap", "max_pool"], extract_code_blocks(page, "python"), strict=True
    ):
        (tmp_path / f"{name}.py").write_text(code)
    assert '"type":"/' in run_code("bash", extract_code_blocks(page, "bash"))
    assert read_metrics(tmp_path / "out/bootstrap")["test_strict_accuracy"] > 0.5

    program = ["import relabel_plugin", "print(len(relabel_plugin.load('out/max_pool').labels))"]
    assert "'max_pool', which is not one of" in run_code("python", program, expected_status=1)
    [(group, entries)] = tomllib.loads(*extract_code_blocks(page, "toml"))["project"][
        "entry-points"
    ].items()
    metadata = tmp_path / "max_pool-1.0.dist-info"  # what pip writes for that entry point
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: max_pool\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {module}" for name, module in entries.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    assert run_code("python", program) == "13\n"


@pytest.mark.integration
def test_flat_config_trains_and_evaluates_with_allennlp(tmp_path, run_code):
    page = "docs/allennlp.md"
    (tmp_path / "flat.jsonnet").write_text(extract_code_blocks(page, "jsonnet")[0])
    output = run_code("bash", extract_code_blocks(page, "bash"))
    scores = json.loads(output[output.rindex("{") : output.rindex("}") + 1])
    assert (
        scores["strict_accuracy"]
        == read_metrics(tmp_path / "out/flat")["test_strict_accuracy"]
        > 0.6
    )


@pytest.mark.integration
def test_alignment_examples_run(tmp_path, run_code):
    run_code("bash", extract_code_blocks("docs/alignment.md", "bash"))
    assert read_jsonl(tmp_path / "out/aligned/relations.jsonl")[0]["document"] == "01.txt"


@pytest.mark.integration
def test_extraction_examples_run(monkeypatch, tmp_path, run_code, built_project):
    shutil.copytree(built_project, tmp_path / "out/demo")
    assert '"f1"' in run_code("bash", extract_code_blocks("docs/project.md", "bash"))
    assert "born_in" in run_code("python", extract_code_blocks("docs/project.md", "python"))
    parse_config(*extract_code_blocks("docs/project.md", "toml"), "project.md")
    (tmp_path / "out/ray").mkdir()  # a second run must replace the output of the first
    stale = pyarrow.table({"record": ['{"id": "stale", "entities": []}']})
    pyarrow.parquet.write_table(stale, tmp_path / "out/ray/stale.parquet")
    # Keep Ray on the loopback interface. Without this file it queries cloud metadata services.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    run_code("bash", extract_code_blocks("docs/extraction.md", "bash"))
    output = run_code("python", extract_code_blocks("docs/extraction.md", "python"))
    assert "Ada Quill born_in Kestbury" in output and "('Ada Quill', 'person'" in output

    def summarize(records):
        return {Path(r["id"]).name: [e["start"] for e in r["entities"]] for r in records}

    lines = pyarrow.parquet.read_table(tmp_path / "out/ray")["record"].to_pylist()
    expected = summarize(read_jsonl(tmp_path / "out/records.jsonl"))
    assert summarize(map(json.loads, lines)) == expected and len(expected) == 3


@pytest.mark.integration
def test_ner_example_runs(tmp_path, run_code):
    """Checks the test set's F1, because a single span depends on the CPU's rounding."""
    output = run_code("bash", extract_code_blocks("docs/ner.md", "bash"))
    predictions = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    questions = read_jsonl(NER_SAMPLE / "questions.jsonl")
    assert [p["text"] for p in predictions] == [q["text"] for q in questions]
    assert any(prediction["mentions"] for prediction in predictions)
    assert read_metrics(tmp_path / "out/ner/run")["test_f1"] > 0.75


def test_doc_links_resolve():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^):#]+)[#)]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
