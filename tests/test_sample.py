import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.integration
def test_sample_matches_generator_output(tmp_path):
    subprocess.run([sys.executable, ROOT / "fixtures/maker/make.py", tmp_path], check=True)
    for made in tmp_path.rglob("*.*"):
        assert made.read_bytes() == (ROOT / "fixtures" / made.relative_to(tmp_path)).read_bytes()
