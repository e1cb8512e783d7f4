import csv
import io
import os

import pytest

import relabel_plugin
from relabel_plugin.web.server import ReviewServer, create_app
from tests.workflows.review.helpers import make_run

DECISION = {"labels": {"0": "/person"}}


@pytest.fixture
def client(tmp_path):
    return create_app(
        relabel_plugin.open_review(make_run(tmp_path / "run")), "secret"
    ).test_client()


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
        ("/secret/api/decisions", {"data": '{"labels": {"0": "/person"}}'}, 415),
        ("/secret/api/decisions", {"json": {"labels": {"0": "/person", "999": "/org"}}}, 400),
        ("/secret/api/decisions", {"json": {"labels": {"0": ""}, "new_label": True}}, 400),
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
    assert (response.status_code, response.json) == (507, {"error": "No space left on device"})
    assert client.get("/secret/api/progress").json["decision_count"] == 0


def test_csv_has_mention_and_decision(client):
    client.post("/secret/api/decisions", json=DECISION)
    content = client.get("/secret/api/list.csv?status=decided").data.decode("utf-8-sig")
    [row] = csv.DictReader(io.StringIO(content))
    assert (row["mention"], row["given"], row["decision"]) == ("Japan", "/org", "/person")


def test_server_rejects_port_out_of_range(tmp_path):
    with pytest.raises(relabel_plugin.InputError, match="from 0 to 65535, not 99999"):
        ReviewServer(relabel_plugin.open_review(make_run(tmp_path / "run")), 99999)
