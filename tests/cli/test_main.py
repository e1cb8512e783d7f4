import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, TYPING_SAMPLE, run_cli

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nothing -s run", "nothing is neither a file nor one of: bbn_ar"),
        ("train typing -s run --train missing", "missing: No such file"),
        ("train typing -s run --set epocs=2", "epocs"),
        ("train relations -s run --train f", "f:1: this is an entity typing file"),
        ("train typing -s run --dev f", "or run: relabel train typing"),
        ("train typing -s run --vectors f", "f:1: expected a word and"),
        ("train typing -s run --recover", "run contains no run to recover"),
        ("predict f f", "f: not a usable model archive"),
        ("report .", "is not the directory of a finished run"),
        ("align typing --kb f --text f --output f --force", "f is also an input"),
        ("curve f --output x.png", "f:1: expected a precision and a recall"),
    ],
)
def test_main_prints_one_line_for_user_error(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(TYPING_SAMPLE / "dev.jsonl", "f")
    status, out, err = run_cli(capsys, *arguments.split())
    assert (status, out) == (1, "")
    assert err.splitlines()[-1].startswith("error: ")
    assert message in err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["f"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("check typing fixtures/typing/dev.jsonl", []),
        (
            "align ner --kb fixtures/ner/kb.csv --text fixtures/ner/documents --output OUT",
            ["spacy"],
        ),
        (
            "extract fixtures/ner/documents --kb fixtures/ner/kb.csv --output OUT",
            ["scipy", "spacy"],
        ),
    ],
)
def test_command_without_a_model_imports_no_heavy_library(tmp_path, command, expected):
    code = (
        "import sys; from relabel_plugin.cli.main import main; status = main(sys.argv[1:]);"
        "print(status, sorted({'torch', 'spacy', 'allennlp', 'scipy'} & sys.modules.keys()))"
    )
    arguments = [tmp_path / "out.jsonl" if word == "OUT" else word for word in command.split()]
    output = subprocess.check_output([sys.executable, "-c", code, *arguments], cwd=ROOT, text=True)
    assert output.splitlines()[-1] == f"0 {expected}"
