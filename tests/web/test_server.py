import csv
import io
import json
import mimetypes
import os
import shlex
import shutil

import pytest

import relabel_plugin
from relabel_plugin.cli.main import main
from relabel_plugin.web.server import ReviewServer, create_app
from tests.helpers import read_jsonl
from tests.web.helpers import make_span_run
from tests.workflows.review.helpers import make_run

TARGET = {"index": 0, "origin": "list"}
DECISION = {"label": "/person", "targets": [TARGET], "expected": {}}


def open_client(run):
    client = create_app(relabel_plugin.open_review(run), "secret").test_client()
    client.environ_base["HTTP_X_TAB_ID"] = "tab"
    return client


@pytest.fixture
def client(tmp_path):
    return open_client(make_run(tmp_path / "run"))


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        (
            "/secret/api/decisions",
            {"json": DECISION, "headers": {"Origin": "http://localhost"}},
            200,
        ),
        ("/api/decisions", {"json": DECISION}, 403),
        ("/secrets/api/decisions", {"json": DECISION}, 403),
        (
            "/secret/api/decisions",
            {"json": DECISION, "headers": {"Origin": "http://localhost:9"}},
            403,
        ),
        ("/secret/api/decisions", {"json": DECISION, "headers": {"Host": "other.example"}}, 400),
        ("/secret/api/decisions", {"data": json.dumps(DECISION)}, 415),
        (
            "/secret/api/decisions",
            {"json": DECISION | {"targets": [TARGET, TARGET | {"index": 999}]}},
            400,
        ),
        ("/secret/api/decisions", {"json": DECISION | {"label": "", "new_label": True}}, 400),
        ("/secret/api/decisions", {"json": DECISION | {"expected": {"0": {"label": "/org"}}}}, 409),
    ],
)
def test_only_valid_request_stores_decision(tmp_path, client, path, options, status):
    assert client.post(path, **options).status_code == status
    assert (tmp_path / "run" / "review.jsonl").exists() == (status == 200)


def test_failed_write_is_reported_and_not_applied(client, monkeypatch):
    def fail_sync(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail_sync)
    response = client.post("/secret/api/decisions", json=DECISION)
    assert (response.status_code, response.text) == (507, "No space left on device")
    assert client.get("/secret/api/progress").json["decision_count"] == 0


def test_csv_has_mention_and_decision(client):
    client.post("/secret/api/decisions", json=DECISION)
    content = client.get("/secret/api/list.csv?status=decided").data.decode("utf-8-sig")
    [row] = csv.DictReader(io.StringIO(content))
    assert (row["mention"], row["given"], row["decision"]) == ("Japan", "/org", "/person")


def test_server_rejects_port_out_of_range(tmp_path):
    with pytest.raises(relabel_plugin.InputError, match="from 0 to 65535, not 99999"):
        ReviewServer(relabel_plugin.open_review(make_run(tmp_path / "run")), 99999)


def test_script_type_ignores_system_mapping(client, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
    with client.get("/secret/static/review/page.js") as response:
        assert response.mimetype == "text/javascript"


def test_undo_request_acts_once(client):
    client.post("/secret/api/decisions", json=DECISION | {"targets": [TARGET | {"index": 1}]})
    action = client.post("/secret/api/decisions", json=DECISION).json
    responses = [client.post("/secret/api/undo", json=action) for _ in range(2)]
    assert [response.status_code for response in responses] == [200, 409]
    assert client.get("/secret/api/progress").json["decision_count"] == 1


def test_revised_decision_keeps_first_origin(tmp_path, client):
    sampled = DECISION | {"targets": [TARGET | {"origin": "sample"}]}
    client.post("/secret/api/decisions", json=sampled)
    expected = {"0": client.get("/secret/api/item?index=0").json["decision_record"]}
    client.post("/secret/api/decisions", json=DECISION | {"label": "/org", "expected": expected})
    lines = read_jsonl(tmp_path / "run" / "review.jsonl")
    assert [(x["label"], x["origin"]) for x in lines] == [("/person", "sample"), ("/org", "sample")]


def test_span_write_conflicts_with_entity_that_was_not_shown(tmp_path):
    run = make_span_run(tmp_path / "run")
    client, other = open_client(run), relabel_plugin.open_review(run)
    shown = client.get("/secret/api/item?index=0").json["sentence"]["spans"]
    other.add_decision(other.get_span_item(0, 1, 3), "LOC")
    request = {"label": "PER", "span": [0, 2, 4], "expected": {}}
    assert client.post("/secret/api/decisions", json=request).status_code == 409
    entities = {span["index"]: span["label"] for span in shown}
    completion = {"target": TARGET, "is_complete": True, "entities": entities}
    assert client.post("/secret/api/completion", json=completion).status_code == 409
    assert len(read_jsonl(run.review_path)) == 1

    spans = client.get("/secret/api/item?index=0").json["sentence"]["spans"]
    request["expected"] = {span["index"]: span["decision_record"] for span in spans}
    action = client.post("/secret/api/decisions", json=request).json
    assert list(other.get_decided_labels().values()) == ["PER"]
    client.post("/secret/api/undo", json=action)
    assert list(other.get_decided_labels().values()) == ["LOC"]


@pytest.mark.integration
def test_shown_commands_run_and_agree_with_progress(tmp_path, typing_run, capsys):
    run = shutil.copytree(typing_run, tmp_path / "Ada's $run")
    config = json.loads((run / "config.json").read_text())
    config["trainer"]["num_epochs"] = 3
    (run / "config.json").write_text(json.dumps(config))
    client = open_client(run)
    client.post("/secret/api/decisions", json=DECISION)
    commands = client.get("/secret/api/commands").json
    changed_count = client.get("/secret/api/progress").json["changed_count"]
    assert main(shlex.split(commands["apply"])[1:]) == 0
    assert f"1 decided and {changed_count:,} " in capsys.readouterr().err
    assert main(shlex.split(commands["train"])[1:]) == 0
    assert relabel_plugin.open_review(f"{run}-reviewed").decisions == {0: "/person"}
    for name, command in client.get("/secret/api/commands").json.items():
        assert command != commands[name]  # the outputs exist now
