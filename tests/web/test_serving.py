"""`relabel serve`. No test listens on any address but loopback."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

import relabel_plugin
from relabel_plugin.errors import InputError
from relabel_plugin.web.serving import app as serving_app
from relabel_plugin.web.serving.app import create_app, read_token
from relabel_plugin.web.serving.batcher import Batcher
from relabel_plugin.web.serving.service import load_service, make_extraction_service
from tests.helpers import PROJECT_SAMPLE, read_jsonl, run_cli
from tests.inference.helpers import list_triples, write_table

BODY = {"text": "😀 Ada Quill left Fenwick."}


@pytest.fixture
def open_client(tmp_path):
    service = make_extraction_service(relabel_plugin.Extractor(kb=write_table(tmp_path)))
    return lambda token=None: create_app(service, token, max_bytes=50_000).test_client()


def test_extract_returns_record(open_client):
    body = json.dumps(BODY | {"id": "a.txt"}, ensure_ascii=False).encode("utf-8-sig")
    form_type = "application/x-www-form-urlencoded"  # as `curl -d` sends it
    record = open_client().post("/extract", data=body, content_type=form_type).json
    spans = [(entity["start"], entity["end"]) for entity in record["entities"]]
    assert (record["id"], spans) == ("a.txt", [(2, 11), (17, 24)])
    assert open_client().post("/extract", json={"text": ""}).json["entities"] == []


@pytest.mark.parametrize(
    ("request_line", "body", "status", "message"),
    [
        ("POST /extract", b"", 400, "not a valid request"),
        ("POST /extract", b'{"text": "a"', 400, "truncated"),
        ("POST /extract", b'["a"]', 400, "Expected `object`"),
        ("POST /extract", b'{"txt": "a"}', 400, "missing required field `text`"),
        ("POST /extract", b'{"text": 1}', 400, "Expected `str`, got `int`"),
        ("POST /extract", b'{"text": "caf\xe9"}', 400, "UTF-8"),
        ("POST /extract", b'{"text": "\\ud800 a"}', 400, "not a valid request"),
        pytest.param("POST /extract", b'{"a": ' + b"[" * 40_000, 400, "not a valid", id="nested"),
        pytest.param("POST /extract", b" " * 50_001, 413, "exceeds 50,000 bytes", id="oversized"),
        ("GET /extract", b"", 405, "not allowed"),
        ("POST /predict", b"{}", 404, "answers POST /extract"),
    ],
)
def test_bad_request_gets_status_and_cause(open_client, request_line, body, status, message):
    method, path = request_line.split()
    response = open_client().open(path, method=method, data=body)
    assert (response.status_code, message in response.json["error"]) == (status, True)


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {"Host": "127.0.0.1:8000"}, 200),
        (None, {"Host": "[::1]:8000"}, 200),
        (None, {"Host": "rebound.example:8000"}, 403),
        (None, {"Host": "127.0.0.1.rebound.example"}, 403),
        (None, {"Origin": "http://other.example"}, 403),
        (None, {"Origin": "null"}, 403),
        ("secret", {"Authorization": "Bearer secret", "Host": "models.example"}, 200),
        ("secret", {"Authorization": "Bearer secré"}, 401),
        ("secret", {"Authorization": "secret"}, 401),
        ("secret", {}, 401),
    ],
)
def test_access_needs_token_or_local_request(open_client, token, headers, status):
    client = open_client(token)
    assert client.post("/extract", json=BODY, headers=headers).status_code == status
    assert client.get("/health").json == {"status": "ok"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_other_address_needs_token_before_any_socket_opens(monkeypatch, capsys, host):
    monkeypatch.setattr(serving_app, "open_socket", lambda *_: pytest.fail("opened a socket"))
    monkeypatch.setenv("RELABEL_TOKEN", " ")
    status, _, error = run_cli(capsys, "serve", "model.tar.gz", "--host", host)
    assert (status, "RELABEL_TOKEN" in error) == (1, True)
    assert [read_token(loopback) for loopback in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    monkeypatch.setenv("RELABEL_TOKEN", "secret\n")
    assert read_token(host) == "secret"


def test_batcher_groups_waiting_requests_and_isolates_failure():
    batch_sizes, is_started, is_released = [], threading.Event(), threading.Event()

    def invert_numbers(records):
        batch_sizes.append(len(records))
        is_started.set()
        is_released.wait()
        return [{"inverse": 1 / record["number"]} for record in records]

    batcher = Batcher(invert_numbers)
    batcher.submit_record({"number": 1}, 10)
    is_started.wait()
    futures = [batcher.submit_record({"number": n}, 25_000) for n in (2, 0, 4, 5, 10)]
    is_released.set()
    assert isinstance(futures.pop(1).exception(), ZeroDivisionError)
    assert [future.result()["inverse"] for future in futures] == [0.5, 0.25, 0.2, 0.1]
    assert (batch_sizes[:2], batch_sizes[-1]) == ([1, 4], 1)


@pytest.mark.integration
def test_typing_model_answers_its_records(typing_run):
    client = create_app(load_service(typing_run), None).test_client()
    record = {"text": "Shares of Amber Tide fell.", "mentions": [{"start": 10, "end": 20}]}
    [expected] = relabel_plugin.load(typing_run).predict_records([record], [])
    assert client.post("/predict", json=record).json == json.loads(json.dumps(expected))
    assert client.post("/predict", json=record | {"mentions": 3}).status_code == 400
    assert "answers POST /predict" in client.post("/extract", json=BODY).json["error"]
    with pytest.raises(InputError, match="applies to a project"):
        load_service(typing_run, min_score=0.3)


def summarize_record(record):
    return [(e["start"], e["text"]) for e in record["entities"]], list_triples(record)


@pytest.mark.integration
def test_ner_model_answers_raw_text(built_project):
    client = create_app(load_service(built_project / "models" / "ner"), None).test_client()
    text = read_jsonl(PROJECT_SAMPLE / "documents.jsonl")[0]["text"]
    entities = client.post("/extract", json={"text": text}).json["entities"]
    assert entities and all(text[e["start"] : e["end"]] == e["text"] for e in entities)


@pytest.mark.integration
def test_serve_command_answers_concurrent_clients(built_project):
    texts = [line["text"] for line in read_jsonl(PROJECT_SAMPLE / "documents.jsonl")[:16]]
    command = [sys.executable, "-m", "relabel_plugin", "serve", built_project, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip() + "extract"

            def post_text(text):
                try:
                    with urlopen(url, json.dumps({"text": text}).encode()) as response:
                        return summarize_record(json.load(response))
                except HTTPError as error:
                    with error:
                        return error.code

            with ThreadPoolExecutor(16) as pool:
                results = list(pool.map(post_text, [None, "x" * 5_000_000, *texts]))
        finally:
            process.terminate()
    records = relabel_plugin.Extractor(project=built_project).extract_texts(texts)
    expected = list(map(summarize_record, records))
    assert any(triples for _, triples in expected) and results == [400, 413, *expected]
    assert (url.startswith("http://127.0.0.1:"), process.returncode) == (True, 0)
