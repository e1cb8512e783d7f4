from pathlib import Path

import pytest

from relabel_plugin.runs.project_directory import ProjectDirectory
from relabel_plugin.workflows.project.steps import StepRunner


def run_steps(root, first, second, messages=None, fails=False):
    """A directory that depends on `first`, and a file that depends on that and on `second`."""
    project = ProjectDirectory(root)
    runner = StepRunner(project, (messages if messages is not None else []).append)

    def write_directory(path):
        path.mkdir(parents=True)
        (path / "value").write_text(first.lower())

    def write_file(path):
        with path.open("a") as stream:
            stream.write((runner.locate_output(project.ner_run) / "value").read_text() + second)
        if fails:
            raise KeyboardInterrupt

    digest = runner.run_step("one", {"first": first}, [project.ner_run], write_directory)
    runner.run_step("two", {"one": digest, "second": second}, [project.facts_path], write_file)
    runner.publish()
    return runner.executed_steps


def read_outputs(root):
    return (root / "models/ner/value").read_text(), (root / "facts.csv").read_text()


def test_runner_redoes_only_steps_whose_inputs_have_other_content(tmp_path):
    messages = []
    assert run_steps(tmp_path, "a", "x") == ["one", "two"]
    assert run_steps(tmp_path, "a", "x") == []
    assert run_steps(tmp_path, "A", "x", messages) == ["one"]
    assert run_steps(tmp_path, "A", "y", messages) == ["two"]
    (tmp_path / "facts.csv").unlink()
    assert run_steps(tmp_path, "A", "y", messages) == ["two"]
    assert messages == [
        "one (changed: first)",
        "two (changed: second)",
        "two (its output is missing)",
    ]


@pytest.mark.parametrize(
    ("inputs", "steps", "outputs"),
    [
        (("b", "x"), ["two"], ("b", "bxbx")),  # continues the partial output
        (("b", "y"), ["two"], ("b", "by")),
        (("a", "x"), [], ("a", "ax")),
    ],
)
def test_runner_keeps_results_and_finished_steps_when_interrupted(tmp_path, inputs, steps, outputs):
    run_steps(tmp_path, "a", "x")
    with pytest.raises(KeyboardInterrupt):
        run_steps(tmp_path, "b", "x", fails=True)
    assert read_outputs(tmp_path) == ("a", "ax")
    assert (run_steps(tmp_path, *inputs), read_outputs(tmp_path)) == (steps, outputs)


@pytest.mark.parametrize("failing_rename", range(3))
def test_runner_completes_interrupted_publication(monkeypatch, tmp_path, failing_rename):
    run_steps(tmp_path, "a", "x")
    replace, renames = Path.replace, iter(range(3))

    def replace_or_fail(path, target):
        if not path.name.startswith(".partial") and next(renames) == failing_rename:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_fail)
        run_steps(tmp_path, "b", "x")
    assert (run_steps(tmp_path, "b", "x"), read_outputs(tmp_path)) == ([], ("b", "bx"))
