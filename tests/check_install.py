"""Installs the package in a new environment outside the checkout, without and with [train].

Usage: python tests/check_install.py [REQUIREMENT]
REQUIREMENT is, for example, a git URL. By default a wheel is built from the checkout.
"""

import json
import math
import shlex
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STORED = ROOT / "fixtures" / "stored" / "format-1"
SAMPLE = ROOT / "fixtures" / "typing"
SPACY_PROGRAM = """
import spacy, sys
nlp = spacy.blank("en")
nlp.add_pipe("entity_ruler").add_patterns([{"label": "X", "pattern": "Oakwick"}])
nlp.add_pipe("relabel_types", config={"model": sys.argv[1]})
print(nlp("The night train to Oakwick leaves.").ents[0]._.fine_type)
"""


class Environment:
    def __init__(self, directory):
        self.directory = directory
        venv.create(directory / "venv", with_pip=True)

    def run_program(self, name, *arguments, expected_status=0):
        command = [self.directory / "venv" / "bin" / name, *arguments]
        process = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        assert process.returncode == expected_status, (command, process.stderr[-3000:])
        return process.stderr if expected_status else process.stdout


def build_wheel(environment):
    source = environment.directory / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "out", "build", "*.egg-info"))
    environment.run_program("pip", "wheel", "--no-deps", source)
    shutil.rmtree(source)
    return next(environment.directory.glob("*.whl"))


def check_stored_predictions(environment):
    for archive in STORED.glob("archive-*.tar.gz"):
        name = archive.name.removesuffix(".tar.gz")
        input_path = ROOT / "fixtures" / name.split("-")[1] / "questions.jsonl"
        output = environment.run_program("relabel", "predict", archive, input_path)
        stored = (STORED / f"{name}.jsonl").read_text()
        for actual, expected in zip(read_scores(output), read_scores(stored), strict=True):
            assert math.isclose(actual, expected, abs_tol=1e-4), (name, actual, expected)


def read_scores(text):
    records = map(json.loads, text.splitlines())
    return [example["score"] for r in records for example in r.get("mentions", [r])]


def check_base_install(environment):
    packages = json.loads(environment.run_program("pip", "list", "--format", "json"))
    versions = {package["name"]: package["version"] for package in packages}
    assert "allennlp" not in versions
    assert tuple(map(int, versions["transformers"].split(".")[:2])) >= (5, 5), versions
    files = ["--kb", SAMPLE / "kb.csv", "--text", SAMPLE / "text.txt", "--output", "corpus.jsonl"]
    environment.run_program("relabel", "align", "typing", *files)
    assert "1,311" in environment.run_program("relabel", "check", "typing", "corpus.jsonl")
    archive = STORED / "archive-typing.tar.gz"
    assert environment.run_program("python", "-c", SPACY_PROGRAM, archive).startswith("/")
    assert list(environment.directory.glob("venv/lib/*/site-packages/relabel_plugin/py.typed"))
    check_stored_predictions(environment)


def check_train_install(environment, pins):
    """Runs the two commands that `relabel train` prints."""
    arguments = ["train", "typing", "-s", "run", "--set", "epochs=1"]
    _, *commands = environment.run_program("relabel", *arguments, expected_status=1).splitlines()
    for command in commands:
        environment.run_program("python", *shlex.split(command)[1:], "--constraint", pins)
    environment.run_program("relabel", *arguments)
    assert "Relabeling report" in environment.run_program(
        "python", "-c", "import relabel_plugin; print(relabel_plugin.report('run').read_text())"
    )
    check_stored_predictions(environment)


def main():
    with tempfile.TemporaryDirectory() as directory:
        environment = Environment(Path(directory))
        requirement = sys.argv[1] if sys.argv[1:] else build_wheel(environment)
        pins = (ROOT / "constraints.txt").read_text().splitlines()
        torch_pin = next(pin for pin in pins if pin.startswith("torch=="))
        environment.run_program("pip", "install", "--no-compile", requirement, torch_pin)
        check_base_install(environment)
        check_train_install(environment, ROOT / "constraints.txt")
    print(f"The base install and the [train] install of {requirement} work")


if __name__ == "__main__":
    main()
