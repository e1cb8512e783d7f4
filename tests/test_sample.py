import subprocess
import sys

import pytest

from tests.helpers import ROOT


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*.*")}


@pytest.mark.integration
def test_sample_matches_generator_output(tmp_path):
    subprocess.run([sys.executable, ROOT / "fixtures/maker/make.py", tmp_path], check=True)
    for name in ("ner", "project", "relations", "typing"):
        expected = read_files(ROOT / "fixtures" / name)
        if name in ("relations", "typing"):
            del expected["questions.jsonl"]  # not generated
        assert "kb.csv" in expected
        assert read_files(tmp_path / name) == expected
