import json

import pytest

from relabel_plugin.cli.main import main
from tests.helpers import make_relation_record, make_typing_record, write_jsonl

pytestmark = pytest.mark.integration


def run_predict(capsys, run, path):
    capsys.readouterr()
    status = main(["predict", str(run), str(path)])
    out, err = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], err


def test_predict_groups_non_adjacent_lines(tmp_path, capsys, relation_run):
    lines = [
        make_relation_record("A met B", "A", "B", page=7),
        make_relation_record("B met A", "B", "A"),
        make_relation_record("A , B", "A", "B"),
    ]
    status, predictions, _ = run_predict(capsys, relation_run, write_jsonl(tmp_path / "f", lines))
    assert status == 0
    assert [(a["h"]["name"], sorted(q["line"] for q in a["evidence"])) for a in predictions] == [
        ("A", [1, 3]),
        ("B", [2]),
    ]
    assert {evidence.get("page") for evidence in predictions[0]["evidence"]} == {7, None}


def test_predict_outputs_record_for_every_input(tmp_path, capsys, typing_run):
    good, bad = (
        make_typing_record("Ada sang", 0, 1, id="a") | {"page": 3},
        make_typing_record("Ada sang", 1, 7),
    )
    lines = [json.dumps(good), "", "{oops", json.dumps(bad), '{"tokens": [], "mentions": []}']
    (tmp_path / "f").write_text("\n".join(lines))
    status, predictions, err = run_predict(capsys, typing_run, tmp_path / "f")
    assert (status, len(predictions)) == (1, 4)
    assert err.startswith(f"error: {tmp_path / 'f'}:3: not a JSON object")
    assert predictions[0]["page"] == 3
    assert set(predictions[0]["mentions"][0]) == {
        "start",
        "end",
        "labels",
        "id",
        "type",
        "score",
        "top",
    }
    assert predictions[1]["line"] == 3
    assert predictions[2]["mentions"][0]["error"].startswith("span outside its sentence")
