import pytest

from relabel_plugin.data import files, formats


def test_failed_write_preserves_existing_file(tmp_path):
    def generate_then_fail():
        yield {"a": 2}
        raise OSError("No space left on device")

    files.write_json_lines(tmp_path / "f", [{"a": 1}])
    with pytest.raises(OSError, match="No space"):
        files.write_json_lines(tmp_path / "f", generate_then_fail())
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("f", '{"a":1}\n')]


def test_concurrent_writes_leave_one_whole_file(tmp_path):
    with files.write_atomically(tmp_path / "f") as first:
        first.write(b"first")
        with files.write_atomically(tmp_path / "f") as second:
            second.write(b"the second")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("f", "first")]


def test_json_array_may_exceed_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 5)
    (tmp_path / "f").write_text('[{"a": 1}, {"a": 2}]')
    assert list(formats.read_lines_or_items(tmp_path / "f")) == [(1, '{"a": 1}'), (2, '{"a": 2}')]
