import pytest

from tests.helpers import run_cli


@pytest.mark.integration
def test_curve_overlays_run_and_file(tmp_path, capsys, relation_run):
    (tmp_path / "$published$.txt").write_text("0.1 0.9\n0.2 0.7\n")
    command = ["curve", relation_run, tmp_path / "$published$.txt", "--output", tmp_path / "c.svg"]
    assert run_cli(capsys, *command)[0] == 0
    assert "<!-- $published$ -->" in (tmp_path / "c.svg").read_text()
    assert "add --force" in run_cli(capsys, *command)[2]
