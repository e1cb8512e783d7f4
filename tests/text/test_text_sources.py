import gzip
import io
import sys

import pyarrow.parquet
import pytest

from relabel_plugin.errors import InputError
from relabel_plugin.text.sources import Document, read_documents


def test_read_documents_walks_directory_and_keeps_text(tmp_path):
    text = "\ufeffZoë 😀\r\n\r\n" * 9000
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.txt").write_bytes(text.encode())
    (tmp_path / "b.txt").write_bytes(text.encode() + b"\xe9")
    (tmp_path / "sub/c.md.gz").write_bytes(gzip.compress(b"# Title"))
    for name in (".hidden.txt", "image.png"):
        (tmp_path / name).write_text("ignored")
    first, second, third = read_documents(tmp_path)
    assert (first, third) == (Document("a.txt", text, {}), Document("sub/c.md.gz", "# Title", {}))
    assert (second.id, second.text, "not UTF-8" in second.error) == ("b.txt", "", True)
    with pytest.raises(InputError, match="No such file"):
        list(read_documents([tmp_path / "missing"]))


def test_read_documents_continues_after_bad_json_lines(monkeypatch):
    lines = b'{"id": 7, "text": "a"}\n{"text": \n\n{"text": "\xe9"}\n{"body": "b"}\n{"text": "c"}'
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines)))
    documents = list(read_documents(["-"]))
    assert [(d.id, d.text) for d in documents if not d.error] == [(7, "a"), ("-:6", "c")]
    assert [d.error[:4] for d in documents if d.error] == ["-:2:", "-:4:", "-:5:"]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.json"])
def test_read_documents_selects_text_column(tmp_path, name):
    path, text = tmp_path / name, " One,\r\ntwo "
    if name == "a.parquet":
        pyarrow.parquet.write_table(pyarrow.table({"id": ["x"], "Body": [text]}), path)
    elif name == "a.csv":
        path.write_bytes(f'\ufeffid,Body\r\nx,"{text}"\r\n'.encode())
    else:
        path.write_text('[\n {"id": "x",\n "Body": " One,\\r\\ntwo "}\n]')
    assert list(read_documents([path], "Body")) == [Document("x", text, {"id": "x"})]
    assert "--text-column" in next(read_documents([path])).error


def test_read_documents_continues_after_bad_table_row(tmp_path):
    (tmp_path / "a.csv").write_text("text\none, two\n" + "x" * 200_000)
    first, second = read_documents(tmp_path)
    assert "a.csv:2: the row has 2 cells" in first.error
    assert len(second.text) == 200_000
